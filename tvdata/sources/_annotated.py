"""What sources of boxes share: all objects in flat arrays, found by each image's offsets."""

from array import array
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tvdata.arguments import integer
from tvdata.errors import SampleError, one_of
from tvdata.io.file_list import FileList
from tvdata.io.files import MODES, ImageFile
from tvdata.io.images import Images
from tvdata.samples.values import Ragged, ranges
from tvdata.sources._columnar import ColumnSource
from tvdata.sources._files import all_located
from tvdata.sources._strings import Strings
from tvdata.sources._warnings import WarningLog

MAX_INSTANCES = 100_000
_SIZE_RULES = ("raise", "scale", "ignore")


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
            self.log.fault("boxes without area are left out.", where)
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

    def review(self, sized: bool) -> None:
        """Warn of boxes that do not look like pixels of their images, whose sizes count if `sized`."""
        boxes, images = np.frombuffer(self.boxes).reshape(-1, 4), np.frombuffer(self.images, np.int64)
        if boxes.max(initial=0) < 1.5 and (boxes % 1).any():
            self.log.fault("all boxes lie within about 0..1, but are read as pixels. Are they fractions?")
        ends = np.frombuffer(self.sizes, np.int64).reshape(-1, 2)[images, ::-1]
        ends = np.where(sized & (ends > 0), ends, np.inf)
        outside = ((boxes[:, :2] >= ends) | (boxes[:, 2:] <= 0)).any(1)
        if len(rows := images[outside]):
            message = "boxes outside their image never reach a batch."
            self.log.fault(message, f"in '{self.paths[rows[0]]}'", len(rows))
        if len(rows := images[(boxes[:, 2:] > 1.05 * ends).any(1)]) > max(10, len(boxes) / 5):
            message = "many boxes reach past their image. Are corners given in place of a width and height?"
            self.log.note(message, f"in '{self.paths[rows[0]]}'", len(rows))


def narrowed(values: Any) -> np.ndarray:
    """Return integers in the smallest type that holds them."""
    numbers = np.asarray(values, np.int64)
    return numbers if (numbers < 0).any() else numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


def _compact(boxes: np.ndarray, scaled: bool) -> tuple[np.ndarray, float]:
    """Return boxes in the fewest bytes that give the same float32 samples, and what a stored 1 is worth."""
    for unit in (1.0, 0.01):  # VOC counts pixels, and COCO hundredths of them.
        steps = np.rint(boxes / unit).clip(0, 2**16 - 1)
        if np.allclose(steps * unit, boxes, rtol=1e-15, atol=0):
            return steps.astype(np.uint16), unit
    return boxes if scaled else boxes.astype(np.float32), 1.0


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


def _image_file(path: str, mode: str | None, annotated: tuple[int, int]) -> ImageFile:
    return _CheckedImage(path, mode, annotated) if annotated[0] else ImageFile(path, mode)


class Annotated(ColumnSource):
    """Samples with `image`, `boxes` and `labels`. A subclass fills an `Objects` and calls `_keep`."""

    def __init__(self, root: str, mode: str | None, on_size_mismatch: str = "raise") -> None:
        self.root = root
        self.mode: str | None = one_of("mode", mode, MODES)
        self._size_rule = one_of("on_size_mismatch", on_size_mismatch, _SIZE_RULES)
        self.fields = {"image": "image", "boxes": "boxes", "labels": "per_instance"}
        self._columns: dict[str, np.ndarray] = {}

    def _keep(
        self, objects: Objects, names: list[str], classes: Iterable[str] | None, *, in_pixels: bool = True
    ) -> np.ndarray:
        """Store what was parsed, grouped by image, and return each row's place in the order read."""
        if in_pixels:
            objects.review(sized=self._size_rule != "ignore")
        order = np.argsort(np.frombuffer(objects.images, np.int64), kind="stable")
        self._paths = Strings(objects.paths)
        self._sizes = narrowed(objects.sizes).reshape(-1, 2)
        self._offsets = narrowed(np.cumsum([0, *objects.counts]))
        boxes = np.frombuffer(objects.boxes).reshape(-1, 4)[order]
        self._boxes, self._unit = _compact(boxes, scaled=not in_pixels or self._size_rule == "scale")
        self._class_ids = narrowed(objects.labels)[order]
        self._columns = {key: values[order] for key, values in self._columns.items()}
        self.classes = names
        if classes is not None:
            self._adopt(classes)
        return order

    def __len__(self) -> int:
        return len(self._paths)

    def _objects(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each sample's image, the row of its first object, and its number of objects."""
        first = self._offsets[indices].astype(np.int64)
        return indices, first, self._offsets[indices + 1].astype(np.int64) - first

    def _list_files(self, indices: np.ndarray) -> dict[str, FileList]:
        images = self._objects(indices)[0]
        paths = all_located(self.root, self._paths.take(images))
        sizes = self._sizes[images].astype(np.int64) * (self._size_rule == "raise")
        return {"image": FileList(paths, _image_file, self.mode, mode=self.mode, annotated=sizes)}

    def _describe(self, indices: np.ndarray, files: dict[str, Images]) -> dict[str, Any]:
        images, first, counts = self._objects(indices)
        rows, scales = ranges(first, counts), self._scales(images, files["image"])
        boxes = self._boxes[rows] * np.tile(self._unit * scales, 2).repeat(counts, axis=0)
        objects = {"boxes": boxes.astype(np.float32), "labels": self._class_ids[rows].astype(np.int64)}
        objects |= {key: values[rows] for key, values in self._columns.items()}
        if "keypoints" in objects:
            objects["keypoints"][..., :2] *= scales.repeat(counts, axis=0)[:, None]
        columns = {key: Ragged(values, counts) for key, values in objects.items()}
        return {**files, **columns, **self._further(images, Ragged(rows, counts), files["image"], scales)}

    def _further(self, images: np.ndarray, rows: Ragged, files: Images, scales: np.ndarray) -> dict[str, Any]:
        """Return a format's own columns, for samples of these images and of the objects in `rows`."""
        return {}

    def _scales(self, images: np.ndarray, files: Images) -> np.ndarray:
        """Return the (B, xy) factors from annotated coordinates to the files' pixels."""
        scales, sizes = np.ones((len(images), 2)), self._sizes[images]
        if self._size_rule == "scale" and sizes.any():
            np.divide(files.original_size, sizes, out=scales, where=sizes > 0)
        return scales[:, ::-1]

    def _relabel(self, new_ids: np.ndarray) -> None:
        self._class_ids = narrowed(new_ids)[self._class_ids]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.root!r})"
