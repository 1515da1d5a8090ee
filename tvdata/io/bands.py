"""Choosing among a file's own channels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tvdata import arguments


def parse_bands(bands: Any, mode: str | None) -> tuple[int, ...] | None:
    """Read a `bands` argument."""
    if bands is None:
        return None
    if not arguments.is_sequence(bands) or not len(bands):
        raise TypeError(f"bands must be a list of channel numbers, such as [3, 2, 1], not {bands!r}.")
    if mode is not None:
        raise ValueError(f"bands chooses among a file's own channels, but mode is {mode!r}. Pass mode=None.")
    return tuple(arguments.integer("bands", band, 0) for band in bands)


def bands_of(bands: Any, key: str) -> Any:
    """Return one image field's bands, given those of a source: a list for all fields, or one per key."""
    return bands.get(key) if isinstance(bands, Mapping) else bands


def check_bands(bands: tuple[int, ...] | None, count: int) -> None:
    if bands is not None and max(bands) >= count:
        raise ValueError(f"bands= names band {max(bands)}, but it has {count}, which are counted from 0")


def chosen_bands(pixels: np.ndarray, bands: tuple[int, ...] | None) -> np.ndarray:
    if bands is None:
        return pixels
    check_bands(bands, pixels.shape[2])
    return pixels.take(bands, 2)
