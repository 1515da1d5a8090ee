"""The kind `image`: pixels that are scaled to 0..1, take colour steps and are normalised."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from tvdata.fields import Field, Normalization
from tvdata.io import losses
from tvdata.io.files import File, ImageFile
from tvdata.io.images import Pixels
from tvdata.plan.lowering import FieldFormat
from tvdata.plan.state import PlanState
from tvdata.plan.steps import Fill, Opcode
from tvdata.samples.findings import Check
from tvdata.samples.kinds.base import Context
from tvdata.samples.kinds.pixels import PixelColumn

_LOSSES = {
    losses.DEPTH: (
        "has 16-bit values in a narrow range, as 12-bit and thermal cameras write them, and few levels are "
        "left of them in 8 bits. Read the files with mode=None, and declare their range in fields, as "
        "{'kind': 'image', 'max_value': 4095}."
    ),
    losses.OPACITY: (
        "is partly transparent, and dropping its alpha shows the colours that were hidden. Read the files "
        "with mode='RGBA', or put them on a background."
    ),
    losses.BANDS: (
        "has further bands or pages in its TIFF files, which are dropped. Let tvdata read them with "
        "mode=None, as the bands of one page."
    ),
}
_STANDARD_SCORES = 16  # Images that were normalised lie well within this.


def unit_of(dtype: np.dtype[Any]) -> float:
    """Return what a stored 1 is worth in an image whose range is its dtype's."""
    if dtype.kind in "fb":
        return 1.0
    if dtype.kind == "u" and dtype.itemsize <= 2:
        return 1 / float(2 ** (8 * dtype.itemsize) - 1)
    raise TypeError(
        f"an image is uint8, uint16 or float, not {dtype}. Convert it, or declare its range in fields, "
        "as {'kind': 'image', 'max_value': 255}."
    )


def check_range(region: np.ndarray, white: float) -> None:
    """Raise if values lie far outside 0 to `white`."""
    low, high = region.min(), region.max()
    if low < -0.5 * white or high > 2 * white:
        raise ValueError(
            f"colour steps clamp to 0..1, but its values run from {low / white:g} to {high / white:g}. "
            "Declare its range in fields, as {'kind': 'image', 'max_value': 255}, and leave "
            "normalising to normalize=. With a 'min_value' too, it is clipped to that range."
        )


def _windowed(values: np.ndarray, field: Field) -> np.ndarray:
    """Return float32 values in which the field's `min_value` is 0 and its `max_value` 1, clipped to that."""
    assert field.min_value is not None
    assert field.max_value is not None
    shares = np.subtract(values, field.min_value, dtype=np.result_type(values.dtype, np.float32))
    shares /= field.max_value - field.min_value
    return np.asarray(shares.clip(0, 1, out=shares), np.float32)


def _as_16_bit(pixels: np.ndarray) -> np.ndarray:
    if (low := pixels.min()) < 0 or pixels.max() > 65535:
        raise ValueError(
            f"a PIL image of mode 'I' is read as 16 bits, but its values run from {low:g} to "
            f"{pixels.max():g}. Declare the value that is white in fields, as {{'kind': 'image', "
            "'max_value': 65535}, or give 1 to keep the scale."
        )
    return pixels.astype(np.uint16)


@dataclass
class _OwnFill(FieldFormat):
    """The format of an image whose `colour` replaces the fill of every step."""

    colour: Fill = (0.0,)

    def per_channel(self, name: str, values: Fill) -> np.ndarray:
        return super().per_channel(name, self.colour if name == "fill" else values)


