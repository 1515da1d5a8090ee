"""Instance masks that travel as outlines, against pycocotools' planes sent through the kernels."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset

import tvdata
from tests.fields import polygons
from tests.fields.polygons import grown, outlined, planes, shrunk
from tests.fields.test_chains import Chain
from tests.helpers import Steps, noise, run
from tvdata import transforms as T

SIZE = (96, 112)
EVERY_PADDING = ("constant", "edge", "reflect", "symmetric")
FIT = T.SanitizeBoundingBoxes(0, 0, fit="masks")
TRACED = Steps(lambda plan: plan.mask_boxes)  # Looking at planes has the host draw them.
OTHERS = {
    "mosaic": lambda: T.Mosaic(SIZE),
    "cutmix": lambda: T.CutMix(p=0.8),
    "mixup": lambda: T.MixUp(p=0.8),
    "either": lambda: T.RandomChoice([T.CutMix(), T.Mosaic(), T.MixUp()]),
    "elastic": lambda: T.ElasticTransform(150, 8, p=0.8),
    "grid": lambda: T.GridDistortion(padding_mode="reflect", p=0.8),
    "mirrored": lambda: T.RandomAffine(40, (0.3, 0.3), (0.6, 1), padding_mode="symmetric", p=0.8),
    "repeated": lambda: T.RandomAffine(40, (0.2, 0.2), padding_mode="edge", p=0.8),
    "holes": lambda: T.CoarseDropout((2, 3), (0.2, 0.4), (0.2, 0.4), fill_mask=0, p=0.8),
    "augmix": lambda: T.AugMix(),
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return polygons.write(tmp_path_factory.mktemp("polygons"))


def chain(seed, padding=EVERY_PADDING):
    middle = list(OTHERS.values())[seed % len(OTHERS)]()
    return [Chain(seed, padding, SIZE), middle, Chain(seed + 100, padding, SIZE)]


def changed(samples, change):
    return [each | {"masks": change(torch.from_numpy(each["masks"]))} for each in samples]


def mask_boxes(masks):
    boxes = []
    for mask in masks:
        y, x = mask.nonzero().T.tolist()
        boxes.append([min(x), min(y), max(x) + 1, max(y) + 1])
    return torch.tensor(boxes).float().view(-1, 4)


@pytest.mark.parametrize("seed", range(30))
def test_a_polygon_agrees_with_pycocotools_apart_from_its_edge(source, seed):
    dense = planes(source)
    drawn, expected = (run(chain(seed), samples, seed=seed) for samples in (outlined(source), dense))
    for key in ("image", "boxes", "labels", "instance_valid"):
        assert torch.equal(drawn[key], expected[key])
    least = run(chain(seed), changed(dense, lambda masks: shrunk(masks, 1)), seed=seed)["masks"]
    most = run(chain(seed), changed(dense, lambda masks: grown(masks, 1)), seed=seed)["masks"]
    masks = drawn["masks"]
    assert not (shrunk(least, 2) & ~masks).any()
    assert not (masks & ~grown(most, 2)).any()
    assert (masks & expected["masks"]).sum() > 0.85 * (masks | expected["masks"]).sum() > 0


def holds(parts, points):
    """Tell which (..., xy) points lie in any of COCO's polygons, by the angle that it winds around them."""
    inside = np.zeros(points.shape[:-1], bool)
    for part in parts:
        rays = np.reshape(part, (-1, 2)) @ [1, 1j] - (points @ [1, 1j])[..., None]
        inside |= np.abs(np.angle(np.roll(rays, 1, -1) / rays).sum(-1)) > np.pi
    return inside


