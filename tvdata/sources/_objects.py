"""The objects of an annotated dataset while its files are parsed, and what is odd about them."""

import math
from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tvdata.arguments import integer
from tvdata.sources._annotation_files import coordinate
from tvdata.sources._base import some
from tvdata.sources._warnings import WarningLog

MAX_INSTANCES = 100_000
ANGLES = ("rotation", "angle", "theta")
_REPEATED_SHARE = 0.01
_REVERSED_SHARE = 0.1
_MANY = 10


def has_area(box: Sequence[float]) -> bool:
    """Tell whether an xyxy box has a width and a height, from whichever corner it was drawn."""
    return box[0] != box[2] and box[1] != box[3]


def _angle(value: object) -> float:
    """Return a number, or 0 for anything else: users name their own attributes freely."""
    try:
        return coordinate("an angle", value) if value else 0.0
    except ValueError:
        return 0.0


class Objects:
    """Collects images and their objects, in any order, while files are parsed."""

    def __init__(self, max_instances: int) -> None:
        self.max_instances = integer("max_instances", max_instances, 1)
        self.log = WarningLog()
        self.paths: list[str] = []
        self.sizes = array("q")
        self.counts = array("q")
        self.images = array("q")
        self.labels = array("q")
        self.boxes = array("d")
        self.filtered: Counter[int] = Counter()  # By label, the objects that an option of the source drops.
        self.checksums: list[list[int]] = []  # Of the masks and the keypoints, which tell equal boxes apart.
        self._reversed, self._first_reversed = 0, ""

    def add_image(self, path: str, height: float = 0, width: float = 0) -> int:
        """Add an image and return its number. A side of 0 means that the size was not recorded."""
        self.paths.append(path)
        self.sizes.extend((round(height), round(width)) if min(height, width) >= 1 else (0, 0))
        self.counts.append(0)
        return len(self.paths) - 1

    def upright(
        self, box: Sequence[float], attributes: Mapping[str, Any], own: Mapping[str, Any], where: str
    ) -> Sequence[float]:
        """Return the box around one that CVAT's `rotation` attribute turns about its centre, in degrees.

        Other angles, among the `attributes` or the object's `own` values, have no agreed unit or pivot.
        """
        if not attributes and own.keys().isdisjoint(ANGLES):
            return box
        if any(_angle(own.get(key)) or (key != "rotation" and _angle(attributes.get(key))) for key in ANGLES):
            self.log.fault(
                "a rotation or angle beside a box is not applied, since its meaning is not known. If the box "
                "is to be turned, write the upright box around it. Then remove the angle.",
                where,
            )
        if not (turn := math.radians(_angle(attributes.get("rotation")) % 180)):
            return box
        self.log.note("rotated boxes become the upright boxes around them.", where)
        cos, sin = round(abs(math.cos(turn)), 12), round(math.sin(turn), 12)
        x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
        across, down = abs(box[2] - x), abs(box[3] - y)
        across, down = across * cos + down * sin, across * sin + down * cos
        return x - across, y - down, x + across, y + down

    def add(self, image: int, label: int, box: Sequence[float], where: str) -> bool:
        """Add an object with two opposite corners of its box, and tell whether it was kept."""
        if not has_area(box):
            self.log.fault("boxes without area are left out.", where)
            return False
        if box[2] < box[0] or box[3] < box[1]:
            box = min(box[::2]), min(box[1::2]), max(box[::2]), max(box[1::2])
            self._reversed, self._first_reversed = self._reversed + 1, self._first_reversed or where
        self.counts[image] += 1
        if self.counts[image] > self.max_instances:
            raise ValueError(
                f"image '{self.paths[image]}' has more than {self.max_instances} objects. "
                "Raise max_instances= to allow it."
            )
        self.images.append(image)
        self.labels.append(label)
        self.boxes.extend(box)
        return True

    def review_filtered(self, names: Sequence[str], share: float, cause: str) -> None:
        """Warn if an option dropped most objects, or many that are more than `share` of their class."""
        lost, kept = self.filtered, np.bincount(self.labels, minlength=len(names))
        hit = [label for label, n in lost.items() if n >= _MANY and n > share * (n + kept[label])]
        if lost.total() > len(self.labels):
            hit = list(lost)
        if hit:
            count = sum(lost[label] for label in hit)
            self.log.fault(
                f"{count} of the {count + kept[hit].sum()} objects of {some([names[i] for i in hit])} are "
                f"left out as {cause}"
            )

    @property
    def many_reversed(self) -> bool:
        """Whether so many boxes end before they start that they may be in another format."""
        return self._reversed > max(1, _REVERSED_SHARE * len(self.images))

    def review(self) -> None:
        """Warn of objects that are written twice, and of boxes whose corners were put in order."""
        columns = [*np.frombuffer(self.boxes).reshape(-1, 4).T]
        columns += [np.asarray(each) for each in (*self.checksums, self.labels, self.images)]
        order = np.lexsort(columns)
        again = order[1:][np.all([np.diff(column[order]) == 0 for column in columns], axis=0)]
        if len(again) > _REPEATED_SHARE * len(order):
            message = "objects that are written twice count twice. Remove the duplicates."
            self.log.fault(message, f"in '{self.paths[self.images[again[0]]]}'", len(again))
        if self._reversed:
            many = self.many_reversed
            message = "boxes with a negative width or height are read as drawn from the far corner."
            doubt = " Are they in another format?" if many else ""
            (self.log.fault if many else self.log.note)(message + doubt, self._first_reversed, self._reversed)

    def review_pixels(self, sized: bool, remedy: str = "") -> None:
        """Warn of boxes that do not look like pixels of their images, whose sizes count if `sized`."""
        boxes, images = np.frombuffer(self.boxes).reshape(-1, 4), np.frombuffer(self.images, np.int64)
        if boxes.max(initial=0) < 1.5 and (boxes % 1).any():
            message = "all boxes lie within about 0..1, but are read as pixels. Are they fractions?"
            self.log.fault(message + remedy)
        ends = np.frombuffer(self.sizes, np.int64).reshape(-1, 2)[images, ::-1]
        ends = np.where(sized & (ends > 0), ends, np.inf)
        outside = ((boxes[:, :2] >= ends) | (boxes[:, 2:] <= 0)).any(1)
        if len(rows := images[outside]):
            message = "boxes outside their image never reach a batch. Correct or remove them."
            self.log.fault(message, f"in '{self.paths[rows[0]]}'", len(rows))
        if len(rows := images[(boxes[:, 2:] > 1.05 * ends).any(1)]) > max(10, len(boxes) / 5):
            message = "many boxes reach past their image. Are corners given in place of a width and height?"
            self.log.note(message, f"in '{self.paths[rows[0]]}'", len(rows))
