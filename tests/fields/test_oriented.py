"""Oriented boxes, against torchvision, OpenCV and keypoints on their corners."""

import numpy as np
import pytest
import torch
from lightning.pytorch import LightningModule, Trainer
from torchvision import tv_tensors
from torchvision.transforms import v2

import tvdata
from tests.fields.test_chains import Chain
from tests.helpers import Steps, noise, run
from tvdata import transforms as T
from tvdata.cli.survey import Survey
from tvdata.preview import overlays
from tvdata.sources import DataWarning

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
FIELDS = {"turned": "oriented_boxes"}
IMAGE = noise(60, 80)
BOXES = [[40.0, 30, 30, 10, 25], [20, 35, 6, 14, -70], [55, 20, 12, 8, 135]]


def converted(boxes, old="CXCYWHR", new="XYXYXYXY"):
    return v2.functional.convert_bounding_box_format(torch.as_tensor(boxes).double(), old, new)


def corners(boxes):
    return converted(boxes).reshape(-1, 4, 2).numpy()


def assert_same_corners(actual, expected, atol=1e-3):
    distances = np.linalg.norm(actual[:, :, None] - expected[:, None], axis=3)
    assert max(distances.min(1).max(initial=0), distances.min(2).max(initial=0)) < atol


def overshoot(box, points):
    """How far the farthest of `points` lies beyond each of a box's four sides."""
    quad = corners([box.tolist()])[0]
    edges = np.roll(quad, -1, 0) - quad
    outward = edges[:, ::-1] * (1, -1) / np.linalg.norm(edges, axis=1, keepdims=True)
    return ((points[:, None] - quad) * outward).sum(2).max(0)


def scene(rng, count=None, size=None):
    """Boxes with keypoints on their corners, masks of their pixels, and labels that number them."""
    height, width = size or rng.integers(60, 90, 2)
    count = rng.integers(0, 4) if count is None else count
    centres = rng.uniform(0.3, 0.7, (count, 2)) * (width, height)
    boxes = np.column_stack([centres, rng.uniform(8, 22, (count, 2)), rng.uniform(-180, 180, count)])
    y, x = np.indices((height, width)) + 0.5
    masks = np.zeros((count, height, width), bool)
    for mask, (cx, cy, w, h, degrees) in zip(masks, boxes, strict=True):
        along = (x - cx + 1j * (y - cy)) * np.exp(1j * np.radians(degrees))
        mask[:] = (abs(along.real) < w / 2) & (abs(along.imag) < h / 2)
    objects = {"turned": boxes, "keypoints": corners(boxes), "masks": masks, "labels": np.arange(count)}
    return {"image": noise(height, width), **objects}


def after(transforms, boxes=BOXES, fields=FIELDS):
    return run(transforms, [{"image": IMAGE, "turned": boxes}], "torch", fields=fields)["turned"][0]


@pytest.mark.parametrize("seed", range(30))
def test_corners_follow_the_keypoints_on_them_through_any_chain(seed):
    cv2 = pytest.importorskip("cv2")
    rng = np.random.default_rng(seed)
    batch = run([Chain(seed, size=(96, 80))], [scene(rng) for _ in range(8)], "torch", fields=FIELDS)
    valid, whole = batch["instance_valid"], 0
    for box, points, mask in zip(
        *(batch[key][valid] for key in ("turned", "keypoints", "masks")), strict=True
    ):
        if points[:, 2].all():  # Shear leaves no rectangle, so the box is the smallest one around it.
            assert abs(overshoot(box, points[:, :2].numpy())).max() < 1e-3
            sides = cv2.minAreaRect(points[:, :2].numpy().copy())[1]
            assert float(box[2] * box[3]) == pytest.approx(np.prod(sides), 1e-4)
            whole += 1
        if mask.sum() > 20:
            beyond = overshoot(box, mask.nonzero().numpy()[:, ::-1] + 0.5)
            assert -5 < beyond.min() <= beyond.max() < 2
    assert whole