@pytest.mark.parametrize("seed", range(12))
def test_a_pixel_is_inside_exactly_if_its_centre_is(source, seed):
    objects = json.loads(Path(source.root, "a.json").read_text())["annotations"]
    stride, samples = (1, 1, 4)[seed % 3], outlined(source)
    samples = [each | {"mask": np.ones(each["masks"].size, np.uint8)} for each in samples]
    batch = run([Chain(seed, size=SIZE)], samples, seed=seed, fields={"masks": {"stride": stride}})
    y, x = (np.indices(batch["masks"].shape[2:]) + 0.5) * stride
    wrong = checked = 0
    for row, own in enumerate(tvdata.to_targets(batch, label_offset=0)):
        back = np.stack([x, y, np.ones_like(x)], 2) @ batch["tvdata"]["to_original"][row].double().numpy().T
        in_view = shrunk(batch["mask"][row, None] == 1, 3)[0, stride // 2 :: stride, stride // 2 :: stride]
        for label, mask in zip(own["labels"].tolist(), own["masks"], strict=True):
            if isinstance(parts := objects[label]["segmentation"], list):
                expected = torch.from_numpy(holds(parts, back[..., :2] / back[..., 2:]))
                wrong += ((mask != expected) & (mask | in_view)).sum()
                checked += mask.sum()
    assert checked > 300 and wrong <= 1  # The batch's matrix is rounded to float32.


def test_polygons_are_neither_shifted_nor_swollen_against_pycocotools(source):
    drawn, expected = (run([T.Resize((270, 270))], form(source))["masks"] for form in (outlined, planes))
    assert abs(drawn.sum() / expected.sum() - 1) < 0.005
    shift = drawn.nonzero()[:, 2:].double().mean(0) - expected.nonzero()[:, 2:].double().mean(0)
    assert shift.abs().max() < 0.25  # That is a fourteenth of a source's pixel.


def test_untransformed_polygons_agree_with_pycocotools(source):
    for sample, expected in zip(outlined(source), planes(source), strict=True):
        masks, expected = run([], [sample])["masks"][0], torch.from_numpy(expected["masks"])
        assert masks.shape == expected.shape
        assert (masks != expected).sum() <= 0.025 * expected.sum()
        assert torch.equal(masks[2:3], expected[2:3])  # The run-length code.


def test_real_polygons_agree_with_pycocotools(test_data):
    root = test_data / "coco"
    real = tvdata.sources.Coco(
        root / "val2017", root / "annotations/instances_val2017.json", masks=True, crowd=True
    )
    for sample, dense in zip(outlined(real), planes(real), strict=True):
        masks, expected = run([], [sample], fields=real.fields)["masks"][0].numpy(), dense["masks"]
        for own, other in zip(masks, expected, strict=True):
            outline = np.diff(np.pad(other, 1), axis=0).sum() + np.diff(np.pad(other, 1)).sum()
            assert (own != other).sum() <= 2 + 0.25 * outline


@pytest.mark.parametrize(
    "steps",
    [
        [T.Resize((15, 20))],
        [T.Resize((47, 61)), T.RandomHorizontalFlip(), T.RandomRotate90(), T.RandomCrop(40, padding=9)],
        *([T.Pad((5, 27, 35, 2), padding_mode=mode)] for mode in EVERY_PADDING),
        [Steps(lambda plan: plan.pad(-3, 6, 8, -5, mode="reflect"))],
        [T.Mosaic(50), T.CutMix(), T.MixUp(), T.CoarseDropout(fill_mask=0, p=1)],
    ],
    ids=repr,
)
def test_the_outline_of_planes_gives_the_kernels_pixels(steps):
    samples = [
        {"image": noise(30, 40), "masks": noise(30, 40, 35, n).transpose(2, 0, 1) > 99} for n in range(4)
    ]
    assert torch.equal(run([*steps, TRACED], samples)["masks"], run(steps, samples)["masks"])


def test_what_lies_behind_the_camera_is_not_drawn():
    masks = np.ones((2, 40, 40), bool)
    masks[1, 10:30, 5:35] = False
    samples = [{"image": noise(40, 40), "masks": masks}]
    matrix = [[1, 0, -14.3], [0.5, 1, -20.1], [0.06, 0.01, -0.5]]
    steps = [Steps(lambda plan: plan.warp(matrix))]
    drawn, expected = run([*steps, TRACED], samples)["masks"], run(steps, samples)["masks"]
    assert expected.sum() > 400 and (drawn != expected).sum() <= 2


@pytest.mark.parametrize("seed", range(10))
def test_a_fitted_box_is_its_masks_box(source, seed):
    for samples in (outlined(source), planes(source)):
        batch = run([*chain(seed), FIT, T.CopyPaste(0.5 * (seed % 2))], samples, seed=seed)
        valid = batch["instance_valid"]
        assert valid.any() and not batch["masks"][~valid].any()
        assert torch.equal(batch["boxes"][valid], mask_boxes(batch["masks"][valid]))


def test_fitting_drops_the_empty_masks_alone(source):
    steps = [T.RandomRotation(45), T.RandomCrop(20)]
    before, after = (run(steps + more, outlined(source) * 4) for more in ([], [FIT]))
    filled = before["masks"].any((2, 3))
    assert filled.sum() < before["instance_valid"].sum()
    for key in ("labels", "masks"):
        assert torch.equal(after[key][after["instance_valid"]], before[key][filled])


@pytest.mark.parametrize("seed", range(12))
def test_what_was_cropped_or_pasted_over_never_returns(source, seed):
    """A map of ids goes through the kernels, and says where each object can still be seen."""
    samples = []
    for sample, dense in zip(outlined(source), planes(source), strict=True):
        ids = np.zeros(dense["masks"].shape[1:], np.int64)
        for mask in dense["masks"][:2]:
            ids[mask] = 1
        samples.append(sample | {"mask": ids, "spot": np.arange(len(dense["masks"])) < 2})
    first = Steps(lambda plan: plan.crop(12, 9, 40, 44))
    steps = [first, T.Pad(14), Chain(seed, size=SIZE), [T.CopyPaste(1), T.CutMix(), T.Mosaic()][seed % 3]]
    steps += [T.RandomZoomOut(side_range=(1, 1.5)), Chain(seed + 50, size=SIZE)]
    batch = run(steps, samples, seed=seed, fields={"spot": "per_instance"})
    marked = (batch["masks"] & batch["spot"][..., None, None]).any(1)
    assert marked.sum() > 500
    assert not (shrunk(marked, 1) & ~grown(batch["mask"] == 1, 2)).any()


@pytest.mark.parametrize("form", [outlined, planes])
def test_a_stride_takes_the_pixel_at_each_cells_centre(source, form):
    steps, coarse = [*chain(0), T.RandomHorizontalFlip(), TRACED], {"masks": {"stride": 4}}
    batch = run(steps, form(source), fields=coarse)
    assert batch["image"].shape[2:] == SIZE and batch["masks"].shape[2:] == (24, 28)
    tripled = run([*steps, T.Resize((48, 56), "nearest"), T.Resize((24, 28), "nearest")], form(source))
    assert batch["masks"].any() and torch.equal(batch["masks"], tripled["masks"])
    with pytest.raises(ValueError, match=r"'masks' has stride 4, but.*30x32.*PadToLargest"):
        run([T.Resize((30, 32))], form(source), fields=coarse)


def test_masks_at_a_stride_give_areas_and_map_back(source):
    samples = [each | {"area": np.ones(len(each["labels"]))} for each in outlined(source)]
    fine, coarse = (
        run([T.Resize((256, 256))], samples, fields={"masks": {"stride": n}, "area": "per_instance"})
        for n in (1, 4)
    )
    targets = tvdata.to_targets(coarse)
    rows = zip(
        targets, tvdata.to_targets(fine), tvdata.to_original(coarse, targets), planes(source), strict=True
    )
    for own, other, back, sample in rows:
        torch.testing.assert_close(own["area"], other["area"], rtol=0.06, atol=0)
        assert (back["masks"].numpy() != sample["masks"]).sum() <= 0.1 * sample["masks"].sum()


@pytest.mark.parametrize("others", [{}, {"photo": noise(40, 48)}], ids=["alone", "photo"])
def test_masks_at_a_stride_are_not_taken_for_the_canvas(others):
    masks = np.zeros((1, 40, 48), bool)
    masks[0, 8:24, 12:40] = True
    fields = {"masks": {"stride": 4}, "area": "per_instance"} | dict.fromkeys(others, "image")
    batch = run([], [{"masks": masks, "area": [0]} | others], fields=fields)
    targets = tvdata.to_targets(batch)
    assert targets[0]["area"].tolist() == [16 * 28]
    assert tvdata.to_pixel_mask(batch).shape == (1, 40, 48)
    assert np.array_equal(tvdata.to_original(batch, targets)[0]["masks"], masks)


class Coarse(tvdata.sources.Source):
    """Samples with 0 to 3 planes, which have a quarter of the image's size unless they are `enlarged`."""

    def __init__(self, enlarged):
        self.enlarged = enlarged

    def __len__(self):
        return 4

    def record(self, index):
        masks = noise(12, 16, index, index).transpose(2, 0, 1) > 127
        masks = masks.repeat(4, 1).repeat(4, 2) if self.enlarged else masks
        return {"image": noise(48, 64), "masks": masks, "boxes": [[0, 0, 64, 48]] * index}


def test_planes_that_come_in_at_their_stride_keep_their_pixels():
    given, coarse = Coarse(False).record(3), {"masks": {"stride": 4}}
    steps = [Steps(lambda plan: plan.crop(8, 4, 32, 40)), T.RandomHorizontalFlip(1)]
    assert np.array_equal(run(steps, [given], fields=coarse)["masks"][0], given["masks"][:, 2:10, 10:0:-1])
    for shape in ((46, 62), (51, 67)):  # The planes' size may be rounded either way.
        batch = run(steps, [given | {"image": noise(*shape)}], fields=coarse)
        assert np.array_equal(batch["masks"][0], given["masks"][:, 2:10, 10:0:-1])
    for fields in (None, {"masks": {"stride": 2}}):
        with pytest.raises(ValueError, match="Give instance masks at the image's size, or at 1/n"):
            run([], [given], fields=fields)


@pytest.mark.parametrize("way", ["plain", "tiles", "cache", "shrunk"])
def test_planes_give_the_same_batch_at_either_size(way, tmp_path):
    def batch(enlarged):
        folder, dataset = tmp_path / str(enlarged), Coarse(enlarged)
        data = tvdata.DataModule(
            train=tvdata.sources.Tiles(dataset, 30, fields=fields) if way == "tiles" else dataset,
            train_transforms=[T.RandomRotation(20), T.RandomCrop(20), T.CopyPaste(1), FIT],
            fields=fields,
            cache={"cache": folder, "shrunk": {"folder": folder, "max_side": 32}}.get(way),
            batch_size=4,
            num_workers=0,
        )
        return next(data.batches("train"))

    fields = {"masks": {"stride": 4}}
    coarse, fine = batch(False), batch(True)
    assert fine["masks"].any()
    for key in ("image", "masks", "boxes"):
        assert torch.equal(coarse[key], fine[key])


def test_a_mask_does_not_depend_on_the_forms_in_its_batch(source, backend):
    steps, forms = [T.Resize((20, 24)), T.RandomRotation(30)], (outlined(source), planes(source))
    alone = [run(steps, samples)["masks"] for samples in forms]
    mixed = run(steps, [forms[row % 2][row] for row in range(6)], backend)["masks"]
    assert not torch.equal(*alone)
    assert torch.equal(mixed[::2], alone[0][::2])
    assert (mixed[1::2] != alone[1][1::2]).sum() <= 2


def test_polygons_send_no_planes(source):
    packed = tvdata.Pipeline([T.Resize((512, 512))])._engine.pack(outlined(source), indices=range)
    assert packed.buffer.numel() < 512 * 512


def test_views_draw_their_own(source):
    views = T.Views({"a": [T.RandomResizedCrop(32)], "b": [T.Resize((16, 16)), FIT]})
    drawn, expected = (run([views], form(source))["views"] for form in (outlined, planes))
    for name in "ab":
        masks, other = drawn[name][0]["masks"], expected[name][0]["masks"]
        assert (masks != other).sum() < 0.05 * other.sum()


@pytest.mark.parametrize("stride", [1, 2])
def test_tiles_cut_the_outlines(source, stride):
    data = tvdata.DataModule(
        val=tvdata.sources.Tiles(source, 40),
        batch_size=4,
        num_workers=0,
        fields={"masks": {"stride": stride}},
    )
    batch = next(iter(data.batches("val")))
    whole = run([], outlined(source)[:1])
    for row, (top, left) in enumerate(batch["tile"]["corner"].tolist()):
        valid = batch["instance_valid"][row]
        expected = whole["masks"][0, batch["labels"][row, valid], top : top + 40, left : left + 40]
        difference = batch["masks"][row, valid] != expected[:, stride // 2 :: stride, stride // 2 :: stride]
        assert expected.any() and difference.float().mean() <= 0.03 * (stride - 1)


def batches(dataset, **options):
    steps = [T.RandomAffine(20), T.Resize(SIZE)]
    data = tvdata.DataModule(val=dataset, eval_transforms=steps, **{"batch_size": 6} | options)
    data.setup("validate")
    finished = [data.finish(each) for each in data.val_dataloader()]
    return torch.cat([each["masks"][each["instance_valid"]] for each in finished])


@pytest.mark.slow
def test_loaders_and_the_cache_draw_the_same(source, tmp_path):
    expected = batches(source)
    assert torch.equal(batches(source, batch_size=1), expected)
    assert torch.equal(batches(source, num_workers=1), expected)
    assert torch.equal(batches(source, cache=tmp_path / "whole"), expected)
    assert torch.equal(batches(ConcatDataset([source, planes(source)]), batch_size=4)[:20], expected)
    small = batches(source, cache={"folder": tmp_path / "small", "max_side": 30})
    assert (small != expected).sum() < 0.1 * expected.sum()
