"""What sources of boxes share: all objects in flat arrays, found by each image's offsets."""

import os
from array import array
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tvdata.arguments import integer
from tvdata.errors import SampleError, one_of
from tvdata.fetch.decode import MODES, ImageFile
from tvdata.sources._annotation_files import Doubts
from tvdata.sources._base import Source
from tvdata.sources._strings import Strings

MAX_INSTANCES = 100_000
SIZE_RULES = ("raise", "scale", "ignore")


class Objects:
    """Collects images and their objects, in any order, while files are parsed."""

    def __init__(self, max_instances: int) -> None:
        self.max_instances = integer("max_instances", max_instances, 1)
        self.doubts = Doubts()
        self.paths: list[str] = []
        self.sizes = array("q")
        self.counts = array("q")
        self.images = array("q")
        self.labels = array("q")
        self.boxes = array("d")

    def add_image(self, path: str, height: float = 0, width: float = 0) -> int:
        """Add an image and return its number. A side of 0 means that the size was not recorded."""
        self.paths.append(path)
        self.sizes.extend((round(height), round(width)) if min(height, width) >= 1 else (0, 0))
        self.counts.append(0)
        return len(self.paths) - 1

    def add(self, image: int, label: int, box: Sequence[float], where: str) -> bool:
        """Add an object with its xyxy box, and tell whether it was kept."""
        if box[2] < box[0] or box[3] < box[1]:
            raise ValueError("the box has a negative width or height. Correct or remove it.")
        if box[2] == box[0] or box[3] == box[1]:
            self.doubts.add("boxes without area are left out.", where)
            return False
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


class _CheckedImage(ImageFile):
    """An image file that must have the size at which it was annotated."""

    def __init__(self, path: str, mode: str | None, annotated: tuple[int, int]) -> None:
        super().__init__(path, mode)
        self._annotated = annotated

    @property
    def size(self) -> tuple[int, int]:
        return self._checked_size()

    def load(self, reduction: int = 1) -> np.ndarray:
        self._checked_size()
        return super().load(reduction)

    def _checked_size(self) -> tuple[int, int]:
        size, (height, width) = super().size, self._annotated
        if size == self._annotated:
            return size
        if size == (width, height):
            remedy = "If the coordinates are from before its EXIF rotation, remove the orientation tag."
        else:
            remedy = "If it was resized after annotation, pass on_size_mismatch='scale'."
        raise SampleError(
            f"'{self}' is {size[1]} x {size[0]} upright (EXIF applied), but was annotated as {width} x "
            f"{height}. {remedy} If only the recorded size is wrong, pass on_size_mismatch='ignore'."
        )


class Annotated(Source):
    """Samples with `image`, `boxes` and `labels`. A subclass fills an `Objects` and calls `_keep`."""

    def __init__(self, root: str, mode: str | None, on_size_mismatch: str = "raise") -> None:
        self.root = root
        self.mode: str | None = one_of("mode", mode, MODES)
        self._size_rule = one_of("on_size_mismatch", on_size_mismatch, SIZE_RULES)
        self.fields = {"image": "image", "boxes": "boxes", "labels": "per_instance"}
        self._columns: dict[str, np.ndarray] = {}

    def _keep(self, objects: Objects, names: list[str], classes: Iterable[str] | None) -> None:
        """Store what was parsed. Objects stay in the order read, and `_order` groups them by image."""
        self._paths = Strings(objects.paths)
        self._sizes = np.array(objects.sizes, np.int64).reshape(-1, 2)
        self._offsets = np.concatenate([[0], np.cumsum(objects.counts, dtype=np.int64)])
        self._order = np.argsort(np.array(objects.images, np.int64), kind="stable")
        self._boxes = np.array(objects.boxes, np.float64).reshape(-1, 4)
        self._class_ids = np.array(objects.labels, np.int64)
        self.classes = names
        if classes is not None:
            self._adopt(classes)

    def __len__(self) -> int:
        return len(self._paths)

    def _record(self, index: int) -> dict[str, Any]:
        return self._sample(index, self._order[self._offsets[index] : self._offsets[index + 1]])

    def _sample(self, image: int, rows: np.ndarray) -> dict[str, Any]:
        """Return an image with the objects in `rows`."""
        path, (height, width) = os.path.join(self.root, self._paths[image]), self._sizes[image].tolist()
        checked = height and self._size_rule == "raise"
        file = _CheckedImage(path, self.mode, (height, width)) if checked else ImageFile(path, self.mode)
        boxes = self._boxes[rows] * np.tile(self._scale(image, file), 2)
        columns = {key: values[rows] for key, values in self._columns.items()}
        return {"image": file, "boxes": boxes.astype(np.float32), "labels": self._class_ids[rows], **columns}

    def _scale(self, image: int, file: ImageFile) -> np.ndarray:
        """Return the factors from annotated x and y to the file's pixels."""
        if self._size_rule != "scale" or not self._sizes[image, 0]:
            return np.ones(2)
        return np.asarray(np.divide(file.size, self._sizes[image])[::-1])

    def _relabel(self, new_ids: np.ndarray) -> None:
        self._class_ids = new_ids[self._class_ids]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.root!r})"
