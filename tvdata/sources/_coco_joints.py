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


def flip_pairs(names: list[str]) -> list[list[int]]:
    """Pair joints such as `left_eye` and `right_eye`, `LWrist` and `RWrist`, or `paw.l` and `paw.r`."""
    joints = {}
    for joint, name in enumerate(names):
        spaced = re.sub(r"^(left|right)|(?<!up)(left|right)$", r" \g<0> ", name)
        joints[tuple(_SIDES.get(word, word) for word in map(str.lower, _WORDS.findall(spaced)))] = joint
    mirrors = (
        (joint, joints.get(tuple(_MIRRORED.get(w, w) for w in key), -1)) for key, joint in joints.items()
    )
    return [[joint, mirror] for joint, mirror in mirrors if joint < mirror]


class Joints:
    """Collects keypoints. Categories with different skeletons share one list of all joint names."""

    def __init__(self) -> None:
        self.names: dict[str, int] = {}
        self._skeletons: dict[str, list[int]] = {}
        self._objects = 0
        self._rows, self._joints, self._values = array("q"), array("q"), array("d")

    def add_category(self, category: str, names: Any) -> None:
        """Note a category's joint names."""
        if not isinstance(names, list) or len(set(map(str, names))) != len(names):
            raise ValueError(f"keypoints must be a list of distinct joint names, not {brief(names)}.")
        self._skeletons[category] = [self.names.setdefault(str(name), len(self.names)) for name in names]

    def add(self, category: str, points: Any) -> None:
        """Add an object's keypoints, which it may lack."""
        if points:
            values = coordinates("keypoints", points)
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

    def table(self, offset: float | None) -> np.ndarray:
        """Return (objects, K, 3). Without `offset`, whole numbers name pixels and move to their centres."""
        points = np.array(self._values, np.float64).reshape(-1, 3)
        labelled = points[:, 2] > 0
        if offset is None:
            offset = 0.0 if (points[labelled, :2] % 1).any() else 0.5
        points[labelled, :2] += offset
        table = np.zeros((self._objects, len(self.names), 3), np.float32)
        table[np.array(self._rows, np.int64), np.array(self._joints, np.int64)] = points
        return table
