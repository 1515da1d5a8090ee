"""One sample of a finished batch as pictures, with its targets painted on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from tvdata.fields import IMAGE_KINDS, Field, Normalization, main_label
from tvdata.plan import oriented
from tvdata.preview import overlays
from tvdata.samples.values import as_array

_NAMED_LABELS = 3
_SHOWN_NUMBERS = 32  # More than a caption has room for.


@dataclass(frozen=True)
class Tile:
    """A picture, the title of its column, and the lines of text under it."""

    picture: Image.Image
    title: str
    caption: list[str]


def to_rgb(values: np.ndarray, stretch: bool) -> np.ndarray:
    """Return (C, H, W) values as 8-bit RGB: one channel as grey, two as red and green, else the first three.

    With `stretch` the finite values' own range becomes black to white, and otherwise 0..1 does.
    """
    values = values[:3].astype(np.float64)
    if stretch and (finite := values[np.isfinite(values)]).size:
        values = (values - finite.min()) / (np.ptp(finite) or 1)
    planes = (
        values.repeat(3, 0) if len(values) == 1 else np.pad(values, ((0, 3 - len(values)), (0, 0), (0, 0)))
    )
    return np.asarray(np.nan_to_num(planes).clip(0, 1).transpose(1, 2, 0) * 255 + 0.5, np.uint8)


def _narrow_range(values: np.ndarray) -> tuple[float, float] | None:
    """Return the range of nearly all values, if they have over 8 bits and would look flat within 0..1."""
    some = values[:3, :: -(-values.shape[1] // 256), :: -(-values.shape[2] // 256)].astype(np.float64)
    if not (some := some[np.isfinite(some)]).size or np.allclose(some * 255, np.rint(some * 255), atol=1e-3):
        return None
    low, high = np.percentile(some, [1, 99]).tolist()
    return (low, high) if 0 < high - low < 0.5 else None


def shown_frames(length: Any) -> dict[str, Any]:
    """Return the frames that stand for a clip of that length, by their captions."""
    return {"first frame": 0 * length, "middle frame": length // 2, "last frame": length - 1}


def _target(key: str, values: np.ndarray) -> str:
    return f"{key}: {', '.join(f'{value:.4g}' for value in values.ravel()[:_SHOWN_NUMBERS])}"


@dataclass(frozen=True)
class Painter:
    """Makes tiles whose longer side is `size`, of batches that were normalised by `normalize`.

    Attributes:
        levels: The values that show as black and white, for the image fields that are stretched.
    """

    fields: dict[str, Field]
    normalize: Normalization
    classes: list[Any] | None
    size: int
    levels: tuple[tuple[str, tuple[float, float]], ...] = ()

    def for_sample(self, original: dict[str, Any]) -> "Painter":
        """Return the painter of a sample's draws, which stretches all alike, given its plain batch."""
        images = (key for key, field in self.fields.items() if field.kind == "image" and key in original)
        ranges = ((key, _narrow_range(as_array(original[key][0]))) for key in images)
        return replace(self, levels=tuple((key, own) for key, own in ranges if own))

    def tiles(
        self, batch: dict[str, Any], row: int, title: str, prefix: str = "", longest: int | None = None
    ) -> list[Tile]:
        """Return a tile per image and dense field, and three per clip. `longest` pixels would fill one."""
        sample = {
            key: as_array(batch[key][row])
            for key, field in self.fields.items()
            if field.kind != "keep" and key in batch
        }
        valid = as_array(batch["instance_valid"][row]) if "instance_valid" in batch else np.zeros(0, bool)
        independent = batch["tvdata"].get("independent", {})
        sizes = {key: independent.get(key, batch["tvdata"])["size"][row].tolist() for key in ("", *sample)}
        for key in self._keys(sample, *IMAGE_KINDS, "dense", "mask", "instance_masks"):
            height, width = (-(-side // self.fields[key].stride) for side in sizes[key])
            sample[key] = sample[key][..., :height, :width]  # without the padding to the batch's largest
        labels = [line for key in self._keys(sample, "label") for line in self._label(key, sample[key])]
        labels += [_target(key, sample[key]) for key in self._keys(sample, "target")]
        shown = self._keys(sample, *IMAGE_KINDS, "dense")
        tiles: list[Tile] = []
        for key, frame, values in self._pictures(sample, shown) or [("", "", np.zeros(0))]:
            height, width = sizes[key]
            scale = self.size / max(longest or 0, height, width)
            shape = max(1, round(width * scale)), max(1, round(height * scale))
            zoom = scale * (self.fields[key].stride if key else 1)
            resample = Image.Resampling.NEAREST if zoom >= 2 else Image.Resampling.BICUBIC
            pixels = self._pixels(key, values) if key else np.zeros((height, width, 3), np.uint8)
            picture = Image.fromarray(pixels).resize(shape, resample)
            if not key or (self.fields[key].kind in IMAGE_KINDS and key not in independent):
                self._paint(picture, sample, valid, np.array(shape) / (width, height))
            caption = [key] * (len(shown) > 1) + ([] if tiles else labels) + [frame] * bool(frame)
            caption += ["stretched"] * (bool(prefix) and key in dict(self.levels))
            if prefix and not tiles:
                caption = [f"{prefix}  {width}x{height}  {''.join(caption[:1])}", *caption[1:]]
            tiles.append(Tile(picture, title, caption))
        return tiles

    def _pictures(self, sample: dict[str, np.ndarray], keys: list[str]) -> list[tuple[str, str, np.ndarray]]:
        """Return the key, the frame's caption if it is of a clip, and the (C, H, W) values of each tile."""
        pictures = []
        for key, values in ((key, sample[key]) for key in keys):
            if self.fields[key].kind == "clip":
                pictures += [(key, name, values[:, n]) for name, n in shown_frames(values.shape[1]).items()]
            else:
                pictures.append((key, "", values))
        return pictures

    def _keys(self, sample: dict[str, np.ndarray], *kinds: str) -> list[str]:
        return [key for kind in kinds for key in sample if self.fields[key].kind == kind]

    def _pixels(self, key: str, values: np.ndarray) -> np.ndarray:
        field = self.fields[key]
        if field.kind == "dense":
            return to_rgb(np.where(values == field.invalid, np.nan, values), stretch=True)
        normalize = field.normalize or self.normalize
        values = values * np.reshape(normalize.std, (-1, 1, 1)) + np.reshape(normalize.mean, (-1, 1, 1))
        if levels := dict(self.levels).get(key):
            return to_rgb((values - levels[0]) / (levels[1] - levels[0]), stretch=False)
        # Erasing with noise leaves 0..1 a little. Floats in other units leave it by far.
        return to_rgb(values, stretch=bool(np.mean((values < -0.25) | (values > 1.25)) > 0.2))

    def _name(self, label: int, key: str | None = None) -> str:
        """Return the name of one of the dataset's classes, or of those of the label field `key`."""
        own = None if key is None else self.fields[key].classes
        classes = own or (self.classes if key in (None, main_label(self.fields)) else None)
        return str(classes[label] if classes and 0 <= label < len(classes) else label)

    def _label(self, key: str, label: np.ndarray) -> list[str]:
        """Return a class name, or a line for each of a vector's heaviest classes."""
        start = "" if key == main_label(self.fields) else f"{key}: "
        if label.ndim == 0:
            return [start + self._name(int(label), key)]
        order = [int(each) for each in np.argsort(-label, kind="stable") if label[each] >= 0.005]
        lines = [
            start + self._name(each, key) + ("" if label[each] > 0.995 else f" {label[each]:.0%}")
            for each in order[:_NAMED_LABELS]
        ]
        return lines + [f"and {len(order) - len(lines)} more"] * (len(order) > len(lines))

    def _paint(
        self, picture: Image.Image, sample: dict[str, np.ndarray], valid: np.ndarray, scale: np.ndarray
    ) -> None:
        tags: list[tuple[str, float, float, overlays.Colour]] = []

        def tint(inside: np.ndarray, name: str, colour: overlays.Colour) -> None:
            overlays.region(picture, inside, colour)
            if name and inside.any():
                places = np.argwhere(inside)
                y, x = places[np.abs(places - places.mean(0)).sum(1).argmin()]
                y, x = y * picture.height / inside.shape[0], x * picture.width / inside.shape[1]
                tags.append((name, x - 2.5 * len(name), y + 6, colour))

        for key in self._keys(sample, "mask"):
            for label in np.unique(sample[key]).tolist():
                if label == self.fields[key].ignore_index:
                    overlays.region(picture, sample[key] == label, (128, 128, 128), 0.6)
                elif label or self._name(0).lower().strip("_") not in ("0", "background"):
                    tint(sample[key] == label, self._name(label), overlays.colour(label))

        count = int(valid.sum())
        ids = [k for k in self._keys(sample, "per_instance") if sample[k].ndim == 1 and k.startswith("label")]
        labels = sample[ids[0]][:count].astype(int).tolist() if ids else list(range(count))
        names = [self._name(label) if ids else "" for label in labels]
        boxes, turned = self._keys(sample, "boxes"), self._keys(sample, "oriented_boxes")
        for key in self._keys(sample, "instance_masks"):
            for inside, name, label in zip(sample[key], names, labels, strict=False):
                tint(inside, "" if boxes or turned else name, overlays.colour(label))
        for key in turned:
            quads = oriented.corners(sample[key][:count]) * scale
            for quad, name, label in zip(quads, names, labels, strict=True):
                overlays.outline(picture, quad, overlays.colour(label))
                if name:
                    x, y = quad[quad[:, 1].argmin()]
                    tags.append((name, x, y, overlays.colour(label)))
        for key in boxes:
            corners = sample[key][:count] * np.tile(scale, 2)
            for each in np.argsort(-np.prod(corners[:, 2:] - corners[:, :2], axis=1), kind="stable"):
                colour = overlays.colour(labels[each])
                overlays.box(picture, corners[each], colour)
                if names[each]:
                    tags.append((names[each], corners[each, 0], corners[each, 1], colour))
        overlays.tags(picture, tags)
        for key in self._keys(sample, "keypoints"):
            for points in sample[key][:count]:
                overlays.joints(picture, points * (*scale, 1), self.fields[key].flip_pairs)