@pytest.mark.parametrize("seed", range(12))
def test_corners_are_the_keypoints_where_shapes_are_kept(seed):
    catalogue = [
        T.RandomRotation(180, expand=True),
        T.RandomAffine(90, (0.1, 0.1), (0.7, 1.1)),
        T.RandomHorizontalFlip(),
        T.RandomVerticalFlip(),
        T.RandomRotate90(),
        T.Transpose(),
        T.Pad((1, 5, 7, 2)),
    ]
    rng = np.random.default_rng(seed)
    transforms = [catalogue[number] for number in rng.permutation(len(catalogue))[:4]]
    samples = [scene(rng) for _ in range(8)]
    batch = run([*transforms, T.PadToLargest()], samples, "torch", fields=FIELDS, seed=seed)
    whole = batch["keypoints"][..., 2].all(2) if batch["keypoints"].numel() else None
    boxes, points = batch["turned"][whole], batch["keypoints"][whole][..., :2].numpy()
    assert len(boxes) > 2
    assert_same_corners(corners(boxes), points)
    np.testing.assert_allclose(boxes[:, 2], np.linalg.norm(points[:, 1] - points[:, 0], axis=1), atol=1e-3)
    predictions = [{"turned": own[seen]} for own, seen in zip(batch["turned"], whole, strict=True)]
    for row, back in enumerate(tvdata.to_original(batch, predictions)):
        given = samples[row]["turned"][batch["labels"][row][whole[row]].numpy()]
        np.testing.assert_allclose(back["turned"][:, :4], given[:, :4], atol=1e-3)
        assert_same_corners(corners(back["turned"]), corners(given), 2e-3)


@pytest.mark.parametrize(
    "step",
    [
        T.Mosaic((64, 64)),
        T.CutMix(),
        T.MixUp(),
        T.ElasticTransform(60, 6),
        T.GridDistortion(p=1),
        T.Compose([T.RandomIoUCrop(), T.Resize((64, 64))]),
        T.Compose([T.RandomZoomOut(side_range=(1, 1.3)), T.Letterbox(64)]),
    ],
    ids=lambda step: type(step).__name__,
)
def test_boxes_stay_tight_around_their_masks_through_mixing_and_bending(step):
    rng = np.random.default_rng(0)
    batch = run([step], [scene(rng, 2, (64, 64)) for _ in range(8)], "torch", fields=FIELDS)
    valid = batch["instance_valid"]
    pairs = [
        (b, m) for b, m in zip(batch["turned"][valid], batch["masks"][valid], strict=True) if m.sum() > 20
    ]
    beyond = np.array([overshoot(box, mask.nonzero().numpy()[:, ::-1] + 0.5) for box, mask in pairs])
    assert len(pairs) > 8
    assert beyond.max() < 1.5
    assert np.median(beyond) > -0.5
    assert beyond.min() > -5


@pytest.mark.parametrize("form", ["CXCYWHR", "XYWHR", "XYXYXYXY"])
@pytest.mark.parametrize("declared", [False, True])
def test_every_format_is_read_as_torchvision_converts_it(form, declared):
    values = converted(BOXES[:2], new=form)
    if declared:
        boxes = after([], values.numpy(), {"turned": {"kind": "oriented_boxes", "format": form}})
    else:
        given = tv_tensors.BoundingBoxes(values, format=form, canvas_size=(60, 80))
        boxes = run([], [(IMAGE, given)], "torch")["boxes"][0]
    np.testing.assert_allclose(boxes, BOXES[:2], atol=1e-4)


def test_corners_come_in_any_order_and_stacked():
    quads = corners(BOXES)
    for order in ([0, 1, 2, 3], [3, 2, 1, 0], [0, 2, 1, 3]):
        stacked = {"image": np.stack([IMAGE] * 2), "turned": np.stack([quads[:, order]] * 2)}
        assert_same_corners(corners(run([], stacked, "torch", fields=FIELDS)["turned"][1]), quads)


@pytest.mark.parametrize(
    "name, arguments",
    [
        ("RandomHorizontalFlip", [1]),
        ("RandomVerticalFlip", [1]),
        ("RandomRotation", [(20, 20)]),
        ("Resize", [(120, 160)]),
        ("Pad", [(1, 2, 3, 4)]),
    ],
)
def test_the_numbers_are_torchvisions(name, arguments):
    given = tv_tensors.BoundingBoxes(BOXES, format="CXCYWHR", canvas_size=(60, 80), clamping_mode=None)
    expected = getattr(v2, name)(*arguments)(given)
    if name == "RandomVerticalFlip":  # torchvision adds a half turn, which gives the same box.
        expected[:, 4] -= 180
    np.testing.assert_allclose(after([getattr(T, name)(*arguments)], given, None), expected, atol=1e-3)


def test_a_cut_box_keeps_its_angle_and_what_was_cut_never_returns():
    def cut_and_pad(plan):
        plan.crop(0, 0, 60, 40)
        plan.pad(0, 0, 40, 40)

    # The cut passes through the centre, and meets a long side at half the height from it.
    length, shift = 10 * np.sqrt(2) + 2, (10 * np.sqrt(2) - 2) / 2 / np.sqrt(2)
    boxes = after([Steps(cut_and_pad)], [[40, 30, 20 * np.sqrt(2), 4, 45], [60, 30, 20, 4, 10]])
    np.testing.assert_allclose(boxes, [[40 - shift, 30 + shift, length, 4, 45]], atol=1e-3)


