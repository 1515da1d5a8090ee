"""Reading a step's arguments in tvdata's units, so that none is passed over."""

import inspect
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tvdata import arguments
from tvdata.transforms._torchvision import Normalization

# OpenCV's constants.
_NEAREST, _LINEAR, _CUBIC, _AREA, _LINEAR_EXACT, _NEAREST_EXACT = 0, 1, 2, 3, 5, 6
_INTERPOLATIONS = {
    **dict.fromkeys((_NEAREST, _NEAREST_EXACT), "nearest"),
    **dict.fromkeys((_LINEAR, _LINEAR_EXACT, _AREA), "bilinear"),  # OpenCV's warps take area for linear.
    _CUBIC: "bicubic",
}
_BORDERS = {0: "constant", 1: "edge", 2: "symmetric", 4: "reflect"}


@dataclass
class Context:
    """What is known of a pipeline, at the step that is being converted.

    Attributes:
        white: The value that stands for white in the image there.
        targets: Which of `"bboxes"` and `"keypoints"` the pipeline has parameters for.
        fill_mask: The ids with which the steps so far fill masks.
        erases_masks: Whether one of them writes holes into masks.
        notes: How those steps differ from Albumentations' own.
    """

    white: float
    targets: dict[str, Any]
    normalize: Normalization | None = None
    fill_mask: set[int] = field(default_factory=set)
    erases_masks: bool = False
    notes: list[str] = field(default_factory=list)


class Arguments:
    """The arguments of one step, as attributes. It remembers which of them were read."""

    def __init__(self, step: Any, label: str, context: Context) -> None:
        self._step, self._label, self.context = step, label, context
        parameters = inspect.signature(type(step).__init__).parameters
        self._unread = set(parameters) - {"self", "p", "args", "kwargs"}

    def __getattr__(self, name: str) -> Any:
        self._unread.discard(name)
        if not hasattr(self._step, name):
            raise ValueError(f"it has no {name}, which it has in Albumentations 2.0.8. Install that version.")
        return getattr(self._step, name)

    def settled(self, *names: str) -> None:
        """Mark arguments that have no effect here, or whose values were read under other names."""
        self._unread -= set(names)

    def finish(self) -> None:
        for name in sorted(self._unread):
            raise ValueError(f"tvdata does not know its argument {name}. Install Albumentations 2.0.8.")

    def note(self, difference: str) -> None:
        self.context.notes.append(f"{self._label}: {difference}")

    def require(self, name: str, *allowed: Any) -> Any:
        """Return an argument of which only some values convert."""
        value = getattr(self, name)
        if not any(value is each or (np.isscalar(value) and value == each) for each in allowed):
            shown = f"{name}={value!r}" if np.isscalar(value) or isinstance(value, tuple) else f"its {name}"
            raise ValueError(f"{shown} has no equivalent. Use {name}={' or '.join(map(repr, allowed))}.")
        return value

    def sampling(self) -> str:
        """Return the interpolation of a warp."""
        if self.mask_interpolation not in (_NEAREST, _NEAREST_EXACT):
            raise ValueError(
                f"mask_interpolation={self.mask_interpolation} would blend class ids. Use cv2.INTER_NEAREST, "
                "and declare a mask of soft values in fields, as "
                "{'kind': 'dense', 'interpolation': 'bilinear'}."
            )
        if self.interpolation not in _INTERPOLATIONS:
            raise ValueError(
                f"interpolation={self.interpolation} has no equivalent. Use cv2.INTER_CUBIC or "
                "cv2.INTER_LINEAR."
            )
        return _INTERPOLATIONS[self.interpolation]

    def resizing(self, has_area: bool = True) -> dict[str, Any]:
        """Return the interpolation and antialiasing of a resize, which may lack `area_for_downscale`."""
        area = self.interpolation == _AREA
        area |= has_area and self.require("area_for_downscale", None, "image") is not None
        interpolation = self.sampling()
        if area:
            self.note(f"area averaging becomes {interpolation} interpolation with antialiasing.")
        elif self.interpolation == _NEAREST:
            self.note("INTER_NEAREST becomes INTER_NEAREST_EXACT, which lies up to half a pixel further on.")
        return {"interpolation": interpolation, "antialias": area}

    def border(self) -> dict[str, Any]:
        """Return the fill and padding mode of a pad or a warp."""
        if (mode := _BORDERS.get(self.border_mode)) is None:
            raise ValueError(
                f"border_mode={self.border_mode} has no equivalent. Use cv2.BORDER_CONSTANT, "
                "cv2.BORDER_REPLICATE, cv2.BORDER_REFLECT or cv2.BORDER_REFLECT_101."
            )
        if mode != "constant":
            self.settled("fill", "fill_mask")
            if mode != "edge" and self.context.targets:
                self.note("boxes and keypoints are not copied into the reflected border.")
            return {"fill": 0, "padding_mode": mode}
        self.context.fill_mask.add(self.class_id())
        return {"fill": self.colour(), "padding_mode": mode}

    def class_id(self) -> int:
        """Return the step's fill for masks."""
        ids = set(arguments.numbers("fill_mask", self.fill_mask))
        if len(ids) > 1 or not min(ids).is_integer():
            raise ValueError(f"fill_mask={self.fill_mask!r} is not one class id. Give a whole number.")
        return int(min(ids))

    def colour(self) -> list[float]:
        """Return the step's fill in 0..1, as it is before normalisation."""
        if isinstance(self.fill, str):
            raise ValueError(f"fill={self.fill!r} has no equivalent. Give a colour.")
        colour, normalize = np.array(arguments.numbers("fill", self.fill)), self.context.normalize
        colour = colour * normalize["std"] + normalize["mean"] if normalize else colour / self.context.white
        if colour.min() < -1e-6 or colour.max() > 1 + 1e-6:
            raise ValueError(
                f"fill={self.fill!r} lies outside black to white. For images that are not 8-bit, give "
                "from_albumentations their max_value."
            )
        return [float(value) for value in colour.clip(0, 1)]
