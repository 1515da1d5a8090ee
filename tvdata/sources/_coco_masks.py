"""COCO's polygons and run-length codes, stored flat, as outlines for a batch or as pixels for one sample."""

import zlib
from array import array
from collections.abc import Callable
from importlib.util import find_spec
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from tvdata.errors import SampleError, install
from tvdata.io.outlines import OutlinedMasks, Outlines
from tvdata.io.runs import Runs, ranges
from tvdata.sources._annotation_files import brief
from tvdata.sources._coco_json import coordinates, required

T = TypeVar("T")
MAX_MASK_PIXELS = 2**33
# pycocotools holds five points of four ints for each pixel of an outline, where a mask's pixel is a byte.
_OUTLINE_COST = 512
_FARTHEST = 2**24


def polygons(shape: Any) -> list[Any]:
    """Return the polygons that have an area. Two points have none; pycocotools would take them for a box."""
    if not isinstance(shape, list):
        raise ValueError(f"segmentation must be a list of polygons or an RLE, not {brief(shape)}.")
    parts = shape if all(isinstance(part, list | array) for part in shape) else [shape]
    parts = [part if isinstance(part, array) else coordinates("a polygon", part) for part in parts]
    for part in parts:
        if len(part) % 2:
            raise ValueError(f"a polygon has {len(part)} numbers, but needs an x and a y for each point.")
        if part and not (min(part) >= -_FARTHEST and max(part) <= _FARTHEST and sum(part) == sum(part)):
            raise ValueError(f"a polygon has a coordinate that is not a number within {_FARTHEST}.")
    return [part for part in parts if len(part) >= 6]


def _runs(code: bytes) -> np.ndarray:
    """Expand compressed counts: signed groups of 5 bits, each count relative to the last but one."""
    digits = np.frombuffer(code, np.uint8).astype(np.int64) - ord("0")
    if not len(digits) or digits.min() < 0 or digits.max() > 63 or digits[-1] & 32:
        raise ValueError("the RLE's counts are damaged. Encode the mask again.")
    ends = np.flatnonzero(digits & 32 == 0) + 1
    lengths = np.diff(ends, prepend=0)
    if lengths.max() > 8:
        raise ValueError("the RLE's counts hold a run longer than any image. Encode the mask again.")
    places = np.arange(len(digits)) - np.repeat(ends - lengths, lengths)
    runs: np.ndarray = np.add.reduceat((digits & 31) << 5 * places, ends - lengths)
    runs -= (digits[ends - 1] >> 4 & 1) << 5 * lengths
    runs[1::2], runs[2::2] = np.cumsum(runs[1::2]), np.cumsum(runs[2::2])
    return runs


def _code(shape: dict[str, Any], annotated: tuple[int, int]) -> tuple[tuple[int, int], np.ndarray]:
    """Return an RLE's height and width, and its runs."""
    height, width = map(int, coordinates("the RLE's size", required(shape, "size"), 2))
    if min(height, width) < 1 or annotated not in ((0, 0), (height, width)):
        raise ValueError(
            f"the RLE's size is [{height}, {width}], but the image's [height, width] is "
            f"{list(annotated)}. Make them agree."
        )
    counts = required(shape, "counts")
    runs = _runs(counts.encode()) if isinstance(counts, str) else np.array(coordinates("counts", counts))
    runs = runs.astype(np.float64)
    if (runs < 0).any() or (runs % 1).any() or runs.sum() != height * width:
        raise ValueError(f"the RLE's counts do not add up to {width} x {height}. Encode the mask again.")
    return (height, width), runs