def test_the_oriented_box_decides_who_stays():
    sample = {"image": IMAGE, "boxes": [[10, 10, 50, 50]], "turned": [[30, 30, 54, 2, 45]], "labels": [7]}
    batch = run([Steps(lambda plan: plan.crop(0, 0, 20, 20))], [sample], "torch", fields=FIELDS)
    assert [batch[key].shape[1] for key in ("boxes", "turned", "labels")] == [0, 0, 0]


def test_sanitize_measures_a_box_along_its_own_sides():
    boxes = [[40, 30, 40, 2, 45], [40, 30, 5, 5, 45], [40, 30, 9, 0, 30], [40, 30, 10, 4, 45]]
    assert after([], boxes)[:, 3].tolist() == [2, 5, 4]
    assert after([T.SanitizeBoundingBoxes(min_size=3)], boxes)[:, 3].tolist() == [5, 4]
    assert after([T.SanitizeBoundingBoxes(min_area=30)], boxes)[:, 3].tolist() == [2, 4]


def test_a_transform_does_not_take_corners_for_keypoints():
    with pytest.raises(ValueError, match="needs keypoints"):
        after([Steps(lambda plan: plan.keypoints)])


def test_samples_without_objects():
    steps = [T.RandomRotation(30), T.SanitizeBoundingBoxes(), T.Mosaic((32, 32))]
    batch = run(steps, [{"image": IMAGE, "turned": []}, {"image": IMAGE}], "torch", fields=FIELDS)
    assert batch["turned"].shape == (2, 0, 5)
    assert tvdata.to_original(batch, [{"turned": torch.zeros(0)}] * 2)[0]["turned"].shape == (0, 5)


@pytest.mark.parametrize(
    "boxes, options, message",
    [
        ([[1, 2, 3, 4]], {}, r"key 'turned': oriented boxes are \(n, 5\)"),
        ([[1, 2, 3, 4, np.nan]], {}, "Leave out boxes with NaN"),
        (BOXES, {"format": "xyxyxyxy"}, "its format is 'xyxyxyxy', but a box has 5 numbers"),
        (BOXES, {"format": "xyxy"}, "cxcywhr"),
        (tv_tensors.BoundingBoxes([[1, 2, 3, 4]], format="XYXY", canvas_size=(60, 80)), {}, "as 'boxes'"),
        (tv_tensors.BoundingBoxes(BOXES, format="CXCYWHR", canvas_size=(9, 9)), {}, "canvas_size is 9x9"),
    ],
)
def test_bad_boxes_are_refused(boxes, options, message):
    with pytest.raises(ValueError, match=message):
        after([], boxes, {"turned": {"kind": "oriented_boxes", **options}})


def test_radians_get_a_warning_unless_the_format_is_stated():
    samples = [{"image": IMAGE, "turned": [[40, 30, 20, 10, turn]]} for turn in np.linspace(-1.5, 1.5, 8)]
    with pytest.warns(DataWarning, match="If they are radians"):
        run([], samples, "torch", fields=FIELDS)
    run([], samples, "torch", fields={"turned": {"kind": "oriented_boxes", "format": "cxcywhr"}})


def test_targets_for_a_detector():
    sample = {"image": IMAGE, "oriented_boxes": BOXES, "labels": [0, 1, 2], "area": [1, 1, 1]}
    batch = run([], [sample], "torch", fields={"oriented_boxes": "oriented_boxes", "area": "per_instance"})
    (target,) = tvdata.to_targets(batch)
    np.testing.assert_allclose(target["oriented_boxes"], BOXES, atol=1e-4)
    np.testing.assert_allclose(target["area"], [300, 84, 96], atol=1e-3)
    with pytest.raises(ValueError, match="not apply to oriented boxes"):
        tvdata.to_targets(batch, normalized=True)


@pytest.mark.parametrize("tv", [False, True])
def test_a_shrinking_cache_and_a_function_per_sample_leave_the_boxes_in_place(tmp_path, tv):
    boxes = converted(BOXES, new="XYWHR").float()
    boxes = tv_tensors.BoundingBoxes(boxes, format="XYWHR", canvas_size=(60, 80)) if tv else boxes.numpy()
    seen = []
    data = tvdata.DataModule(
        train=[{"image": IMAGE, "turned": boxes}] * 2,
        train_transforms=[T.PerSample(lambda sample: seen.append(sample) or sample), T.Resize((60, 80))],
        fields=None if tv else {"turned": {"kind": "oriented_boxes", "format": "xywhr"}},
        cache=tvdata.Cache(tmp_path, max_side=40, key="k"),
        batch_size=2,
        num_workers=0,
        backend="torch",
    )
    np.testing.assert_allclose(next(data.batches("train"))["turned"][0], BOXES, atol=1e-3)
    np.testing.assert_allclose(seen[0]["turned"], np.multiply(BOXES, [0.5] * 4 + [1]), atol=1e-3)


