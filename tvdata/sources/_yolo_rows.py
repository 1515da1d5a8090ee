"""The rows of YOLO label files: boxes, polygons, oriented boxes and poses."""

import zlib
from array import array

import numpy as np

from tvdata.sources._annotation_files import brief, coordinate
from tvdata.sources._coco_masks import Shapes
from tvdata.sources._objects import Objects

_OVERHANG = 0.5


class LabelRows:
    """Parses rows, and collects what they hold besides a class and a box.

    Args:
        kpt_shape: The number of joints in a pose dataset's rows, and the numbers per joint.
        shapes: Takes the polygons, if they are wanted.
    """

    def __init__(
        self,
        objects: Objects,
        normalized: bool,
        kpt_shape: tuple[int, int],
        shapes: Shapes | None,
        *,
        keypoints: bool,
        oriented: bool,
    ) -> None:
        self._objects, self._normalized, self._kpt_shape = objects, normalized, kpt_shape
        self._shapes, self._keypoints, self._oriented = shapes, keypoints, oriented
        self._points = array("f")  # Each object's joints, or the corners of its oriented box.

    def parse(self, line: str) -> tuple[float, list[float], list[str]]:
        """Return a row's class id, the numbers of its box or polygon, and the words of its keypoints."""
        words = line.partition("#")[0].replace(";", " ").split()
        if len(words) == 1 or (words[:1] and words[0].endswith(",")):
            words = " ".join(words).replace(",", " ").split()
        extra, joints = self._kpt_shape[0] * self._kpt_shape[1], []
        if extra and len(words) == 5 + extra:
            words, joints = words[:5], words[5:]
        if self._oriented and len(words) not in (5, 9):
            raise ValueError(
                f"{brief(line)} has {len(words)} values. With oriented=True, a row is a class and four "
                "corners, 'class x1 y1 x2 y2 x3 y3 x4 y4', without an angle or a confidence."
            )
        if len(words) < 5 or len(words) % 2 == 0 or (extra and len(words) > 5):
            raise ValueError(
                f"{brief(line)} has {len(words)} values. A row is 'class x y width height' without a "
                "confidence, or a class and a polygon. Rows with keypoints must match the YAML's kpt_shape."
            )
        label, values = coordinate("the class id", words[0]), _numbers(words[1:])
        self._check_range(values, "; for rows with keypoints, set kpt_shape in the YAML")
        return label, values, joints

    def add(self, image: int, label: int, values: list[float], joints: list[str], where: str) -> None:
        """Add the object of a row that was parsed."""
        if is_box := len(values) == 4:
            x, y, width, height = values
            box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        else:
            box = [min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])]
        if self._normalized:
            box = [min(max(value, 0.0), 1.0) for value in box]
        if not self._objects.add(image, label, box, where):
            return
        if self._shapes is not None and not self._shapes.add([] if is_box else [array("d", values)], (0, 0)):
            self._objects.log.fault("rows with a box in place of a polygon get empty masks.", where)
        if self._oriented:
            if is_box:
                self._objects.log.note("rows with a box in place of four corners are read as upright.", where)
            self._points.extend([box[i] for i in (0, 1, 2, 1, 2, 3, 0, 3)] if is_box else values)
        if self._keypoints:
            self._points.extend(self._joints(joints, where))

    def _joints(self, words: list[str], where: str) -> list[float]:
        """Return x, y and visibility of each joint. One that is not labelled is 0, 0, 0."""
        count, step = self._kpt_shape
        if not words:
            self._objects.log.note("rows without keypoints get invisible ones.", where)
            return [0.0] * (3 * count)
        values, found = _numbers(words), list[float]()
        for x, y, *flag in zip(*[iter(values)] * step, strict=True):
            # Without a visibility, tools write an unlabelled joint as 0 0 or as -1 -1.
            seen = flag[0] if flag else float(min(x, y) >= 0 and max(x, y) > 0)
            found += (x, y, seen) if seen > 0 else (0.0, 0.0, 0.0)
        self._check_range(found[::3] + found[1::3], "; check the YAML's kpt_shape too")
        return found

    def _check_range(self, values: list[float], remedy: str) -> None:
        if self._normalized and (max(values) > 1 + _OVERHANG or min(values) < -_OVERHANG):
            raise ValueError(
                f"{max(values, key=lambda value: abs(value - 0.5)):g} is far outside 0..1. For labels in "
                f"pixels, pass normalized=False{remedy}."
            )

    def finish(self) -> dict[str, np.ndarray]:
        """Return the keypoints as (n, K, 3) or the oriented boxes as (n, 4, 2), by key."""
        if self._shapes is not None:
            self._objects.checksums.append(self._shapes.checksums())
        if not (self._keypoints or self._oriented):
            return {}
        shape = (4, 2) if self._oriented else (self._kpt_shape[0], 3)
        points = np.array(self._points, np.float32).reshape(-1, *shape)
        self._objects.checksums.append([zlib.crc32(each.data) for each in points])
        return {"oriented_boxes" if self._oriented else "keypoints": points}


def _numbers(words: list[str]) -> list[float]:
    return [coordinate("a coordinate", word.replace(",", ".")) for word in words]
