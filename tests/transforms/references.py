"""Pictures, references and statistics that the tests of the catalogue share."""

import numpy as np
import torch

from tests.helpers import noise, run


def picture(height=18, width=22, seed=0):
    """An HWC uint8 image with ramps and grain, that reaches neither black nor white."""
    y, x = np.mgrid[:height, :width]
    ramps = np.stack([x / width, y / height, (x / width - y / height) ** 2], axis=2)
    return (20 + 150 * ramps + noise(height, width, seed=seed) // 4).astype(np.uint8)


def on_bytes(function):
    """`function` on an image that is rounded to 8 bits first."""
    return lambda image, *args: function(image.mul(255).round().byte(), *args).float().mul(1 / 255)


def draws(transforms, image, count, backend="auto", **options):
    """What `count` samples of the same image become."""
    return run(transforms, [{"image": image}] * count, backend, **options)["image"]


def nearest(images, candidates):
    """The number of the candidate that each image is closest to. Equal candidates count as the first."""
    distances = torch.cdist(images.flatten(1).double(), candidates.flatten(1).double())
    return (distances <= distances.amin(1, keepdim=True) + 1e-3).byte().argmax(1)


def assert_frequencies(found, chances):
    """Assert that outcome i occurs as often as `chances[i]` says, each within 4.5 deviations."""
    expected = len(found) * np.asarray(chances) / np.asarray(chances).sum()
    counts = np.bincount(np.asarray(found), minlength=len(expected))
    assert (np.abs(counts - expected) <= 4.5 * np.sqrt(expected) + 2 * (expected > 0)).all(), (
        counts,
        expected,
    )


def assert_alike(first, second):
    """Assert that two sets of numbers pass the Kolmogorov-Smirnov test at a level of 0.001."""
    first, second = np.sort(np.ravel(first)), np.sort(np.ravel(second))
    both = np.concatenate([first, second])
    below = [np.searchsorted(each, both, "right") / len(each) for each in (first, second)]
    assert np.abs(below[0] - below[1]).max() < 1.95 * np.sqrt(1 / len(first) + 1 / len(second))


def scene(number, height=32, width=40):
    """A sample with two rectangles, whose every field shows them. Red holds the id of each, over 255."""
    left, top, ids = 5 + number % 4, 6 + number % 3, np.array([20, 30]) + 20 * number
    boxes = np.array([[left, top, left + 12, top + 10], [left + 16, top + 9, left + 27, top + 19]])
    masks = np.zeros((2, height, width), bool)
    for mask, (x0, y0, x1, y1) in zip(masks, boxes, strict=True):
        mask[y0:y1, x0:x1] = True
    mask = (masks * ids[:, None, None]).sum(0).astype(np.uint8)
    return {
        "image": np.stack([mask, 0 * mask + 10 * number, 0 * mask + 255], axis=2),
        "mask": mask,
        "masks": masks,
        "boxes": boxes.astype(np.float32),
        "keypoints": ((boxes[:, :2] + boxes[:, 2:]) // 2 + 0.5)[:, None].astype(np.float32),
        "labels": ids,
        "label": number,
    }


def assert_in_step(batch, slack, *, tight=True):
    """Assert that the instance fields of scenes show what their mask does. Boxes may be `slack` off."""
    checked = 0
    for row, mask in enumerate(batch["mask"]):
        keys = ("labels", "masks", "boxes", "keypoints")
        labels, masks, boxes, points = (batch[key][row, batch["instance_valid"][row]] for key in keys)
        assert set(mask.unique().tolist()) - {0, 255} <= set(labels.tolist())
        for label, own, box, ((x, y, visible),) in zip(labels, masks, boxes, points, strict=True):
            assert torch.equal(masks[labels == label].any(0), mask == label)
            if visible:
                near = int(slack > 0)
                assert own[
                    max(int(y) - near, 0) : int(y) + near + 1, max(int(x) - near, 0) : int(x) + near + 1
                ].any()
            if own.sum() > 8 * slack:
                ys, xs = own.nonzero().T
                margins = (
                    torch.stack([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]) - box
                ) * torch.tensor([1, 1, -1, -1])
                assert margins.min() >= -slack - 1e-4
                assert not tight or margins.max() <= slack + 1e-4
                checked += 1
    assert checked >= len(batch["mask"])
