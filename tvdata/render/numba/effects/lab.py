"""Taking the lightness out of RGB pixels, and putting another in."""

from collections.abc import Callable

import numpy as np

from tvdata.compiled.jit import inline, part
from tvdata.compiled.simd import clamp, fma, if_less, load, load_rgb, sqrt, store, store_rgb
from tvdata.render.effects.clahe import (
    FROM_XYZ,
    LAB_BLACK,
    LAB_KNEE,
    LAB_SLOPE,
    SRGB_KNEE,
    SRGB_OFFSET,
    SRGB_POWER,
    SRGB_SLOPE,
    TO_XYZ,
)
from tvdata.render.numba.layout import Pointer, Vector

_BLOCK = 240  # Pixels. Short loops overlap their iterations, where one long one would wait for each result.


def _fit(function: Callable[[np.ndarray], np.ndarray], low: float) -> tuple[float, ...]:
    """Return the coefficients of a polynomial of degree 6 that follows `function` from `low` to 1."""
    series = np.polynomial.Chebyshev.interpolate(function, 6, [low, 1])
    return tuple(series.convert(kind=np.polynomial.Polynomial).coef.astype(np.float64).tolist())


# A polynomial follows a power closely if it is given the square root, or the root of that.
_DECODE = _fit(lambda s: s ** (2 * SRGB_POWER - 4), ((SRGB_KNEE + SRGB_OFFSET) / (1 + SRGB_OFFSET)) ** 0.5)
_CUBE_ROOT = _fit(lambda s: s ** (4 / 3), LAB_KNEE**0.25)
_ENCODE = _fit(
    lambda s: s ** (4 / SRGB_POWER) * (1 + SRGB_OFFSET) - SRGB_OFFSET, (SRGB_KNEE / SRGB_SLOPE) ** 0.25
)
_ROOT_KNEE = LAB_KNEE ** (1 / 3)


@inline
def _series(x: Vector, c: tuple[float, ...]) -> Vector:
    return fma(fma(fma(fma(fma(fma(x, c[6], c[5]), x, c[4]), x, c[3]), x, c[2]), x, c[1]), x, c[0])


@inline
def _dot(row: tuple[float, ...], a: Vector, b: Vector, c: Vector) -> Vector:
    return fma(a, row[0], fma(b, row[1], c * row[2]))


@inline
def _decoded(value: Vector) -> Vector:
    value = clamp(value, 0, 1)
    base = fma(value, 1 / (1 + SRGB_OFFSET), SRGB_OFFSET / (1 + SRGB_OFFSET))
    return if_less(SRGB_KNEE, value, _series(sqrt(base), _DECODE) * (base * base), value * (1 / SRGB_SLOPE))


@inline
def _encoded(value: Vector) -> Vector:
    curved = _series(sqrt(sqrt(value)), _ENCODE)
    return clamp(if_less(SRGB_KNEE / SRGB_SLOPE, value, curved, value * SRGB_SLOPE), 0, 1)


@inline
def _root(value: Vector) -> Vector:
    return if_less(LAB_KNEE, value, _series(sqrt(sqrt(value)), _CUBE_ROOT), fma(value, LAB_SLOPE, LAB_BLACK))


@inline
def _cube(root: Vector) -> Vector:
    return if_less(_ROOT_KNEE, root, root * root * root, fma(root, 1 / LAB_SLOPE, -LAB_BLACK / LAB_SLOPE))


@part
def split(image: Pointer, pixels: int, lightness: Pointer) -> None:
    """Write 256 levels of `lightness`. In place of each eight pixels, leave their roots of X, Y and Z."""
    scale = 255 / (1 - LAB_BLACK)
    for start in range(0, pixels, _BLOCK):
        end = min(start + _BLOCK, (pixels + 7) // 8 * 8)
        for i in range(3 * start, 3 * end, 8):
            store(image, i, _decoded(load(image, i)))
        for i in range(3 * start, 3 * end, 24):
            red, green, blue = load_rgb(image, i)
            store(image, i, _dot(TO_XYZ[0], red, green, blue))
            store(image, i + 8, _dot(TO_XYZ[1], red, green, blue))
            store(image, i + 16, _dot(TO_XYZ[2], red, green, blue))
        for i in range(3 * start, 3 * end, 8):
            store(image, i, _root(load(image, i)))
        for x in range(start, end, 8):
            store(lightness, x, fma(load(image, 3 * x + 8), scale, 0.5 - LAB_BLACK * scale))


@part
def join(image: Pointer, pixels: int, lightness: Pointer) -> None:
    """Undo `split`, with the levels that `lightness` now has."""
    for start in range(0, pixels, _BLOCK):
        end = min(start + _BLOCK, (pixels + 7) // 8 * 8)
        for i in range(start, end, 8):
            root = fma(load(lightness, i), (1 - LAB_BLACK) / 255, LAB_BLACK)
            change = root - load(image, 3 * i + 8)
            x, y, z = _cube(load(image, 3 * i) + change), _cube(root), _cube(load(image, 3 * i + 16) + change)
            red, green = _dot(FROM_XYZ[0], x, y, z), _dot(FROM_XYZ[1], x, y, z)
            store_rgb(image, 3 * i, red, green, _dot(FROM_XYZ[2], x, y, z))
        for i in range(3 * start, 3 * end, 8):
            store(image, i, _encoded(load(image, i)))
