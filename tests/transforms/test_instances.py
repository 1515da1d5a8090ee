"""CopyPaste, the filters of SanitizeBoundingBoxes, and the members of Plan that they stand on."""

import numpy as np
import pytest
import torch

from tests.helpers import Steps, as_float, noise, run
from tvdata import transforms as T


def scene(seed, count=3):
    """Overlapping discs, each with its box, its centre and a label that no other sample has."""
    rng = np.random.default_rng(seed)
    centres, radii = rng.integers(6, 18, (count, 2)), rng.integers(2, 7, count)
    y, x = np.indices((24, 30))
    distances = np.hypot(x - centres[:, :1, None], y - centres[:, 1:, None])
    return {
        "image": noise(24, 30, seed=seed),
        "mask": np.full((24, 30), seed),
        "masks": distances <= radii[:, None, None],
        "boxes": np.hstack([centres - radii[:, None], centres + radii[:, None] + 1]),
        "keypoints": centres[:, None] + 0.5,
        "labels": 10 * seed + np.arange(count),
        "label": seed,
    }


def test_copy_paste_agrees_with_pasting_by_hand(backend):
    samples = [scene(seed, 0 if seed == 3 else 3) for seed in range(8)]
    batch, dropped, hidden = run([T.CopyPaste(1, p_object=0.9, num_classes=8)], samples, backend), 0, 0
    for row, own in enumerate(samples):
        labels = batch["labels"][row][batch["instance_valid"][row]].tolist()
        pasted = [divmod(label, 10) for label in labels if label // 10 != row]
        partner = samples[pasted[0][0]] if pasted else own
        cover = partner["masks"][[number for _, number in pasted]].any(0)
        left = own["masks"] & ~cover
        kept = left.any((1, 2))
        assert labels[: len(labels) - len(pasted)] == own["labels"][kept].tolist()
        masks = np.concatenate([left[kept], partner["masks"][[number for _, number in pasted]]])
        assert np.array_equal(batch["masks"][row, : len(labels)], masks)
        image = np.where(cover[..., None], partner["image"], own["image"])
        torch.testing.assert_close(batch["image"][row], as_float(image))
        assert np.array_equal(batch["mask"][row], np.where(cover, partner["mask"], own["mask"]))
        assert batch["label"][row, row].item() == pytest.approx(1 - cover.mean())
        for number, mask in enumerate(masks):
            y, x = mask.nonzero()
            assert batch["boxes"][row, number].tolist() == [x.min(), y.min(), x.max() + 1, y.max() + 1]
            across, down, visible = batch["keypoints"][row, number, 0].int().tolist()
            assert visible == mask[down, across]
            hidden += not visible
        dropped += (~kept).sum()
    assert dropped and hidden
    assert (batch["label"].diagonal() == 1).sum() == 1  # Only the partner without objects gives none.


PASTE, CUT = T.CopyPaste(1, num_classes=6), T.CutMix(num_classes=6)


@pytest.mark.parametrize(
    "steps",
    [
        [PASTE, T.RandomHorizontalFlip(), PASTE],
        [T.RandomChoice([PASTE, CUT, T.Mosaic(num_classes=6)])],
        [T.RandomOrder([PASTE, CUT, T.RandomVerticalFlip()])],
        [T.Resize((48, 60), "nearest"), T.Mosaic(96, num_classes=6), PASTE, T.CenterCrop(64)],
        [T.Grayscale(), PASTE, T.RandomCrop(12, around="mask")],
    ],
    ids=["twice", "choice", "order", "mosaic", "crop"],
)
def test_pasted_pixels_and_masks_stay_together(steps):
    samples = [scene(seed) for seed in range(6)]
    for sample in samples:
        sample["mask"] = sample["masks"].any(0).astype(np.uint8)
        sample["image"] = np.dstack([255 * sample["mask"]] * 3)
    batch = run(steps, samples)
    marked = batch["masks"].any(1)
    assert marked.sum() > 400
    assert torch.equal(batch["image"][:, 0] > 0.5, marked) and torch.equal(batch["mask"] == 1, marked)


def test_copy_paste_draws_as_often_as_it_is_told():
    samples = [scene(seed, 8) for seed in range(200)]

    def received(*transforms):
        batch = run(transforms, [each | {"label": None} for each in samples])
        return ((batch["labels"] // 10 != torch.arange(200)[:, None]) & batch["instance_valid"]).sum(1)

    assert (received(T.CopyPaste(1, p_object=0)) == 1).all()
    assert (received(T.CopyPaste(1, p_object=1)) == 8).all()
    counts = received(T.CopyPaste())
    assert 80 < (counts > 0).sum() < 120 and 4 < counts[counts > 0].float().mean() < 5


def test_copy_paste_leaves_a_lone_sample_and_a_batch_without_objects():
    for samples in ([scene(0)], [scene(0, 0), scene(1, 0)]):
        batch, plain = run([T.CopyPaste(1, num_classes=2)], samples), run([], samples)
        assert all(torch.equal(batch[key], plain[key]) for key in ("image", "masks", "boxes"))


def test_copy_paste_pastes_into_every_frame_and_needs_no_boxes():
    samples = [
        {
            "video": np.stack([each["image"], 255 - each["image"]]),
            "image": each["image"],
            "masks": each["masks"],
        }
        for each in map(scene, range(3))
    ]
    batch = run([T.CopyPaste(1), T.RandomHorizontalFlip()], samples, fields={"video": "clip"})
    assert batch["instance_valid"].sum() > 9
    torch.testing.assert_close(batch["video"], torch.stack([batch["image"], 1 - batch["image"]], 2))


def test_what_needs_masks_or_one_size_says_so():
    boxed = [{"image": noise(8, 8), "boxes": [[1, 1, 5, 5]]}] * 2
    for transform in (T.CopyPaste(), T.SanitizeBoundingBoxes(fit="masks")):
        with pytest.raises(ValueError, match=r"needs instance masks. Give the source masks=True"):
            run([transform], boxed)
    with pytest.raises(ValueError, match="CopyPaste needs images of one size"):
        run([T.CopyPaste(), T.Resize((8, 8))], [{"image": noise(8, 8)}, {"image": noise(9, 8)}])
    with pytest.raises(TypeError, match="Subclass Mixing"):
        run([Steps(lambda plan: plan.paste([1, 0], [True, True]))], boxed)
    with pytest.raises(ValueError, match=r"set_boxes\(\) values of shape \(4,\)"):
        run([Steps(lambda plan: plan.set_boxes([0, 0, 1, 1]))], boxed)


def visibility(steps, samples):
    seen = []
    run([*steps, Steps(lambda plan: seen.append(plan.visibility))], samples)
    return seen[0].tolist()


@pytest.mark.parametrize(
    ("add", "expected"),
    [
        (lambda plan: plan.resize(7, 90), 1),
        (lambda plan: plan.crop(0, 15, 40, 25), 0.75),
        (lambda plan: (plan.crop(0, 15, 40, 25), plan.resize(80, 80), plan.crop(0, 0, 40, 80)), 0.375),
        (lambda plan: (plan.crop(0, 20, 40, 20), plan.pad(9, 9, 9, 9), plan.rotate(30)), 0.5),
        (lambda plan: (plan.rotate(45), plan.crop(0, 0, 20, 20)), 0.25),
        (lambda plan: plan.occlude(15, 15, 10, 10), 0.25 * 3),
    ],
)
def test_visibility_is_the_share_of_the_box_that_is_left(add, expected):
    samples = [{"image": noise(40, 40), "boxes": [[10, 10, 30, 30]]}]
    assert visibility([Steps(add)], samples) == pytest.approx([expected])
    for least, count in ((expected, 1), (min(expected + 0.01, 1), expected == 1)):
        batch = run([Steps(add), T.SanitizeBoundingBoxes(min_visibility=least)], samples)
        assert batch["instance_valid"].sum() == count


def test_visibility_follows_mosaic_and_ignores_an_overhanging_annotation():
    samples = [{"image": noise(20, 20), "boxes": [[0, 0, 20, 25]]}] * 8
    boxes = run([T.Mosaic()], samples)["boxes"].view(-1, 4)
    assert visibility([T.Mosaic()], samples) == pytest.approx((boxes[:, 2:] - boxes[:, :2]).prod(1) / 400)


def test_visibility_under_a_paste_is_that_of_the_mask():
    samples = [scene(seed) | {"label": None} for seed in range(6)]
    batch, areas = run([T.CopyPaste(1)], samples), np.stack([each["masks"].sum((1, 2)) for each in samples])
    valid = batch["instance_valid"]
    expected = batch["masks"][valid].sum((1, 2)).numpy() / areas[divmod(batch["labels"][valid].numpy(), 10)]
    assert expected.min() < 0.5 and visibility([T.CopyPaste(1)], samples) == pytest.approx(expected)


def test_thin_boxes_go():
    boxes = [[0, 0, 30, 3], [0, 0, 31, 3], [0, 0, 3, 31], [0, 0, 5, 5]]
    samples = [{"image": noise(40, 40), "boxes": boxes, "labels": [0, 1, 2, 3]}]
    assert run([T.SanitizeBoundingBoxes(max_aspect_ratio=10)], samples)["labels"].tolist() == [[0, 3]]


def test_fitting_applies_to_the_active_samples_and_works_without_boxes():
    sample = scene(0) | {"boxes": [[0, 0, 30, 24]] * 3}
    sample["masks"][1] = False
    fit = T.SanitizeBoundingBoxes(fit="masks")
    batch = run([T.RandomApply([fit])], [sample] * 8)
    fitted = batch["instance_valid"].sum(1) == 2
    assert fitted.any() and not fitted.all()
    assert (batch["boxes"][fitted, :2] == torch.tensor(scene(0)["boxes"][[0, 2]])).all()
    assert (batch["boxes"][~fitted] == torch.tensor([0, 0, 30, 24])).all()
    del sample["boxes"]
    assert run([fit], [sample])["labels"].tolist() == [[0, 2]]
