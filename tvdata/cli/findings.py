"""What `tvdata check` learns from one sample."""

import hashlib
import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xxhash import xxh3_128_digest

from tvdata.fields import IMAGE_KINDS, Field
from tvdata.io.lazy import LazyPixels
from tvdata.plan import oriented, polygons
from tvdata.plan.random import Rng, sample_keys
from tvdata.samples import columns, tiles
from tvdata.samples.batch import Samples
from tvdata.samples.kinds.clip import ClipColumn
from tvdata.samples.kinds.image import ImageColumn
from tvdata.samples.kinds.label import LabelColumn
from tvdata.samples.kinds.pixels import PixelColumn, readable
from tvdata.samples.review import Review
from tvdata.samples.values import as_array
from tvdata.transforms._per_sample import Prelude

_MEASURED_FRAMES = 16
_PIXELS_AT_ONCE, _BLOCK_ROWS = 1 << 23, 512  # The height of a TIFF's tiles usually divides that.
_SLACK = 1.0  # Annotation tools disagree by a pixel on where an image ends.


@dataclass(frozen=True)
class Moments:
    """The count of pixels, and for each channel their mean and their summed squared deviation."""

    count: int
    mean: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, image: np.ndarray, unit: float) -> "Moments":
        planes = [image[..., channel].astype(np.float64) for channel in range(image.shape[2])]
        mean, variance = np.array([(plane.mean(), plane.var()) for plane in planes]).T
        return cls(planes[0].size, mean * unit, variance * planes[0].size * unit**2)

    def __add__(self, other: "Moments") -> "Moments":
        count, shift = self.count + other.count, other.mean - self.mean
        between = shift**2 * self.count * other.count / count
        return Moments(count, self.mean + shift * other.count / count, self.squares + other.squares + between)

    @property
    def std(self) -> np.ndarray:
        return np.asarray(np.sqrt(self.squares / self.count))


@dataclass
class Findings:
    """One sample's facts.

    Attributes:
        faults, notes: Pairs of a kind and a message.
        size: The height and width, and the number of frames if it has a clip.
        digest: Of the decoded images, so that a copy in another lossless format has the same.
        counts: For each key that holds classes, how many samples, objects or pixels each class has.
    """

    name: str
    faults: list[tuple[str, str]] = field(default_factory=list)
    notes: list[tuple[str, str]] = field(default_factory=list)
    size: tuple[int, ...] | None = None
    digest: bytes | None = None
    moments: dict[str, Moments] = field(default_factory=dict)
    counts: dict[str, Counter[int]] = field(default_factory=dict)


def examine(
    dataset: Any,
    index: int,
    fields: Mapping[str, Field],
    classes: int | None,
    review: Review,
    prelude: Prelude,
) -> Findings:
    """Read a sample in full, as training would, and look for what is wrong with it."""
    found = Findings(f"sample {index}")
    kind, file = "unreadable", ""
    try:
        values, _ = columns.gather([dataset[index]], fields)
        kind = "annotation"
        for key, own in columns.classify(values, fields).items():
            if own.kind in IMAGE_KINDS and isinstance(values[key][0], str | os.PathLike | LazyPixels):
                file = str(values[key][0])
                found.name += f" ({file})"
                break
        samples = Samples(values, fields, np.array([index]))
        if not prelude.functions:
            review.add(samples)
        height, width = samples.size[0].tolist()
        _pixels(found, samples)
        found.size = height, width, *(() if samples.lengths is None else samples.lengths.tolist())
        _targets(found, samples, classes)
        if prelude.functions:  # Training reviews what they return.
            kind, indices = "per-sample", samples.indices
            rng = Rng(sample_keys(0, 0, indices, 0 * indices))
            review.add(Samples(*prelude(values, fields, indices, rng), indices))
    except Exception as error:
        text = str(error) if isinstance(error, OSError | ValueError) else f"{type(error).__name__}: {error}"
        if file and file in text:
            found.name = f"sample {index}"
        found.faults.append(("unreadable" if isinstance(error, OSError) else kind, text))
    return found


def _pixels(found: Findings, samples: Samples) -> None:
    digest = hashlib.sha256()
    for each in samples.of(PixelColumn):
        if isinstance(each, ClipColumn):
            _clip(found, each, digest.update)
            continue
        if each.field.kind == "image":
            _image(found, each, digest.update)
            continue
        for part in _parts(each):
            if each.field.kind == "mask":
                ids, counts = np.unique(_prepared(each, part), return_counts=True)
                own = found.counts.setdefault(each.key, Counter())
                own.update(dict(zip(ids.astype(int).tolist(), counts.tolist(), strict=True)))
                del own[each.field.ignore_index]
    is_tile = any(each.key == tiles.KEY for each in samples.columns)
    blank = is_tile and all(each.std.max() < 1e-9 for each in found.moments.values())  # Scenes have many.
    found.digest = digest.digest() if samples.of(ImageColumn) and not blank else None


