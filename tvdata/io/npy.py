"""Images and masks in numpy's own file format."""

import io

import numpy as np

from tvdata.fields import is_other_layout

MAGIC = np.lib.format.MAGIC_PREFIX
_EXPECTED = "an HW or HWC array of numbers"


def shape(source: str | bytes, layout: str | None) -> tuple[int, ...]:
    """Return the shape of `load(source, layout)`. Of a file on disk, only the header is read."""
    return _opened(source, layout, mapped=True).shape


def load(source: str | bytes, layout: str | None = None) -> np.ndarray:
    """Return the array at a path, or in a file's bytes, as HW or HWC in native byte order."""
    values = _opened(source, layout, mapped=False)
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def _opened(source: str | bytes, layout: str | None, *, mapped: bool) -> np.ndarray:
    try:
        values: np.ndarray = (
            np.load(io.BytesIO(source))
            if isinstance(source, bytes)
            else np.load(source, "r" if mapped else None)
        )
    except ValueError as error:
        raise ValueError(f"it is truncated, or is not {_EXPECTED} ({error})") from None
    if values.dtype.kind not in "buif" or values.ndim not in (2, 3) or not values.size:
        raise ValueError(f"it holds {values.dtype} of shape {values.shape}, and an image is {_EXPECTED}")
    if values.ndim == 3 and layout is None and is_other_layout(*values.shape[::-1]):
        if len(values) == 1:
            return np.asarray(values[0])
        raise ValueError(
            f"an array is read as HWC, which gives shape {values.shape} {values.shape[2]} channels. Save it "
            "as HWC, or declare its layout in fields, as {'layout': 'chw'}"
        )
    return values.transpose(1, 2, 0) if values.ndim == 3 and layout == "chw" else values