def test_pasted_objects_bring_their_boxes_and_shrink_those_below():
    rng = np.random.default_rng(0)
    samples = [scene(rng, 2, (64, 64)) | {"labels": [2 * row, 2 * row + 1]} for row in range(8)]
    batch = run([T.CopyPaste(1)], samples, "torch", fields=FIELDS)
    given, valid = np.concatenate([each["turned"] for each in samples]), batch["instance_valid"]
    boxes, before = batch["turned"][valid].numpy(), given[batch["labels"][valid]]
    pasted = (batch["labels"] // 2 != torch.arange(8)[:, None])[valid].numpy()
    assert pasted.sum() >= 8
    np.testing.assert_allclose(boxes[pasted], before[pasted], atol=1e-3)
    np.testing.assert_allclose(boxes[:, 4], before[:, 4], atol=1e-3)
    assert (boxes[:, 2:4].prod(1) < 0.9 * before[:, 2:4].prod(1)).any()
    for box, mask in zip(boxes, batch["masks"][valid], strict=True):
        assert overshoot(box, mask.nonzero().numpy()[:, ::-1] + 0.5).max() < 1


def test_a_trainer_in_half_precision_gets_exact_boxes_and_maps_them_back(recwarn):
    class Model(LightningModule):
        def validation_step(self, batch):
            self.log("mean", batch["image"].mean())
            self.found = tvdata.to_original(batch, [{"turned": own} for own in batch["turned"]])

    boxes, model = [[1001.0, 20.5, 33, 7, 12.25]], Model()
    samples, flip = [{"image": noise(40, 1100), "turned": boxes}] * 2, [T.RandomVerticalFlip(1)]
    data = tvdata.DataModule(val=samples, eval_transforms=flip, fields=FIELDS, num_workers=0, backend="torch")
    trainer = Trainer(accelerator="cpu", precision="bf16-true", logger=False, enable_progress_bar=False)
    trainer.validate(model, datamodule=data, verbose=False)
    np.testing.assert_allclose(model.found[1]["turned"], boxes, atol=1e-3)
    assert not [each for each in recwarn if "batch_size" in str(each.message)]


def test_what_cannot_be_mapped_back_is_not_passed_in_silence():
    batch, fields = (
        run([T.Resize((30, 40))], [{"image": IMAGE}], "torch"),
        {"oriented_boxes": "oriented_boxes"},
    )
    predictions = [{"oriented_boxes": torch.tensor([[10.0, 10, 4, 2, 30]])}]
    with pytest.warns(UserWarning, match="stays in the batch's coordinates"):
        tvdata.to_original(batch, predictions)
    (back,) = tvdata.to_original(batch, predictions, fields=fields)
    np.testing.assert_allclose(back["oriented_boxes"], [[20, 20, 8, 4, 30]], atol=1e-4)
    by_corner = tv_tensors.BoundingBoxes(BOXES, format="XYWHR", canvas_size=(30, 40))
    with pytest.raises(ValueError, match="Convert it to CXCYWHR"):
        tvdata.to_original(batch, [{"oriented_boxes": by_corner}], fields=fields)


def test_an_undeclared_key_is_told_its_kind():
    with pytest.warns(DataWarning, match="fields={'obb': 'oriented_boxes'}"):
        run([], [{"image": IMAGE, "obb": BOXES}], "torch")


def test_the_preview_draws_the_turned_outline():
    sample = {"image": np.zeros((64, 64, 3), np.uint8), "turned": [[32, 32, 40, 12, 45]]}
    flip = [T.RandomHorizontalFlip(1)]
    data = tvdata.DataModule(
        train=[sample], train_transforms=flip, fields=FIELDS, num_workers=0, backend="torch"
    )
    row = np.array(data.preview(draws=1, size=64))[25:89]
    for tile in (row[:, 8:72], row[:, 96:160][:, ::-1]):
        drawn = np.argwhere((tile == overlays.colour(0)).all(2))[:, ::-1] + 0.5
        assert abs(overshoot(np.array(sample["turned"][0]), drawn)).max() < 1.5


def test_check_finds_boxes_that_never_reach_a_batch():
    boxes, survey = [BOXES[0], [40, 30, 9, 0, 30], [-6, -6, 30, 2, 45], [9, 9, 1, 1, 30]], Survey()
    survey.read(tvdata.DataModule(train=[{"image": IMAGE, "turned": boxes}], fields=FIELDS), None)
    flat, outside = (fault["message"] for fault in survey.faults)
    assert "has no area" in flat and "lies outside" in outside
    assert ["a single pixel" in note["message"] for note in survey.notes] == [True]
