"""Transforms that look at the boxes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tvdata import arguments
from tvdata.errors import one_of
from tvdata.plan import matrices
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.plan.transform import Transform


def _area(boxes: np.ndarray) -> np.ndarray:
    return np.asarray(np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(-1))


def _holds_centre(windows: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    centre = (boxes[..., :2] + boxes[..., 2:]) / 2
    return np.asarray(((windows[..., :2] < centre) & (centre < windows[..., 2:])).all(-1))


class RandomIoUCrop(Transform):
    """Crops a window that overlaps at least one box well, as SSD does.

    Objects whose centre lies outside the window are dropped. A sample without boxes is not cropped.

    Args:
        min_scale: The smallest height and width of the window, as a fraction of the image's.
        max_scale: The largest height and width of the window, as a fraction of the image's.
        min_aspect_ratio: The smallest ratio of the window's width to its height.
        max_aspect_ratio: The largest ratio of the window's width to its height.
        sampler_options: Each sample draws one of these thresholds, and the window's intersection over union
            with some box must reach it. A threshold of 1 or more means no crop.
        trials: The number of windows to try before another threshold is drawn.
        p: The probability that a sample is transformed.
    """

    _ROUNDS = 32

    def __init__(
        self,
        min_scale: float = 0.3,
        max_scale: float = 1.0,
        min_aspect_ratio: float = 0.5,
        max_aspect_ratio: float = 2.0,
        sampler_options: Sequence[float] | None = None,
        trials: int = 40,
        *,
        p: float = 1.0,
    ) -> None:
        super().__init__(p)
        self.min_scale = arguments.number("min_scale", min_scale, 0, 1)
        self.max_scale = arguments.number("max_scale", max_scale, self.min_scale, 1)
        self.min_aspect_ratio = arguments.positive("min_aspect_ratio", min_aspect_ratio)
        self.max_aspect_ratio = arguments.number("max_aspect_ratio", max_aspect_ratio, self.min_aspect_ratio)
        options = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1) if sampler_options is None else sampler_options
        self.sampler_options = arguments.numbers("sampler_options", options, 0)
        self.trials = arguments.integer("trials", trials, 1)

    def plan(self, plan: Plan, rng: Rng) -> None:
        boxes, owner, whole = plan.boxes, plan.owners, matrices.canvas(plan.size)
        windows = whole.copy()
        undecided = plan.active & np.isin(np.arange(len(plan)), owner)
        for _ in range(self._ROUNDS):
            if not undecided.any():
                break
            least = np.take(self.sampler_options, rng.integers(0, len(self.sampler_options)))
            undecided &= least < 1
            tries, good = self._candidates(rng, whole[:, None, 2:])
            own, tried = boxes[undecided[owner], None], owner[undecided[owner]]
            shared = np.maximum(own, tries[tried])
            shared[..., 2:] = np.minimum(own, tries[tried])[..., 2:]
            overlap = _area(shared) / (_area(own) + _area(tries[tried]) - _area(shared))
            matched = np.zeros_like(good)
            np.logical_or.at(
                matched, tried, _holds_centre(tries[tried], own) & (overlap >= least[tried, None])
            )
            found = (good & matched).any(1)
            windows[found] = tries[found, (good & matched).argmax(1)[found]]
            undecided &= ~found
        plan.keep_instances(_holds_centre(windows[owner], boxes))
        left, top, right, bottom = windows.T
        plan.crop(top, left, bottom - top, right - left)

    def _candidates(self, rng: Rng, extent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (B, trials) xyxy windows, and which of them have an allowed shape."""
        sides = (extent * rng.uniform(self.min_scale, self.max_scale, (self.trials, 2))).astype(np.int64)
        corner = rng.integers(0, extent - sides, (self.trials, 2))
        ratio = sides[..., 0] / np.maximum(sides[..., 1], 1)
        good = (sides > 0).all(2) & (self.min_aspect_ratio <= ratio) & (ratio <= self.max_aspect_ratio)
        return np.concatenate([corner, corner + sides], axis=2), good


class SanitizeBoundingBoxes(Transform):
    """Drops the objects whose box is too small, too thin or mostly out of view.

        T.SanitizeBoundingBoxes(min_size=2, min_visibility=0.1)

    An object is dropped from all of its fields together. Boxes that leave the image entirely are always
    dropped, even without this transform. An oriented box is measured along its own sides.

    Args:
        min_size: The smallest width and height to keep, in pixels.
        min_area: The smallest area to keep, in pixels.
        labels_getter: Accepted for compatibility with torchvision. All fields of kind `per_instance` follow
            the boxes.
        min_visibility: The fraction of a box that must still be in view after crops, warps and mixing. For
            `CopyPaste`, the visible fraction of the object's mask counts instead.
        max_aspect_ratio: The largest ratio of a box's longer side to its shorter one.
        fit: With `"masks"`, each box is first fitted to its instance mask, and objects with an empty mask are
            dropped. By default, a box is what remains of the original box, which can be larger than the
            object.
    """

    def __init__(
        self,
        min_size: float = 1.0,
        min_area: float = 1.0,
        labels_getter: Any = "default",
        *,
        min_visibility: float = 0.0,
        max_aspect_ratio: float | None = None,
        fit: str | None = None,
    ) -> None:
        arguments.no_labels_getter(labels_getter, "per_instance")
        self.min_size = arguments.number("min_size", min_size, 0)
        self.min_area = arguments.number("min_area", min_area, 0)
        self.min_visibility = arguments.number("min_visibility", min_visibility, 0, 1)
        self.max_aspect_ratio = (
            None if max_aspect_ratio is None else arguments.number("max_aspect_ratio", max_aspect_ratio, 1)
        )
        self.fit = None if fit is None else one_of("fit", fit, ["masks"])

    def plan(self, plan: Plan, rng: Rng) -> None:
        sides = (self._fitted_sides(plan) if self.fit else plan.box_sides) + 1e-9
        keep = (sides >= self.min_size).all(1) & (sides.prod(1) >= self.min_area)
        if self.min_visibility:
            keep &= plan.visibility >= self.min_visibility - 1e-9
        if self.max_aspect_ratio:
            keep &= sides.max(1) <= self.max_aspect_ratio * sides.min(1)
        plan.keep_instances(keep)

    @staticmethod
    def _fitted_sides(plan: Plan) -> np.ndarray:
        boxes, active = plan.mask_boxes, plan.active[plan.owners]
        filled = _area(boxes) > 0
        plan.keep_instances(filled)
        boxes = boxes[filled | ~active]
        if not plan.has_boxes:
            return np.asarray(boxes[:, 2:] - boxes[:, :2])
        plan.set_boxes(boxes)
        return plan.box_sides
