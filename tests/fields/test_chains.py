"""Properties that hold whatever the chain of geometric steps."""

import numpy as np
import pytest
import torch
from PIL import Image

from tests.helpers import COMPILED, LEVEL, Steps, run
from tvdata import transforms as T
from tvdata.plan import matrices


class Chain(T.Transform):
    """Geometric steps chosen by `seed`, with draws for each sample, that end at one size."""

    def __init__(self, seed, padding=("constant",), size=(48, 56)):
        self.seed, self.padding, self.size = seed, padding, size

    def plan(self, plan, rng):
        choice = np.random.default_rng(self.seed)
        for step in choice.integers(8, size=choice.integers(1, 5)):
            height, width, mode = plan.height, plan.width, choice.choice(self.padding)
            a, b, c, d = (rng.uniform(0, 1) for _ in range(4))
            with plan.only(rng.chance(0.8)):
                if step == 0:
                    plan.crop(
                        *(v.astype(int) for v in (a * height / 5, b * width / 5, height * 0.8, width * 0.8))
                    )
                elif step == 1:
                    plan.pad(*((v * 6).astype(int) for v in (a, b, c, d)), mode=str(mode))
                elif step == 2:
                    plan.resize((height * (0.7 + a * 0.7)).astype(int), (width * (0.7 + b * 0.7)).astype(int))
                elif step == 3:
                    plan.flip(vertical=bool(choice.integers(2)))
                elif step == 4:
                    plan.rotate90((a * 4).astype(int))
                elif step == 5:
                    plan.rotate(a * 360)
                elif step == 6:
                    plan.scale_values(1)
                else:
                    matrix = matrices.identity(len(plan))
                    matrix[:, 0, 1], matrix[:, 0, 2], matrix[:, 1, 2] = a * 0.4 - 0.2, b * 8 - 4, c * 8 - 4
                    matrix[:, 2, :2] = (np.stack([c, d], 1) - 0.5) * 0.002
                    plan.warp(matrix)
        plan.resize(*self.size)


def grid(height, width):
    return np.indices((height, width))[::-1] + 0.5


def dotted(rng):
    height, width = rng.integers(40, 64, 2)
    point = rng.uniform(0.3, 0.7, 2) * (width, height)
    dot = np.exp(-((grid(height, width) - point[:, None, None]) ** 2).sum(0) / (2 * 1.5**2))
    return {"image": dot.astype(np.float32), "heat": dot, "keypoints": point[None, None]}


