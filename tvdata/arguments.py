"""Checks that turn users' arguments, OmegaConf's containers included, into plain values."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from tvdata.errors import one_of

INTERPOLATIONS = ("nearest", "bilinear", "bicubic")
_PILLOW_INTERPOLATIONS = dict(enumerate(("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")))


def is_sequence(value: object) -> bool:
    """Tell whether `value` is a list-like of values, which a string is not."""
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def is_albumentations(value: object) -> bool:
    """Tell whether `value` is one of Albumentations' transforms, or of a subclass of one."""
    return any(base.__module__.startswith("albumentations.") for base in type(value).__mro__)


def _bounds(low: float, high: float) -> str:
    if low == -math.inf:
        return f" of at most {high:.15g}" if high < math.inf else ""
    return f" from {low:.15g} to {high:.15g}" if high < math.inf else f" of at least {low:.15g}"


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """Return `value` as a finite float within `low` and `high`, both included."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number{_bounds(low, high)}, not {value!r}.")
    if not (math.isfinite(value) and low <= float(value) <= high):
        raise ValueError(f"{name} must be a finite number{_bounds(low, high)}, not {value!r}.")
    return float(value)


def positive(name: str, value: Any) -> float:
    """Return `value` as a float above 0."""
    if number(name, value) <= 0:
        raise ValueError(f"{name} must be above 0, not {value!r}.")
    return float(value)


def integer(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> int:
    """Return `value` as an int within `low` and `high`, both included."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer{_bounds(low, high)}, not {value!r}.")
    if not low <= int(value) <= high:
        raise ValueError(f"{name} must be an integer{_bounds(low, high)}, not {value!r}.")
    return int(value)


def flag(name: str, value: Any) -> bool:
    """Return `value` as a bool, refusing anything that merely has a truth value."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def numbers(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> tuple[float, ...]:
    """Return one number, or a non-empty sequence of them, as a tuple."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    values = value if is_sequence(value) and len(value) else [value]
    return tuple(number(name, item, low, high) for item in values)


def interval(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> tuple[float, float]:
    """Return a `(min, max)` pair within `low` and `high`."""
    if not is_sequence(value) or len(value) != 2:
        raise ValueError(f"{name} must be a (min, max) pair, not {value!r}.")
    first, last = numbers(name, value, low, high)
    if first > last:
        raise ValueError(f"{name} must be (min, max) in that order, not {value!r}.")
    return first, last


def interval_or_fixed(name: str, value: Any, low: float) -> tuple[float, float]:
    """Return a `(min, max)` pair of at least `low`, for which one number may stand."""
    values = numbers(name, value, low)
    return interval(name, values * 2 if len(values) == 1 else value, low)


def symmetric(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> tuple[float, float]:
    """Return a `(min, max)` pair within `low` and `high`. A single number `x` stands for `(-x, x)`."""
    if is_sequence(value):
        return interval(name, value, low, high)
    limit = number(name, value, 0, min(high, -low))
    return -limit, limit


def height_width(name: str, value: Any) -> tuple[int, int]:
    """Return a size given as one side or as `(height, width)`."""
    sides = list(value) if is_sequence(value) else [value]
    if len(sides) not in (1, 2):
        raise ValueError(f"{name} must be one side or (height, width), not {value!r}.")
    sides = [int(side) if isinstance(side, float) and side.is_integer() else side for side in sides]
    return integer(name, sides[0], 1), integer(name, sides[-1], 1)


def fill(value: Any, name: str = "fill") -> tuple[float, ...] | Literal["mean"]:
    """Return a fill: a colour, or `"mean"` for the one that is 0 after normalisation."""
    if not isinstance(value, str):
        return colour(value, name)
    if value != "mean":
        raise ValueError(f"{name} must be a value in 0..1, one per channel, or 'mean', not {value!r}.")
    return "mean"


def colour(value: Any, name: str = "fill") -> tuple[float, ...]:
    """Return a colour: one value in 0..1, or one per channel."""
    if isinstance(value, Mapping):
        raise TypeError(
            f"{name} sets only the colour of images. Masks are filled with their field's ignore_index, and "
            "dense fields with their field's fill."
        )
    values = numbers(name, 0 if value is None else value)
    if not all(0 <= item <= 1 for item in values):
        raise ValueError(
            f"{name} is in 0..1, but got {value!r}. Divide 8-bit values by 255. For a fill in an image's "
            "stored units, give its field the option 'fill'."
        )
    return values


def interpolation(value: Any) -> str:
    """Return an interpolation's name, given that, torchvision's enum member or Pillow's constant."""
    name = getattr(value, "value", value)
    if type(name) is int:
        name = _PILLOW_INTERPOLATIONS.get(name, name)
    elif isinstance(name, str):
        name = name.lower().removesuffix("-exact").removesuffix("_exact")
    return str(one_of("interpolation", name, INTERPOLATIONS))


def keys(value: Any) -> tuple[str, ...] | None:
    """Return the image keys that a step is limited to, or `None` for all."""
    if value is None:
        return None
    names = tuple(value) if is_sequence(value) else (value,)
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"keys must name one or more image fields, not {value!r}.")
    return names


def no_labels_getter(value: Any, kind: str) -> None:
    """Refuse a `labels_getter` of torchvision's that would pick other values than the fields of `kind`."""
    if value not in ("default", None):
        raise ValueError(
            f"labels_getter must be 'default' or None, not {value!r}. Declare the keys that it would pick "
            f"instead, as in fields={{'key': {kind!r}}}."
        )
