"""The base of sources with boxes. It keeps all objects in flat arrays, with an offset per image."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from tvdata.errors import SampleError, one_of
from tvdata.io import storage
from tvdata.io.bands import parse_bands
from tvdata.io.file_list import FileList
from tvdata.io.files import MODES, ImageFile
from tvdata.io.images import Images, map_rows
from tvdata.io.runs import ranges
from tvdata.plan import oriented
from tvdata.samples.values import Ragged
from tvdata.sources._base import only_names, require_known
from tvdata.sources._coco_masks import InstanceMasks, Shapes
from tvdata.sources._columnar import ColumnSource
from tvdata.sources._files import all_located, located
from tvdata.sources._objects import Objects
from tvdata.sources._strings import Strings
from tvdata.sources._warnings import WarningLog

_PROBED = 100
_SIZE_RULES = ("raise", "scale", "ignore")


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

    def __init__(self, path: str, mode: str | None, annotated: tuple[int, int], bands: Any = None) -> None:
        super().__init__(path, mode, bands)
        self._annotated = annotated

    @property
    def size(self) -> tuple[int, int]:
        return self._checked_size()

    def load(self, reduction: int = 1) -> np.ndarray:
        self._checked_size()
        return super().load(reduction)

    def _checked_size(self) -> tuple[int, int]:
        if (size := super().size) != self._annotated:
            raise _mismatch(str(self), size, self._annotated)
        return size


def _swapped(sizes: Any, annotated: Any) -> Any:
    """Tell which (..., 2) sizes have the shape that the annotated ones get by a quarter turn."""
    (height, width), (old_height, old_width) = np.asarray(sizes, float).T, np.asarray(annotated, float).T
    other_way = (height - width) * (old_height - old_width) < 0
    return other_way & np.isclose(height * old_height, width * old_width, rtol=0.02)


def _has_exif_turn(path: str) -> bool:
    with suppress(OSError, SyntaxError), storage.open_file(path) as file, Image.open(file) as image:
        return image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return False


def _mismatch(path: str, size: tuple[int, int], annotated: tuple[int, int]) -> SampleError:
    if not _swapped(size, annotated):
        remedy = "If it was resized after annotation, pass on_size_mismatch='scale'."
    elif _has_exif_turn(path):
        remedy = "If the coordinates are from before its EXIF rotation, remove the orientation tag."
    else:
        remedy = "If its pixels were turned after annotation, turn them back."
    return SampleError(
        f"'{path}' is {size[1]} x {size[0]} upright (EXIF applied), but was annotated as {annotated[1]} x "
        f"{annotated[0]}. {remedy} If only the recorded size is wrong, pass on_size_mismatch='ignore'."
    )


def _image_file(path: str, mode: str | None, bands: Any, annotated: tuple[int, int]) -> ImageFile:
    return _CheckedImage(path, mode, annotated, bands) if annotated[0] else ImageFile(path, mode, bands)


class Annotated(ColumnSource):
    """Samples with `image`, `boxes` and `labels`. A subclass fills an `Objects` and calls `_keep`."""

    def __init__(
        self,
        root: str,
        mode: str | None,
        bands: Sequence[int] | None,
        only: Iterable[str] | None,
        on_size_mismatch: str = "raise",
    ) -> None:
        self.root, self._only = root, only_names(only)
        self.mode: str | None = one_of("mode", mode, MODES)
        self.bands = parse_bands(bands, mode)
        self._size_rule = one_of("on_size_mismatch", on_size_mismatch, _SIZE_RULES)
        self.fields = {"image": "image", "boxes": "boxes", "labels": "per_instance"}
        self._columns: dict[str, np.ndarray] = {}
        self._shapes: Shapes | None = None

    def _keep(
        self, objects: Objects, names: list[str], classes: Iterable[str] | None, *, in_pixels: bool = True
    ) -> np.ndarray:
        """Store what was parsed, grouped by image, and return each row's place in the order read."""
        objects.review()
        if in_pixels:
            objects.review_pixels(sized=self._size_rule != "ignore")
        images, labels = np.frombuffer(objects.images, np.int64), np.frombuffer(objects.labels, np.int64)
        order = np.argsort(images, kind="stable")
        if self._only:
            require_known(self, self._only, names, classes)
            wanted = np.isin(names, self._only)
            order, labels = order[wanted[labels[order]]], (np.cumsum(wanted) - 1)[labels]
            names, classes = list(compress(names, wanted)), self._only
        self._paths = Strings(map(storage.as_listed, objects.paths))
        self._sizes = narrowed(objects.sizes).reshape(-1, 2)
        self._offsets = narrowed(np.searchsorted(images[order], np.arange(len(objects.paths) + 1)))
        boxes = np.frombuffer(objects.boxes).reshape(-1, 4)[order]
        self._boxes, self._unit = _compact(boxes, scaled=not in_pixels or self._size_rule == "scale")
        self._class_ids = narrowed(labels[order])
        self._columns = {key: values[order] for key, values in self._columns.items()}
        self._shape_rows = narrowed([] if self._shapes is None else order)
        self.classes = names
        if classes is not None:
            self._adopt(classes)
        if self._size_rule == "scale":
            self._probe_sizes(objects.log)
        return order

    def _probe_sizes(self, log: WarningLog) -> None:
        """Warn of images whose pixels were probably rotated after annotation, leaving no EXIF tag."""
        images = np.arange(0, len(self._paths), -(-len(self._paths) // _PROBED))
        paths = storage.ahead(all_located(self.root, self._paths.take(images)))
        for image, path in zip(images, paths, strict=True):
            with suppress(SampleError):  # It fails again when it is read.
                if _swapped(ImageFile(path).size, self._sizes[image]) and not _has_exif_turn(path):
                    log.fault(
                        "on_size_mismatch='scale' stretches the annotations of images whose width and height "
                        "are swapped. If their pixels were turned, as by an EXIF rotation, turn them back.",
                        f"'{path}'",
                    )

    def __len__(self) -> int:
        return len(self._paths)

    def _objects(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each sample's image, the row of its first object, and its number of objects."""
        first = self._offsets[indices].astype(np.int64)
        return indices, first, self._offsets[indices + 1].astype(np.int64) - first

    def _image_paths(self, indices: np.ndarray) -> tuple[str, list[str]]:
        return self.root, self._paths.take(self._objects(indices)[0])

    def _list_files(self, indices: np.ndarray) -> dict[str, FileList]:
        images = self._objects(indices)[0]
        paths = all_located(self.root, self._paths.take(images))
        sizes = self._sizes[images].astype(np.int64) * (self._size_rule == "raise")
        return {"image": FileList(paths, _image_file, self.mode, self.bands, mode=self.mode, annotated=sizes)}

    def _describe(self, indices: np.ndarray, files: dict[str, Images]) -> dict[str, Any]:
        images, first, counts = self._objects(indices)
        rows, scales = ranges(first, counts), self._scales(images, files["image"])
        boxes = self._boxes[rows] * np.tile(self._unit * scales, 2).repeat(counts, axis=0)
        objects = {"boxes": boxes.astype(np.float32), "labels": self._class_ids[rows].astype(np.int64)}
        objects |= {key: values[rows] for key, values in self._columns.items()}
        if "keypoints" in objects:
            objects["keypoints"][..., :2] *= scales.repeat(counts, axis=0)[:, None]
        if "oriented_boxes" in objects:  # They are kept as corners, since x and y may scale differently.
            corners = objects["oriented_boxes"] * scales.repeat(counts, axis=0)[:, None]
            objects["oriented_boxes"] = oriented.around(corners).astype(np.float32)
        columns: dict[str, Any] = {key: Ragged(values, counts) for key, values in objects.items()}
        columns |= self._further(images, Ragged(rows, counts), scales)
        if self._shapes is not None:
            names, sizes = self._paths.take(images), files["image"].original_size.tolist()
            columns["masks"] = [
                InstanceMasks(self._shapes, self._shape_rows[own], name, tuple(size), scale)
                for own, name, size, scale in zip(Ragged(rows, counts), names, sizes, scales, strict=True)
            ]
        return {**files, **columns}

    def _further(self, images: np.ndarray, rows: Ragged, scales: np.ndarray) -> dict[str, Any]:
        """Return a format's own columns, for samples of these images and of the objects in `rows`."""
        return {}

    def _scales(self, images: np.ndarray, files: Images) -> np.ndarray:
        """Return the (B, xy) factors from annotated coordinates to the files' pixels."""
        scales, sizes = np.ones((len(images), 2)), self._sizes[images]
        if self._size_rule == "scale" and sizes.any():
            found = files.original_size

            def refuse_turn(row: int) -> None:
                if _has_exif_turn(path := located(self.root, self._paths[images[row]])):
                    raise _mismatch(path, tuple(found[row]), tuple(sizes[row]))

            if swapped := np.flatnonzero(_swapped(found, sizes)).tolist():
                map_rows(refuse_turn, swapped)
            np.divide(found, sizes, out=scales, where=sizes > 0)
        return scales[:, ::-1]

    def _relabel(self, new_ids: np.ndarray) -> None:
        self._class_ids = narrowed(new_ids)[self._class_ids]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.root!r})"