def box_around(shape: Any, annotated: tuple[int, int]) -> list[float] | None:
    """Return the xyxy box around a `segmentation`, unless it is empty."""
    if not isinstance(shape, dict):
        points = np.concatenate([[], *polygons(shape)]).reshape(-1, 2)
        return [*points.min(axis=0), *points.max(axis=0)] if len(points) else None
    (height, _), runs = _code(shape, annotated)
    filled = runs[1::2] > 0
    ends = np.cumsum(runs)[1::2][filled]
    if not len(ends):
        return None
    (left, top), (right, bottom) = divmod(ends - runs[1::2][filled], height), divmod(ends - 1, height)
    wraps = (right > left).any()  # A run that goes on in the next column touches both edges.
    return [left[0], 0 if wraps else top.min(), right[-1] + 1, height if wraps else bottom.max() + 1]


def _expand(runs: np.ndarray, height: int, width: int) -> np.ndarray:
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(width, height).T


class Shapes:
    """Each object's polygons, or its one run-length code, as parts of one array of numbers."""

    def __init__(self, file: str, max_pixels: int) -> None:
        self.file, self.max_pixels = file, max_pixels
        self._values = array("d")
        self._part_offsets = array("q", [0])
        self._offsets = array("q", [0])
        self._code_sizes = array("q")  # height and width; 0 for polygons

    def __bool__(self) -> bool:
        return bool(self._values)

    def add(self, shape: Any, annotated: tuple[int, int]) -> bool:
        """Add an object's `segmentation`, and tell whether there is anything to draw."""
        size = (0, 0)
        if shape and isinstance(shape, dict):
            size, runs = _code(shape, annotated)
            self._allow(size[0] * size[1], f"the RLE of {size[1]} x {size[0]} needs")
            parts = [array("d", runs.tobytes())]
        else:
            parts = polygons(shape or [])
            if parts and not self._values and not find_spec("pycocotools"):
                raise ImportError(f"masks=True needs pycocotools to draw polygons. {install('coco')}")
        for part in parts:
            self._values.extend(part)
            self._part_offsets.append(len(self._values))
        self._offsets.append(len(self._part_offsets) - 1)
        self._code_sizes.extend(size)
        return bool(parts)

    def checksums(self) -> list[int]:
        """Return a number for each object, which is equal for equal shapes."""
        values, edges = np.frombuffer(self._values), np.asarray(self._part_offsets)[self._offsets].tolist()
        return [zlib.crc32(values[start:stop].data) for start, stop in pairwise(edges)]

    def _allow(self, pixels: float, subject: str) -> None:
        if pixels > self.max_pixels:
            raise ValueError(
                f"{subject} more than max_mask_pixels={self.max_pixels}. Raise it if that is intended."
            )

    def draw(self, rows: np.ndarray, size: tuple[int, int], scale: np.ndarray) -> np.ndarray:
        """Return the (n, H, W) masks of the objects in `rows`, whose x and y are multiplied by `scale`."""
        self._allow(len(rows) * size[0] * size[1], f"{len(rows)} masks of {size[1]} x {size[0]} need")
        masks = np.zeros((len(rows), *size), bool)
        values = np.frombuffer(self._values, np.float64)
        for mask, row in zip(masks, rows.tolist(), strict=True):
            edges = self._part_offsets[self._offsets[row] : self._offsets[row + 1] + 1]
            parts = [values[start:stop] for start, stop in pairwise(edges)]
            height, width = self._code_sizes[2 * row : 2 * row + 2]
            if height:
                mask[:] = _fitted(parts[0].astype(np.int64), (height, width), size, scale)
            elif parts:
                mask[:] = self._filled([part.reshape(-1, 2) * scale for part in parts], size)
        return masks

    def outlines(self, rows: np.ndarray, size: tuple[int, int], scale: np.ndarray) -> Outlines:
        """Return what `draw` does, as outlines."""
        self._allow(len(rows) * size[0] * size[1], f"{len(rows)} masks of {size[1]} x {size[0]} need")
        values, rows = np.frombuffer(self._values), rows.astype(np.int64)
        bounds, offsets = np.frombuffer(self._part_offsets, np.int64), np.frombuffer(self._offsets, np.int64)
        coded = np.frombuffer(self._code_sizes, np.int64).reshape(-1, 2)[rows]
        counts = (offsets[rows + 1] - offsets[rows]) * (coded[:, 0] == 0)
        parts = ranges(offsets[rows], counts)
        lengths = bounds[parts + 1] - bounds[parts]
        points = values[ranges(bounds[parts], lengths)].reshape(-1, 2) * scale
        found, order = [Outlines.of_polygons(points.T, lengths // 2, counts)], np.arange(len(rows))
        for place in np.flatnonzero(coded[:, 0]).tolist():
            (height, width), part = coded[place].tolist(), offsets[rows[place]]
            _check_fit((height, width), size, scale)
            traced = _traced(values[bounds[part] : bounds[part + 1]].astype(np.int64), height)
            order[place] = len(rows) + len(found) - 1
            found.append(traced.scaled(np.divide(size, (height, width))[::-1]))
        return found[0] if len(found) == 1 else Outlines.joined(found)[order]

    def _filled(self, parts: list[np.ndarray], size: tuple[int, int]) -> np.ndarray:
        from pycocotools import mask as codes

        outline = sum(np.abs(part - np.roll(part, 1, axis=0)).max(axis=1).sum() for part in parts)
        self._allow(outline * _OUTLINE_COST, f"a polygon with an outline of {outline:.0f} pixels needs")
        code = codes.merge(codes.frPyObjects([part.ravel().tolist() for part in parts], *size))
        return _expand(_runs(code["counts"]), *size)


def _traced(runs: np.ndarray, height: int) -> Outlines:
    """Return the outline of a run-length code, whose runs go down the columns."""
    start, end = np.cumsum(runs)[: len(runs) // 2 * 2].reshape(-1, 2)[runs[1::2] > 0].T
    counts = (end - 1) // height - start // height + 1
    column = ranges(start // height, counts)
    top, bottom = ((each.repeat(counts) - column * height).clip(0, height) for each in (start, end))
    turned = Outlines.around(Runs(1, 0 * column, column, top, bottom))
    return Outlines(turned.edges[::-1], turned.part, turned.counts)


def _check_fit(coded: tuple[int, int], size: tuple[int, int], scale: np.ndarray) -> None:
    if coded != size and (scale == 1).all():
        raise ValueError(
            f"an RLE is {coded[1]} x {coded[0]}, but the image is {size[1]} x {size[0]}. Encode the mask "
            "at the image's size."
        )


def _fitted(runs: np.ndarray, coded: tuple[int, int], size: tuple[int, int], scale: np.ndarray) -> np.ndarray:
    """Return a run-length code's mask at the image's size, never expanding a larger one."""
    if coded == size:
        return _expand(runs, *size)
    _check_fit(coded, size, scale)
    y, x = (
        ((np.arange(new) + 0.5) * old / new).astype(np.int64) for new, old in zip(size, coded, strict=True)
    )
    return np.asarray(np.searchsorted(np.cumsum(runs), x * coded[0] + y[:, None], "right") % 2 == 1)


class InstanceMasks(OutlinedMasks):
    """One sample's masks, drawn at the size that its image really has."""

    size: tuple[int, int] = (0, 0)

    def __init__(
        self, shapes: Shapes, rows: np.ndarray, image: str, size: tuple[int, int], scale: np.ndarray
    ) -> None:
        self._shapes, self._rows, self._image, self.size, self._scale = shapes, rows, image, size, scale

    def __str__(self) -> str:
        return f"the masks of '{self._image}' in '{self._shapes.file}'"

    def outlines(self) -> Outlines:
        return self._read(self._shapes.outlines)

    def load(self, reduction: int = 1) -> np.ndarray:
        return self._read(self._shapes.draw)

    def _read(self, read: Callable[[np.ndarray, tuple[int, int], np.ndarray], T]) -> T:
        try:
            return read(self._rows, self.size, self._scale)
        except ValueError as error:
            raise SampleError(f"Cannot draw {self}: {error}") from error
