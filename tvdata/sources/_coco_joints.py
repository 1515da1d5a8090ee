"""COCO's keypoints, and the joints that trade places in a mirror."""

import re
from array import array
from typing import Any

import numpy as np

from tvdata.sources._annotation_files import brief
from tvdata.sources._coco_json import coordinates

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_]")
_SIDES = {"left": "l", "right": "r"}
_MIRRORED = {"l": "r", "r": "l"}


def _words(name: str) -> tuple[str, ...]:
    spaced = re.sub(r"^(left|right)|(?<!up)(left|right)$", r" \g<0> ", name)
    return tuple(_SIDES.get(word, word) for word in map(str.lower, _WORDS.findall(spaced)))


def _mirrors(names: list[str]) -> list[int]:
    """Return each joint's counterpart: itself if it has no side, or -1 if the other side is missing."""
    keys = list(map(_words, names))
    joints = {key: joint for joint, key in enumerate(keys)}
    mirrored = (tuple(_MIRRORED.get(word, word) for word in key) for key in keys)
    return [
        joint if other == key else joints.get(other, -1) if joints[key] == joint else -1
        for joint, (key, other) in enumerate(zip(keys, mirrored, strict=True))
    ]


def flip_pairs(names: list[str]) -> list[list[int]]:
    """Pair joints such as `left_eye` and `right_eye`, `LWrist` and `RWrist`, or `paw.l` and `paw.r`."""
    return [[joint, mirror] for joint, mirror in enumerate(_mirrors(names)) if joint < mirror]


def unpaired(names: list[str]) -> list[str]:
    """Return the joints that have a side, but no counterpart."""
    return [name for name, mirror in zip(names, _mirrors(names), strict=True) if mirror < 0]


def _without_gaps(points: Any) -> Any:
    """Return keypoints with 0, 0, 0 for each that has a null or NaN, as some tools mark unlabelled ones."""
    if not isinstance(points, list) or all(value is not None and value == value for value in points):
        return points
    gaps = {place // 3 for place, value in enumerate(points) if value is None or value != value}
    return [0 if place // 3 in gaps else value for place, value in enumerate(points)]


class Joints:
    """Collects keypoints. Categories with different skeletons share one list of all joint names."""

    def __init__(self, offset: float | None, least: int) -> None:
        self._offset, self._least = offset, least
        self.names: dict[str, int] = {}
        self._skeletons: dict[str, list[int]] = {}
        self._objects = 0
        self._rows, self._joints, self._values = array("q"), array("q"), array("d")

    def add_category(self, category: str, names: Any) -> None:
        """Note a category's joint names."""
        if not isinstance(names, list) or len(set(map(str, names))) != len(names):
            raise ValueError(f"keypoints must be a list of distinct joint names, not {brief(names)}.")
        self._skeletons[category] = [self.names.setdefault(str(name), len(self.names)) for name in names]

    def too_few(self, points: Any) -> bool:
        """Tell whether an object has fewer labelled joints than are asked for."""
        if not self._least:
            return False
        flags = coordinates("keypoints", _without_gaps(points or []))[2::3]
        return sum(seen > 0 for seen in flags) < self._least

    def add(self, category: str, points: Any) -> None:
        """Add an object's keypoints, which it may lack."""
        if points:
            values = coordinates("keypoints", _without_gaps(points))
            if not self._skeletons[category]:
                self.add_category(category, list(range(len(values) // 3)))
            skeleton = self._skeletons[category]
            if len(values) != 3 * len(skeleton):
                raise ValueError(
                    f"keypoints has {len(values)} numbers, but its category's {len(skeleton)} joints need "
                    "x, y and visibility each."
                )
            self._rows.extend([self._objects] * len(skeleton))
            self._joints.extend(skeleton)
            self._values.extend(values)
        self._objects += 1

    def box_around(self, points: Any) -> list[float] | None:
        """Return the xyxy box of the pixels in which the labelled keypoints lie, if there are any."""
        values = coordinates("keypoints", _without_gaps(points or []))
        labelled = [(x, y) for x, y, seen in zip(*[iter(values)] * 3, strict=False) if seen > 0]
        pixels = np.floor(np.array(labelled) + (self._offset or 0))
        return [*pixels.min(axis=0), *pixels.max(axis=0) + 1] if labelled else None

    def table(self) -> np.ndarray:
        """Return (objects, K, 3). Without an offset, whole numbers name pixels and move to their centres."""
        points, offset = np.array(self._values, np.float64).reshape(-1, 3), self._offset
        labelled = points[:, 2] > 0
        if offset is None:
            offset = 0.0 if (points[labelled, :2] % 1).any() else 0.5
        points[labelled, :2] += offset
        table = np.zeros((self._objects, len(self.names), 3), np.float32)
        table[np.array(self._rows, np.int64), np.array(self._joints, np.int64)] = points
        return table
