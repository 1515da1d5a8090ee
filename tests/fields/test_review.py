"""Samples that would be trained on wrongly without an error, and clean ones that must stay quiet."""

import io
import warnings
import zlib

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageFilter
from torch.utils.data import Dataset

import tvdata
from tests.helpers import as_float, noise, run
from tvdata import sources
from tvdata import transforms as T
from tvdata.samples.kinds.image import ImageColumn
from tvdata.samples.review import warn_of_encodings
from tvdata.sources import DataWarning

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

IMAGE = noise(48, 64)
BOXES = np.array([[4.0, 6, 20, 30], [10, 2, 50, 12], [30, 30, 60, 44]])
RAMP = np.linspace(0, 1, 48 * 64).reshape(48, 64)
SHAPE = np.pad(np.full((20, 30), 255, np.uint8), ((14, 14), (17, 17)))
BLURRED = np.asarray(Image.fromarray(SHAPE).filter(ImageFilter.GaussianBlur(2)))


def said(samples, transforms=(), **options):
    """The messages of the `DataWarning`s that a batch raises."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DataWarning)
        run(transforms, samples, "torch", **options)
    return " ".join(str(each.message) for each in caught)


def encoded(pixels, form="PNG", **options):
    file = io.BytesIO()
    if form == "NPY":
        np.save(file, pixels)
    else:
        (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(file, form, **options)
    return file.getvalue()


def indexed(ids, colours):
    image = Image.fromarray(np.asarray(ids, np.uint8))
    image.putpalette(np.asarray(colours, np.uint8).tobytes())
    return image


# What 8 bits discard.


@pytest.mark.parametrize("form", ["PNG", "TIFF", "PPM", "NPY"])
def test_a_narrow_16_bit_range_is_not_flattened_silently(form):
    thermal = (29000 + 400 * RAMP).astype(np.uint16)
    thermal[0, :2] = 0, 65535
    for narrow in (thermal, (4095 * RAMP).astype(np.uint16)):
        assert "16-bit values in a narrow range" in said([{"image": encoded(narrow, form)}])
        assert not said([{"image": sources.ImageFile(encoded(narrow, form), None)}])
    for whole in (65535 * RAMP, 257 * np.rint(9 * RAMP)):
        assert not said([{"image": encoded(whole.astype(np.uint16), form)}])


def test_12_bit_colour_is_not_flattened_silently():
    cv2 = pytest.importorskip("cv2")
    assert "narrow range" in said(
        [{"image": cv2.imencode(".png", IMAGE.astype(np.uint16) * 16)[1].tobytes()}]
    )


@pytest.mark.parametrize("form", ["PNG", "TIFF", "WEBP", "NPY"])
def test_transparency_is_not_dropped_silently(form):
    drawing = encoded(np.dstack([0 * IMAGE, SHAPE]), form)
    assert "mode='RGBA'" in said([{"image": drawing}])
    assert not said([{"image": sources.ImageFile(drawing, "RGBA")}])
    opaque = np.full_like(SHAPE, 255)
    opaque[:2, :2] = 0
    assert not said([{"image": encoded(np.dstack([IMAGE, opaque]), form)}])


def test_a_palette_s_transparency_counts_in_files_and_in_pillow_images():
    data = encoded(indexed(SHAPE // 255, [[0] * 3] * 2), transparency=0)
    for image in (data, sources.ImageFile(data, None), Image.open(io.BytesIO(data))):
        assert "partly transparent" in said([{"image": image}])


def test_a_band_beyond_rgb_is_not_dropped_silently():
    tifffile.imwrite(file := io.BytesIO(), noise(8, 8, 4), photometric="rgb", extrasamples=[0])
    for image in (file.getvalue(), Image.open(file)):
        assert "further bands" in said([{"image": image}])
    assert not said([{"image": sources.ImageFile(file.getvalue(), None)}])


def test_further_pages_are_not_dropped_silently():
    tifffile.imwrite(file := io.BytesIO(), noise(5, 8, 8), photometric="minisblack")
    assert "further bands" in said([{"image": file.getvalue()}])
    thumbnail = {"save_all": True, "append_images": [Image.fromarray(IMAGE[:8, :8])]}
    assert not said([{"image": encoded(IMAGE, "TIFF", **thumbnail)}])


def test_a_stray_file_is_not_substantial():
    samples = [{"image": encoded(np.dstack([IMAGE, SHAPE]))}] + [{"image": encoded(IMAGE)}] * 11
    assert not said(samples)
    assert "Found in 2 of 13 samples checked, first in sample 0" in said(samples[:1] + samples)


# The scale of floats.


def test_floats_in_0_to_255():
    samples = [{"image": IMAGE.astype(np.float32)}]
    assert "values run from 0 to 255" in said(samples)
    assert "'max_value': 255" in said({"image": torch.stack([as_float(IMAGE) * 255])}, normalize="imagenet")
    assert not said(samples, fields={"image": {"max_value": 255}})
    assert not said(samples, fields={"image": {"max_value": 1}})
    assert not said(samples, normalize={"mean": 120, "std": 60})
    assert "Leave that option out" in said([{"image": IMAGE / 255}], fields={"image": {"max_value": 255}})


def test_images_that_are_normalised_twice():
    for image in ((as_float(IMAGE) - 0.45) / 0.225, as_float(IMAGE) * 2 - 1):
        assert "normalised already" in said([{"image": image}], normalize="imagenet")
        assert not said([{"image": image}])
    assert not said([{"image": as_float(IMAGE) * 1.1 - 0.05}], normalize="imagenet")


def test_pillow_s_mode_i_holds_16_bits_whatever_its_values():
    deep = (65535 * RAMP).astype(np.uint16)
    image = run([], [{"image": Image.fromarray(deep).convert("I")}])["image"]
    np.testing.assert_allclose(image[0, 0], deep / 65535, atol=1e-6)
    signed = [{"image": Image.fromarray(np.array([[3000, low]], np.int32))} for low in (0, -5)]
    with pytest.raises(ValueError, match=r"Sample 1.*from -5 to 3000.*max_value"):
        run([], signed)
    image = run([], signed, fields={"image": {"max_value": 1}})["image"]
    assert image.flatten().tolist() == [3000, 0, 3000, -5]


# Masks.


@pytest.mark.parametrize(
    "form", [np.asarray, Image.fromarray, encoded, lambda mask: torch.tensor(mask).long()]
)
def test_black_and_white_masks_in_any_form(form):
    samples = [{"image": IMAGE, "mask": form(mask)} for mask in [0 * SHAPE] * 20 + [SHAPE]]
    assert "255 means unlabelled" in said(samples)
    assert not said(samples, fields={"mask": {"ignore_index": 255}})
    for soft in (BLURRED, np.asarray(Image.open(io.BytesIO(encoded(SHAPE, "JPEG"))))):
        assert "soft edges" in said(
            [{"image": IMAGE, "mask": form(soft)}], fields={"mask": {"ignore_index": 255}}
        )


def test_values_that_pillow_stretches(tmp_path):
    ids = SHAPE // 85
    packed = encoded(indexed(ids, [[0] * 3] * 4), bits=2)
    header = packed[12:25] + b"\0" + packed[26:29]  # The same bits as grey, which Pillow cannot write.
    grey = packed[:12] + header + zlib.crc32(header).to_bytes(4, "big") + packed[33:]
    for data in (grey, b"P5 64 48 20\n" + ids.tobytes()):
        for field in ("mask", "dense", {"kind": "image", "max_value": 20}):
            assert "stretched" in said([{"image": IMAGE, "other": data}], fields={"other": field})
        assert not said([{"image": data}])
    for data in (packed, encoded(ids, "PPM"), encoded(ids.astype(np.uint16), "PPM"), encoded(ids > 0, "PPM")):
        assert not said([{"image": IMAGE, "mask": data}])
    (tmp_path / "a.png").write_bytes(encoded(IMAGE))
    (tmp_path / "a_ids.png").write_bytes(grey)
    with pytest.warns(DataWarning, match="stretched.*remap="):
        sources.MaskFolder(tmp_path, tmp_path, mask_suffix="_ids", ignore_index=9)
    assert sources.MaskFolder(tmp_path, tmp_path, mask_suffix="_ids", remap={255: 3})[0]["mask"].max() == 3


def test_jpeg_masks():
    data = encoded(SHAPE // 50, "JPEG")
    for mask in (data, Image.open(io.BytesIO(data))):
        assert "JPEG invents class ids" in said([{"image": IMAGE, "mask": mask}])


def test_scribbles_and_sparse_labels_are_quiet():
    scribbles = np.full_like(SHAPE, 255)
    scribbles[4:44:8, 10:50] = np.arange(5)[:, None]
    sparse = np.where(IMAGE[..., 0] < 16, IMAGE[..., 1] % 19, 255).astype(np.uint8)
    for mask in (scribbles, sparse):
        assert not said([{"image": IMAGE, "mask": mask}])


def test_soft_instance_masks_do_not_swell_silently():
    assert "every grey" in said([{"image": IMAGE, "masks": np.stack([BLURRED, BLURRED])}])
    for masks in (SHAPE, BLURRED / 255, SHAPE > 0):
        assert not said([{"image": IMAGE, "masks": masks[None]}])


def test_classes_with_an_unlabelled_border_are_quiet():
    outlined = SHAPE.copy()
    outlined[16:32, 19:45] = 7
    assert not said(
        [{"image": IMAGE, "mask": mask} for mask in (outlined, SHAPE, IMAGE[..., 0], SHAPE // 255)]
    )


@pytest.mark.parametrize("form", [lambda image: image, encoded, lambda image: encoded(image, "TIFF")])
def test_palettes_that_differ(form):
    black, red, green, one = [0, 0, 0], [128, 0, 0], [0, 128, 0], SHAPE // 255

    def of(*masks):
        return said([{"image": IMAGE, "mask": form(mask)} for mask in masks])

    first = indexed(one, [black, red, green])
    assert "id 1 is (0, 128, 0) here and (128, 0, 0)" in of(first, indexed(one, [black, green]))
    assert "(128, 0, 0) is id 2 here and id 1" in of(first, indexed(2 * one, [black, green, red]))
    assert "palettes differ" in of(indexed(one, [black, [2, 2, 2]]), Image.fromarray(one))
    assert not of(
        first, indexed(2 * one, [black, red, green, red]), indexed(one, [black, red]), Image.fromarray(one)
    )


# Targets that are not declared.


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"gtBoxes": BOXES / 64}, "{'gtBoxes': 'boxes'}"),
        ({"face_rect": [1, 2, 3, 4]}, "{'face_rect': 'boxes'}"),
        ({"where": BOXES}, "{'where': 'boxes'}"),
        ({"annot": np.c_[BOXES, [0, 70, 2]]}, "'annot' seems to hold boxes"),
        ({"targets": np.c_[[0, 70, 2], BOXES]}, "'targets' seems to hold boxes"),
        ({"orig_boxes": BOXES}, "{'orig_boxes': 'boxes'}"),
        ({"where": [[40, 30, 9, 9]]}, "{'where': 'boxes'}"),
        ({"joints_2d": np.ones((17, 3))}, "{'joints_2d': 'keypoints'}"),
        ({"outline": BOXES.reshape(-1, 2)}, "{'outline': 'keypoints'}"),
        ({"meta": {"truth": {"gt_bboxes": BOXES}}}, "'meta' holds 'gt_bboxes'"),
        ({"meta": {"where": BOXES}}, "'meta' seems to hold boxes"),
        ({"annotations": [{"id": 1, "bbox": [1, 2, 3, 4]}]}, "'annotations' holds 'bbox'"),
        ({"heat": torch.zeros(17, 12, 16)}, "another resolution"),
        ({"depth": np.zeros((20, 20))}, "another resolution"),
        ({"small": Image.new("L", (9, 9))}, "another resolution"),
        ({"truth": sources.MaskFile(encoded(SHAPE))}, "the image's height and width"),
        ({"boxes": BOXES, "area": [1.0, 2, 3]}, "{'area': 'per_instance'}"),
    ],
)
def test_undeclared_targets_are_known_by_name_or_shape(values, message):
    assert message in said([{"image": IMAGE, **values}])
    assert not said([{"image": IMAGE, **values}], fields={list(values)[-1]: "keep"})


def test_a_row_per_box_shows_once_the_counts_vary():
    pipeline = tvdata.Pipeline([], backend="torch")
    first, second = (
        {"image": IMAGE, "boxes": BOXES[:n], "range": np.ones(n), "size": [48, 64]} for n in (2, 3)
    )
    pipeline([first])
    with pytest.warns(DataWarning, match="'range' has one row per object") as caught:
        pipeline([second])
    assert len(caught) == 1


def test_ordinary_values_are_kept_quietly():
    rng = np.random.default_rng(0)
    values = {
        "num_boxes": 2,
        "landmark_id": 7,
        "mask_path": "a.png",
        "size": [48, 64],
        "intrinsics": np.array([[50, 0, 32], [0, 50, 24], [0, 0, 1.0]]),
        "pose": np.eye(4),
        "embedding": rng.normal(size=512),
        "tokens": rng.normal(size=(77, 32)),
        "attention_mask": np.ones(77, int),
        "captions": ["a", "b", "c", "d", "e"],
        "meta": {"camera": {"id": 3}, "nothing": None},
    }
    assert not said([{"image": IMAGE, "boxes": BOXES[:n], **values} for n in (2, 0, 3)])


@pytest.mark.parametrize(
    "values",
    [
        {"objects": {"bbox": BOXES, "category": [1, 2, 3]}},
        {"annotations": [{"bbox": box, "iscrowd": 0} for box in BOXES.tolist()]},
        {"orig_boxes": BOXES},
        {"bbox_3d": np.ones(6), "joints3D": np.ones((17, 3)), "worldPoints": np.ones((9, 3))},
        {"viewpoint": [30.0, 10, 2], "timepoints": np.arange(12), "waypoints": np.ones((8, 2))},
        {"geo_bbox": [5e5, 4e6, 6e5, 5e6], "item": {"proj:bbox": [5e5, 4e6, 6e5, 5e6]}},
        {"attention_mask": np.tri(77)},
    ],
)
def test_raw_copies_and_values_outside_the_image_s_plane_are_kept_quietly(values):
    assert not said(
        [{"image": IMAGE, "boxes": BOXES[:2], **values}, {"image": IMAGE, "boxes": BOXES, **values}]
    )


# Coordinates.


@pytest.mark.parametrize("values", [{"boxes": BOXES / 64}, {"keypoints": [[[0.5, 0.25, 2], [300, 1, 0]]]}])
def test_fractions_are_not_taken_for_pixels_silently(values):
    assert "fractions" in said([{"image": IMAGE}] * 20 + [{"image": IMAGE, **values}])


@pytest.mark.parametrize(
    ("form", "box"), [(None, [20, 6, 4, 30]), ("xywh", [20, 30, -16, -24]), ("cxcywh", [12, 18, -16, 24])]
)
def test_a_box_from_the_far_corner_is_put_in_order(form, box):
    with pytest.warns(UserWarning, match="far corner.*1 of 1 boxes") as caught:
        batch = run([], [{"image": IMAGE, "boxes": [box]}], fields={"boxes": {"format": form}})
    assert batch["boxes"].tolist() == [[[4, 6, 20, 30]]]
    assert [each.category for each in caught] == [UserWarning]
    assert "9 of 9 boxes" in said(
        [{"image": IMAGE, "boxes": [box] * 9}], fields={"boxes": {"format": form or "xyxy"}}
    )


def test_a_reversed_box_is_reported_however_late_it_comes():
    pipeline = tvdata.Pipeline([], backend="torch")
    pipeline([{"image": IMAGE, "boxes": BOXES}] * 40)
    with pytest.warns(UserWarning, match="1 of 121 boxes checked, first in sample 40"):
        pipeline([{"image": IMAGE, "boxes": [[9, 9, 3, 4]]}])


@pytest.mark.parametrize("boxes", [None, [], [[0, 0, 0, 0]], [[np.nan] * 4], [[10.5, 9, 10.5, 21]]])
def test_keypoints_without_a_box_get_the_one_around_them(boxes):
    points = [[[10.5, 20.5, 2], [14, 9, 1], [60, 40, 0]]]
    samples = [
        {"image": IMAGE, "boxes": own, "keypoints": points, "labels": [3]} for own in (boxes, BOXES[:1])
    ]
    batch = run([], samples)
    assert batch["boxes"].tolist() == [[[10, 9, 15, 21]], [[4, 6, 20, 30]]]
    assert batch["keypoints"].tolist() == [points] * 2


def test_objects_that_are_written_twice():
    twice = {"image": IMAGE, "boxes": np.tile(BOXES, (2, 1))}
    assert "written twice" in said([twice | {"labels": [0, 1, 2] * 2}])
    assert not said(
        [twice | {"labels": range(6)}, {"image": IMAGE, "boxes": np.zeros((6, 4)), "labels": [0] * 6}]
    )


def test_rows_of_padding_get_no_box():
    sample = {"image": IMAGE, "boxes": np.zeros((2, 4)), "keypoints": [[[0, 0]], [[-1, -1]]]}
    assert run([], [sample])["instance_valid"].shape == (1, 0)


# Labels.


@pytest.mark.parametrize("form", [np.array, list, torch.tensor])
def test_a_class_id_in_a_vector_of_one_is_mixed_as_a_class(form):
    mix = [T.MixUp(1.0, num_classes=5)]
    expected = run(mix, [(IMAGE, label) for label in (1, 4)])["label"]
    assert torch.equal(run(mix, [(IMAGE, form([label])) for label in (1, 4)])["label"], expected)
    assert run([], [(IMAGE, form([4]))])["label"].tolist() == [[4.0]]


def test_vectors_that_are_no_shares_are_not_mixed_silently():
    assert "num_classes=" in said([(IMAGE, [1]), (IMAGE, [4])], [T.MixUp(1.0)])
    assert "with 5 classes" in said([(IMAGE, [0.0, 1.0])] * 2, [T.MixUp(1.0, num_classes=5)])
    assert not said([(IMAGE, [0]), (IMAGE, [1])], [T.MixUp(1.0, num_classes=2)])
    assert not said([(IMAGE, [31.5]), (IMAGE, [4.0])], [T.MixUp(1.0)])


@pytest.mark.parametrize("cached", [False, True])
def test_targets_that_are_all_none_are_absent(tmp_path, cached):
    rows = [{"image": IMAGE, "label": None, "mask": None, "labels": None, "boxes": BOXES}] * 2
    data = tvdata.DataModule(predict=rows, num_workers=0, cache=tmp_path if cached else None)
    assert set(next(data.batches("predict"))) == {"image", "boxes", "instance_valid", "tvdata"}


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ((IMAGE, [{"bbox": [1, 2, 3, 4]}]), "list of dicts.*wrap_dataset_for_transforms_v2"),
        ((IMAGE, ["a cat"]), "Map names to indices"),
        ((IMAGE, 0.7), "For a score, declare the key as 'target'"),
        ((3, IMAGE), "name its values in order"),
        ({"image": IMAGE[None]}, "leading axis"),
        ({"path": "a", "img": IMAGE}, "fields={'img': 'image'}"),
        ({"image": IMAGE, "mask": torch.tensor(SHAPE // 255) / 255}, "ToTensor"),
        ({"image": IMAGE, "mask": np.dstack([SHAPE] * 3)}, "read in colour"),
        ({"image": IMAGE, "masks": [[[1, 2, 9, 2, 9, 9]]]}, "not polygons"),
        ({"image": IMAGE, "masks": [{"counts": "x"}]}, "run lengths"),
        ({"image": IMAGE, "boxes": BOXES, "masks": np.zeros((48, 64, 3))}, "objects first"),
        ({"image": IMAGE, "boxes": [[1, 2, 3, 4, 0]]}, "column of classes"),
        ({"image": IMAGE, "boxes": [{"x": 1}]}, "not dicts"),
        ({"image": IMAGE, "keypoints": [[[1, 2]], [[1, 2], [3, 4]]]}, "differ in length"),
    ],
)
def test_messages_name_the_cause(sample, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run([], [sample])


# The way to the user.


class Unscaled(Dataset):
    def __init__(self, side):
        self.side = side

    def __len__(self):
        return 12

    def __getitem__(self, index):
        return {"image": np.full((self.side, self.side, 3), 200, np.float32)}


@pytest.mark.parametrize("way", ["processes", "cache", "trimmed"])
def test_a_warning_reaches_the_user_once(tmp_path, way):
    data = tvdata.DataModule(
        train=Unscaled(1024 if way == "trimmed" else 8),
        train_transforms=[T.RandomCrop(8)],
        batch_size=4,
        num_workers=2 * (way == "processes"),
        cache=tmp_path if way == "cache" else None,
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        list(data.batches("train"))
    assert ["far outside 0..1" in str(each.message) for each in caught if each.category is DataWarning] == [
        True
    ]


def test_encodings_can_be_reviewed_without_the_values():
    sample = {"image": encoded(np.dstack([IMAGE, SHAPE])), "mask": encoded(SHAPE)}
    with pytest.warns(
        DataWarning, match="partly transparent.*1 of 1 samples checked, first in sample 5"
    ) as caught:
        warn_of_encodings({5: sample, 6: {"image": b""}}, {})
    assert len(caught) == 1


def test_a_cache_does_not_hide_what_was_flattened(tmp_path):
    (tmp_path / "a").mkdir()
    (path := tmp_path / "a/1.png").write_bytes(encoded((4095 * RAMP).astype(np.uint16)))
    for dataset in [sources.ImageFolder(path.parent), [{"image": path}]] * 2:
        with pytest.warns(DataWarning, match="narrow range"):
            next(tvdata.DataModule(val=dataset, cache=tmp_path / "cache", num_workers=0).batches("val"))


def test_only_the_first_samples_are_reviewed(monkeypatch):
    rows, pipeline = [], tvdata.Pipeline([], backend="torch")
    monkeypatch.setattr(ImageColumn, "review", lambda self, row, context: not rows.append(row))
    for _ in range(2):
        pipeline([{"image": IMAGE}] * 64)
    assert rows == list(range(0, 64, 4))


def test_real_data_is_quiet(test_data):
    coco = test_data / "coco"
    for source in (
        sources.ImageFolder(test_data / "flowers"),
        sources.Voc(test_data / "bccd", "val"),
        sources.Coco(coco / "val2017", coco / "annotations/instances_val2017.json", masks=True),
        sources.Coco(
            coco / "train2017", coco / "annotations/person_keypoints_train2017.json", keypoints=True
        ),
    ):
        assert next(tvdata.DataModule(val=source, eval_transforms=[T.Resize((8, 8))]).batches("val"))