def _parts(column: PixelColumn) -> Iterator[np.ndarray]:
    """Yield a sample's pixels: whole, or of a large scene so many rows at a time as memory can hold."""
    pixels, (height, width) = column.images[0], column.images.size[0].tolist()
    rows = math.ceil(_PIXELS_AT_ONCE / width / _BLOCK_ROWS) * _BLOCK_ROWS
    if rows >= height or not (isinstance(pixels, LazyPixels) and pixels._has_windows):
        yield column.images.load(0)
        return
    for top in range(0, height, rows):
        yield column.images.window(0, 1, np.array([top, 0]), np.array([min(top + rows, height), width]))


def _prepared(column: PixelColumn, pixels: np.ndarray) -> np.ndarray:
    return column.prepare(pixels, np.zeros(2, np.int64), np.eye(3))


def _image(found: Findings, column: PixelColumn, add_to_digest: Callable[[bytes], object]) -> None:
    moments: list[Moments] = []
    for part in _parts(column):
        unit, values = column.unit(part.dtype), _prepared(column, part)
        heading = "" if moments else f"{column.images.size[0]}{part.shape[2]}{part.dtype}"
        add_to_digest(heading.encode() + part.tobytes())
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            found.faults.append(("pixels", f"{column.key!r} holds NaN or infinity. Replace those values."))
            return
        moments.append(Moments.of(values, unit))
    found.moments[column.key] = sum(moments[1:], moments[0])


def _clip(found: Findings, column: ClipColumn, add_to_digest: Callable[[bytes], object]) -> None:
    """Decode every frame, one at a time. The moments are those of a few that are spread over the clip."""
    key, length, moments = column.key, int(column.images.shape[0, 0]), []
    for number, frame in enumerate(column.images.frames(0, np.arange(length))):
        if frame.dtype.kind == "f" and not np.isfinite(frame).all():
            found.faults.append(("pixels", f"{key!r} holds NaN or infinity. Replace those values."))
            return
        add_to_digest(
            f"{frame.shape}{frame.dtype}".encode() + xxh3_128_digest(np.ascontiguousarray(frame).data)
        )
        if number % math.ceil(length / _MEASURED_FRAMES) == 0:
            moments.append(Moments.of(readable(frame), column.unit(frame.dtype)))
    found.moments[key] = sum(moments[1:], moments[0])


def _targets(found: Findings, samples: Samples, classes: int | None) -> None:
    height, width = samples.size[0].tolist()
    limit, image = np.array([width, height]), f"the {width}x{height} image"
    for column in samples.columns:
        key, kind = column.key, column.field.kind
        values: Any = getattr(column, "flat", None)
        if isinstance(column, LabelColumn):
            label = as_array(column.values)[0]
            label = label[0] if column.holds_ids(classes) else label
            found.counts[key] = Counter(
                np.flatnonzero(np.nan_to_num(label)).tolist() if label.ndim else [int(label)]
            )
        elif kind == "per_instance" and key == "labels" and values.ndim == 1:
            found.counts[key] = Counter(values.astype(int).tolist())
        elif kind == "boxes":
            for box in values:
                named = f"the box {box.round(1).tolist()}"
                if (box[2:] <= box[:2]).any():
                    found.faults.append(("annotation", f"{named} has no area."))
                elif (box[:2] >= limit).any() or (box[2:] <= 0).any():
                    found.faults.append(("annotation", f"{named} lies outside {image}."))
                elif (box[:2] < -_SLACK).any() or (box[2:] > limit + _SLACK).any():
                    found.notes.append(("annotation", f"{named} sticks out of {image}, and is clipped."))
                elif (box[2:] - box[:2] <= 1).all():
                    found.notes.append(("annotation", f"{named} is a single pixel, perhaps a stray click."))
        elif kind == "oriented_boxes":
            left = polygons.clip(oriented.corners(values), np.tile([0, 0, *limit], (len(values), 1)))
            for box, seen in zip(values, polygons.has_area(left), strict=True):
                named = f"the oriented box {box.round(1).tolist()}"
                if not box[2:4].all():
                    found.faults.append(("annotation", f"{named} has no area."))
                elif not seen:
                    found.faults.append(("annotation", f"{named} lies outside {image}."))
                elif (box[2:4] <= 1).all():
                    found.notes.append(("annotation", f"{named} is a single pixel, perhaps a stray click."))
        elif kind == "keypoints":
            points = values[values[..., 2] > 0][:, :2]
            if outside := int(((points < -_SLACK) | (points > limit + _SLACK)).any(1).sum()):
                found.notes.append(("annotation", f"{outside} visible keypoint(s) lie outside {image}."))
    if classes and (ids := class_key(found.counts, {each.key: each.field for each in samples.columns})):
        for label in sorted(label for label in found.counts[ids] if not 0 <= label < classes):
            message = f"{ids!r} holds {label}, which is not one of {classes} classes counted from 0."
            found.faults.append(("annotation", message))


def class_key(counts: Mapping[str, Any], fields: Mapping[str, Field]) -> str | None:
    """Return the key whose ids index the data module's class list."""
    others = [key for key in counts if key not in fields or fields[key].class_count is None]
    return next((key for key in ("label", "labels", "mask", *others) if key in counts), None)