def scene(rng, low=30, high=60):
    height, width = rng.integers(low, high, 2)
    count = rng.integers(0, 4)
    corners = (rng.uniform(0, 0.7, (count, 2)) * (width, height)).astype(int)
    boxes = np.concatenate([corners, corners + np.array([width, height]) // 4], 1)
    masks = np.zeros((count, height, width), bool)
    for plane, (left, top, right, bottom) in zip(masks, boxes, strict=True):
        plane[top:bottom, left:right] = True
    mask = rng.choice([0, 10, 200], (height, width))
    return {
        "image": mask.astype(np.uint8),
        "mask": mask,
        "masks": masks,
        "boxes": boxes,
        "labels": np.arange(count),
    }


@pytest.mark.parametrize("seed", range(40))
def test_a_keypoint_stays_on_its_dot(seed):
    rng = np.random.default_rng(seed)
    samples = [dotted(rng) for _ in range(8)]
    batch = run([Chain(seed)], samples, COMPILED, fields={"heat": "dense"})
    checked = 0
    for row, sample in enumerate(samples):
        point = batch["keypoints"][row, 0, 0].numpy()
        back = batch["tvdata"]["to_original"][row].numpy() @ [*point[:2], 1]
        np.testing.assert_allclose(back[:2] / back[2], sample["keypoints"][0, 0], atol=1e-3)
        places = np.einsum(
            "ij,jhw->ihw", batch["tvdata"]["to_original"][row], [*grid(48, 56), np.ones((48, 56))]
        )
        area = abs(np.linalg.det(batch["tvdata"]["to_original"][row])) / places[2] ** 3
        for key in ("image", "heat"):
            mass = batch[key][row, 0].numpy() * area
            if mass.sum() > 0.985 * sample["heat"].sum():  # A dot that an edge has cut has another centre.
                centre = (grid(48, 56) * mass).sum((1, 2)) / mass.sum()
                assert np.hypot(*(centre - point[:2])) < 0.2
                assert point[2] == 1
                checked += 1
    assert checked >= 4


def assert_boxes_enclose_masks(batch, tight):
    valid = batch["instance_valid"]
    for box, mask in zip(batch["boxes"][valid].numpy(), batch["masks"][valid].numpy(), strict=True):
        centres = grid(*mask.shape)[:, mask]
        if centres.size:
            outside = np.concatenate([box[:2] - centres.min(1), centres.max(1) - box[2:]])
            assert outside.max() < 2  # Each pass may round an edge by half of one of its pixels.
            assert outside.min() > -tight or (box[2:] - box[:2]).prod() > 2.5 * mask.sum()
        else:
            assert (box[2:] - box[:2]).min() < 4


@pytest.mark.parametrize("seed", range(40))
def test_a_box_encloses_its_mask(seed):
    rng = np.random.default_rng(seed)
    batch = run([Chain(seed)], [scene(rng) for _ in range(8)], COMPILED)
    assert batch["masks"].any()
    assert_boxes_enclose_masks(batch, 5)


@pytest.mark.parametrize("seed", range(30))
def test_targets_stay_together_through_the_catalogue(seed):
    catalogue = [
        T.RandomRotation(60, expand=True),
        T.RandomAffine(30, (0.1, 0.1), (0.8, 1.2), 10),
        T.RandomPerspective(0.3),
        T.RandomRotate90(),
        T.RandomZoomOut(side_range=(1, 1.5)),
        T.RandomIoUCrop(),
        T.ScaleJitter((50, 50), (0.8, 1.2)),
        T.RandomResize(40, 60),
        T.SanitizeBoundingBoxes(min_size=9),
    ]
    rng = np.random.default_rng(seed)
    samples = [scene(rng, 50, 70) for _ in range(8)]
    for sample in samples:
        sample["keypoints"] = sample["boxes"].reshape(-1, 2, 2).mean(1, keepdims=True)
    transforms = [catalogue[number] for number in rng.permutation(len(catalogue))[:3]]
    batch = run([*transforms, T.PadToLargest(8)], samples, COMPILED, seed=seed)
    assert_boxes_enclose_masks(batch, 5)
    assert set(batch["mask"].unique().tolist()) - {255} == {0, 10, 200}
    seen = batch["keypoints"][:, :, 0, 2] > 0
    points, boxes = batch["keypoints"][seen][:, 0, :2], batch["boxes"][seen]
    assert len(points)
    assert ((points >= boxes[:, :2] - 1e-3) & (points <= boxes[:, 2:] + 1e-3)).all()


def test_a_keypoint_stays_on_its_dot_in_a_jpeg_decoded_at_reduced_scale(tmp_path):
    point = np.array([171.3, 120.8])
    dot = np.exp(-((grid(251, 333) - point[:, None, None]) ** 2).sum(0) / (2 * 15**2))
    Image.fromarray((dot * 255).round().astype(np.uint8)).save(tmp_path / "dot.jpg", quality=95)
    samples = [{"image": tmp_path / "dot.jpg", "keypoints": point[None]}] * 8
    batch = run([T.RandomResizedCrop(24, (0.8, 1)), T.RandomHorizontalFlip()], samples, COMPILED)
    mass = batch["image"][:, :1].numpy()
    centres = (grid(24, 24) * mass).sum((2, 3)) / mass.sum((2, 3))
    np.testing.assert_allclose(centres, batch["keypoints"][:, 0, 0, :2], atol=0.05)


@pytest.mark.parametrize("seed", range(20))
def test_masks_hold_no_invented_id(seed):
    rng = np.random.default_rng(seed)
    chain = Chain(seed, ("constant", "edge", "reflect", "symmetric"))
    batch = run([chain], [scene(rng) for _ in range(8)], COMPILED)
    assert set(batch["mask"].unique().tolist()) - {255} == {0, 10, 200}


@pytest.mark.parametrize("seed", range(4))
def test_backends_agree_on_targets(compiled_backend, seed):
    rng = np.random.default_rng(seed)
    samples, chain = [scene(rng, 10, 16) for _ in range(2)], Chain(seed, size=(13, 17))
    actual, expected = (run([chain], samples, backend) for backend in (compiled_backend, "torch"))
    for key in ("mask", "masks"):  # A pixel centre on the border of two pixels may round either way.
        assert (actual[key] != expected[key]).sum() <= 0.01 * expected[key].numel()


@pytest.mark.parametrize("seed", range(30))
def test_what_a_crop_removed_never_returns(seed):
    banned = np.ones((40, 44), bool)
    banned[10:30, 12:34] = False
    sample = {
        "image": banned.astype(np.float32),
        "heat": banned,
        "mask": banned * 7,
        "masks": np.stack([banned, banned]),
        "boxes": [[0, 0, 44, 40], [0, 0, 12, 40]],
        "labels": [1, 2],
        "keypoints": [[[11, 20], [23, 9.9]]] * 2,
    }
    chain = Chain(seed, ("constant", "edge", "reflect"))
    transforms = [Steps(lambda plan: plan.crop(10, 12, 20, 22)), T.Pad(seed % 3 * 5), chain]
    batch = run(transforms, [sample] * 4, COMPILED, fields={"heat": "dense"})
    assert not any(batch[key].any() for key in ("image", "heat", "masks"))
    assert set(batch["mask"].unique().tolist()) - {255} == {0}
    assert batch["labels"].tolist() == [[1]] * 4
    assert not batch["keypoints"][..., 2].any()


def test_what_a_warp_turned_out_of_view_never_returns(backend):
    white = np.ones((16, 16), np.float32)
    sample = {
        "image": white,
        "mask": white,
        "masks": white[None],
        "boxes": [[0, 0, 16, 16]],
        "keypoints": [[[1, 1]]],
    }
    batch = run([Steps(lambda plan: (plan.rotate(45), plan.rotate(-45)))], [sample], backend)
    assert [batch[key].flatten()[0] for key in ("image", "mask", "masks")] == [0, 255, False]
    assert batch["keypoints"].flatten().tolist() == pytest.approx([1, 1, 0])


def test_rotating_there_and_back_returns_the_same_box_and_pixels(backend):
    image = np.random.default_rng(0).integers(0, 256, (20, 24, 3), np.uint8)
    sample = {"image": image, "mask": image[..., 0], "boxes": [[8, 6, 15, 13]]}
    batch = run([Steps(lambda plan: (plan.rotate(40), plan.rotate(-40)))], [sample], backend)
    kept = np.hypot(*(grid(20, 24) - np.reshape([12, 10], (2, 1, 1)))) < 8.5
    np.testing.assert_allclose(batch["boxes"][0], sample["boxes"], atol=1e-4)
    np.testing.assert_allclose(batch["image"][0].permute(1, 2, 0)[kept], image[kept] / 255, atol=0.1 * LEVEL)
    assert np.array_equal(batch["mask"][0][kept], image[kept][:, 0])


def test_a_box_does_not_swell_between_passes():
    steps = Steps(lambda plan: (plan.rotate(40), plan.scale_values(0.5), plan.rotate(-40)))
    batch = run([steps], [{"image": np.zeros((20, 24)), "boxes": [[8, 6, 15, 13]]}], COMPILED)
    torch.testing.assert_close(batch["boxes"], torch.tensor([[[8.0, 6, 15, 13]]]))


@pytest.mark.parametrize("side", [8, 13])
def test_a_rotated_and_shrunk_checkerboard_is_flat_grey(backend, side):
    board = (np.indices((40, 40)).sum(0) % 2).astype(np.float32)
    transforms = [Steps(lambda plan: plan.rotate(30)), T.Resize(side)]
    batch = run(transforms, [{"image": board, "heat": board}], backend, fields={"heat": "dense"})
    for key in ("image", "heat"):
        assert (
            batch[key][0, 0, side // 4 : -side // 4, side // 4 : -side // 4] - 0.5
        ).abs().max() < 3 * LEVEL