class ImageColumn(PixelColumn):
    """The only kind whose files may be decoded at a reduced scale, or on the device."""

    @classmethod
    def pixels(cls, value: Any, field: Field) -> Pixels:
        if type(value) is np.ndarray and value.dtype.char == "B" and value.shape[2:] == (3,):
            return value if value.size and not field.layout else super().pixels(value, field)
        pixels = super().pixels(value, field)
        # Unless a file says otherwise, mode "I" is how Pillow holds 16 bits.
        widened = isinstance(value, Image.Image) and value.mode == "I" and value.format is None
        return _as_16_bit(np.asarray(pixels)) if widened and field.max_value is None else pixels

    @staticmethod
    def _file(source: Any, field: Field) -> File:
        return ImageFile(source, "RGB" if field.max_value is None else None)

    def review_encoding(self, row: int, context: Context) -> None:
        super().review_encoding(row, context)
        given = self._given(row)
        lost = losses.of_pillow(given) if isinstance(given, Image.Image) else []
        if isinstance(given, ImageFile):
            lost = losses.of_file(given)
        for name, problem in _LOSSES.items():
            self._count(context, Check(f"{self.key!r} {problem}"), name in lost, row)

    def review(self, row: int, context: Context) -> bool:
        self.review_encoding(row, context)
        given = self._given(row)
        eight_bit = isinstance(given, ImageFile) and (given.mode or given._open()[1].header)
        if not eight_bit and (pixels := self._for_review(row)) is not None and pixels.dtype.kind == "f":
            return self._review_range(losses.thinned(pixels), row, context)
        return True

    def _review_range(self, pixels: np.ndarray, row: int, context: Context) -> bool:
        """Count floats that are not on the scale that the field and its normalisation assume."""
        finite, key = pixels[np.isfinite(pixels)], repr(self.key)
        if not finite.any():
            return False
        low, high = float(finite.min()), float(finite.max())
        span = f", whose values run from {low:.4g} to {high:.4g}"
        if self.field.min_value is not None:
            problem = f"{key} lies wholly outside its min_value and max_value, and is clipped to one value."
            outside = high <= self.field.min_value or low >= (self.field.max_value or 0)
            self._count(context, Check(f"{problem} Give both in its stored units.", 0.9), outside, row, span)
            return True
        if (white := self.field.max_value) is not None:
            problem = (
                f"{key} has floats within 0..1, and is divided by max_value={white:g}. Leave that option out."
            )
            self._count(context, Check(problem, 1), white >= 255 and low >= 0 and high <= 1, row, span)
            return True
        normalize = self.field.normalize or context.normalize
        if max(*map(abs, normalize.mean), *normalize.std) > 1:  # It was made for another scale.
            return True
        large = max(-low, high) > _STANDARD_SCORES
        problem = (
            f"{key} has floats or signed integers far outside 0..1, and those are not scaled. Declare the "
            "value that is white in fields, as {'kind': 'image', 'max_value': 255}, or give 1 to keep the "
            "scale. If black is not 0, add a 'min_value'."
        )
        self._count(context, Check(problem, 0.25), large, row, span)
        problem = (
            f"{key} seems to be normalised already, and normalize= does that again. Take Normalize out of "
            "the dataset, or pass normalize=None. If its scale is meant, declare the field with max_value 1."
        )
        twice = not large and (low < -0.5 or high > 2) and normalize != Normalization()
        self._count(context, Check(problem, 0.25), twice, row, span)
        return True

    @property
    def needs_host(self) -> bool:
        return self.field.min_value is not None

    def prepare(self, region: np.ndarray, corner: np.ndarray, forward: np.ndarray) -> np.ndarray:
        """Clip before anything is resampled, so that a no-data value does not spread to its neighbours."""
        if self.field.min_value is None:
            return super().prepare(region, corner, forward)
        return _windowed(region, self.field)

    def value_range(self, states: list[PlanState], dtype: np.dtype[Any]) -> float | None:
        if (dtype.kind != "f" and self.field.max_value is None) or self.field.min_value is not None:
            return None
        ops = (op for state in states for s in state.segments for step in s.passes for op in step.ops)
        clamping = (
            op for op in ops if op.code < Opcode.NOISE or (op.code == Opcode.NOISE and op.parameters[0, 4])
        )
        clamped = any(op.keys is None or self.key in op.keys for op in clamping)
        return (self.field.max_value or 1) if clamped else None

    def channels(self, states: list[PlanState], stored: np.ndarray) -> tuple[int, np.ndarray]:
        """Where every view asks for three channels from the start, grey and RGB images can share a batch."""
        requests = []
        for state in states:
            early = [each for each in state.channels if (each.count, each.segment) == (3, 0)]
            requests += [each for each in early if each.keys is None or self.key in each.keys][:1]
        if len(requests) < len(states):
            return super().channels(states, stored)
        grey = np.zeros(len(stored), bool)
        for count, row in zip(*np.unique(stored, return_index=True), strict=True):
            with self.reading(row):
                grey[stored == count] = min(each.colours(self.key, int(count)) for each in requests) == 1
        return 3, grey

    def unit(self, dtype: np.dtype[Any]) -> float:
        if self.field.min_value is not None:
            return 1.0
        return unit_of(dtype) if self.field.max_value is None else 1 / self.field.max_value

    def with_fill(self, form: FieldFormat, unit: np.ndarray) -> FieldFormat:
        """Return `form` with the field's own fill, which is given in stored values, each worth `unit`."""
        if self.field.fill is None:
            return form
        self.refuse(
            unit != unit[0],
            lambda _: (
                "its dtype differs from the other samples', so its fill needs a max_value. Declare one in "
                "fields, or give all samples the same dtype."
            ),
        )
        fill = np.array(self.field.fill)
        colour = fill * unit[0] if self.field.min_value is None else _windowed(fill, self.field)
        return _OwnFill(**vars(form), colour=tuple(colour.tolist()))

    def format(self, channels: int, bounded: np.ndarray, normalize: Normalization) -> FieldFormat:
        normalize, bounded = self.field.normalize or normalize, bounded | (self.field.min_value is not None)
        if max(normalize.mean) > 1 and bounded.any():
            raise ValueError(
                f"normalize's mean is {normalize.mean}, but {self.key!r} is scaled to 0..1 first. Divide the "
                "mean and std by its largest value, such as 255, or declare the field with max_value 1."
            )
        return FieldFormat(self.key, channels, bounded, self.kernel, normalize=normalize)
