"""Targets for the augmentation presets: sizes that follow from `augment.size`."""

from collections.abc import Sequence

from tvdata.arguments import height_width, positive


def scaled(size: int | Sequence[int], factor: float) -> list[int]:
    """Return `[height, width]`, each times `factor`."""
    return [max(round(side * positive("factor", factor)), 1) for side in height_width("size", size)]


def longer_side(size: int | Sequence[int], factor: float = 1.0) -> int:
    """Return the longer side times `factor`."""
    return max(scaled(size, factor))


def kernel(size: int | Sequence[int], factor: float) -> int:
    """Return the odd number of taps that spans the share `factor` of the shorter side, and at least 3."""
    return max(min(scaled(size, factor)) | 1, 3)
