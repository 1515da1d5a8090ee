"""The steps that a transform can add to a batch's plan."""

from contextlib import AbstractContextManager

import numpy as np
from numpy.typing import ArrayLike

from tvdata import arguments
from tvdata.errors import one_of
from tvdata.plan import matrices
from tvdata.plan.state import PlanState
from tvdata.plan.steps import (
    Border,
    Fill,
    Filter,
    Flip,
    Kernel,
    Keys,
    Opcode,
    Reframe,
    Resize,
    Transpose,
    Warp,
)

PADDING_MODES = ("constant", "edge", "reflect", "symmetric")
_KERNELS = {"nearest": Kernel.NEAREST, "bilinear": Kernel.LINEAR, "bicubic": Kernel.CUBIC}


def kernel_for(interpolation: str) -> Kernel:
    return _KERNELS[arguments.interpolation(interpolation)]


class Plan:
    """What will happen to each sample of a batch. A transform reads sizes from it and adds steps to it.

    A numeric argument is one value for all samples or a `(B,)` array, except that a `fill` is one colour
    for all: a value in 0..1, or one a channel. Geometric steps move all spatial fields together.
    Coordinates are continuous: pixel (0, 0) covers [0, 1) x [0, 1).

    Attributes:
        epoch: The epoch being planned, 0 in evaluation.
    """

    def __init__(self, state: PlanState, epoch: int) -> None:
        self._state = state
        self.epoch = epoch

    def __len__(self) -> int:
        return self._state.count

    @property
    def height(self) -> np.ndarray:
        """`(B,)` heights after the steps so far."""
        return self._state.size[:, 0].copy()

    @property
    def width(self) -> np.ndarray:
        """`(B,)` widths after the steps so far."""
        return self._state.size[:, 1].copy()

    @property
    def active(self) -> np.ndarray:
        """`(B,)` bools: the samples that steps now apply to."""
        return self._state.mask.copy()

    def only(self, mask: ArrayLike) -> AbstractContextManager[None]:
        """Return a context in which steps apply only to the samples whose `mask` is true."""
        self._check_shape("mask", mask)
        return self._state.only(np.broadcast_to(np.asarray(mask, bool), len(self)))

    def crop(
        self,
        top: ArrayLike,
        left: ArrayLike,
        height: ArrayLike,
        width: ArrayLike,
        fill: ArrayLike | None = None,
    ) -> None:
        """Keep a window of whole pixels. It may reach beyond the image if there is a `fill`."""
        state = self._state
        offset, size = self._pairs(top, left, 0), self._size(height, width)
        if fill is None and ((offset < 0) | (offset + size > state.size)).any():
            raise ValueError(f"{state.path} crops beyond the image. Give crop() a fill for what lies there.")
        colour = None if fill is None else arguments.fill(fill)
        state.move(Reframe(state.mask, matrices.axis_aligned(len(self), shift=-offset), size, offset, colour))

    def pad(
        self,
        top: ArrayLike,
        left: ArrayLike,
        bottom: ArrayLike,
        right: ArrayLike,
        fill: ArrayLike = 0.0,
        mode: str = "constant",
    ) -> None:
        """Add pixels on each side: a `"constant"` fill, or by `"edge"`, `"reflect"` or `"symmetric"`."""
        state, border = self._state, Border[one_of("padding_mode", mode, PADDING_MODES).upper()]
        if border != Border.CONSTANT:
            state.start_pass()
        height, width = self.height + top + bottom, self.width + left + right
        self.crop(np.negative(top), np.negative(left), height, width, arguments.fill(fill))
        if border != Border.CONSTANT:
            state.move(
                Resize(state.mask, matrices.identity(len(self)), state.size, Kernel.NEAREST, False, border)
            )

    def resize(
        self, height: ArrayLike, width: ArrayLike, interpolation: str = "bilinear", antialias: bool = True
    ) -> None:
        """Resample to a new size."""
        state, size = self._state, self._size(height, width)
        matrix = matrices.axis_aligned(len(self), size / state.size)
        state.move(Resize(state.mask, matrix, size, kernel_for(interpolation), antialias))

    def flip(self, *, vertical: bool = False) -> None:
        """Mirror left and right, or top and bottom."""
        state, axis = self._state, 0 if vertical else 1
        mirrors = ((np.arange(2) == axis)[:, None] & state.mask).T
        matrix = matrices.axis_aligned(len(self), 1 - 2 * mirrors, state.size * mirrors)
        state.move(Flip(state.mask, matrix, state.size, axis))

    def rotate90(self, turns: ArrayLike) -> None:
        """Turn anticlockwise by a number of right angles, without resampling."""
        self._check_shape("turns", turns)
        state, quarter = self._state, np.mod(turns, 4)
        with self.only(quarter % 2 == 1):
            matrix = matrices.identity(len(self))
            matrix[state.mask, :2, :2] = [[0, 1], [1, 0]]
            state.move(Transpose(state.mask, matrix, self._size(self.width, self.height)))
        with self.only((quarter == 1) | (quarter == 2)):
            self.flip(vertical=True)
        with self.only(quarter >= 2):
            self.flip()

    def rotate(self, degrees: ArrayLike, interpolation: str = "bilinear", fill: ArrayLike = 0.0) -> None:
        """Turn anticlockwise about the centre, keeping the size."""
        self._check_shape("degrees", degrees)
        matrix = matrices.affine(self._state.size[:, ::-1] / 2, np.negative(degrees))
        self.warp(matrix, interpolation=interpolation, fill=fill)

    def warp(
        self,
        matrix: ArrayLike,
        height: ArrayLike | None = None,
        width: ArrayLike | None = None,
        *,
        interpolation: str = "bilinear",
        fill: ArrayLike = 0.0,
        antialias: bool = True,
        dark_rim: bool = True,
    ) -> None:
        """Map each (x, y, 1) by a `(3, 3)` or `(B, 3, 3)` matrix, onto a canvas of the same or a new size.

        torchvision darkens the one pixel in which an image fades into a fill. `dark_rim=False` does not.
        """
        self._check_shape("matrix", matrix, (3, 3))
        state = self._state
        forward = np.where(state.mask[:, None, None], np.asarray(matrix, np.float64), np.eye(3))
        if not np.isfinite(forward).all() or (np.abs(np.linalg.det(forward)) < 1e-12).any():
            raise ValueError(f"{state.path} gave warp() a matrix that cannot be inverted.")
        depth = (forward[:, 2, :2] * state.size[:, ::-1] / 2).sum(1) + forward[:, 2, 2]
        forward /= np.where(depth == 0, 1, depth)[:, None, None]
        size = self._size(self.height if height is None else height, self.width if width is None else width)
        kernel = kernel_for(interpolation)
        state.move(Warp(state.mask, forward, size, kernel, antialias, arguments.fill(fill), dark_rim))

    def scale_values(self, gain: ArrayLike, bias: ArrayLike = 0.0, *, keys: Keys = None) -> None:
        """Replace each image value by `gain * value + bias`, clamped to 0..1. All channels get the same."""
        self._check_shape("gain", gain)
        self._check_shape("bias", bias)
        self._state.op(Opcode.SCALE, gain, bias, keys=arguments.keys(keys))

    def mix_channels(self, matrix: ArrayLike, bias: ArrayLike = 0.0, *, keys: Keys = None) -> None:
        """Replace each RGB pixel by `matrix @ pixel + bias`, clamped to 0..1. Grey images stay as they are.

        `matrix` is `(3, 3)` or `(B, 3, 3)`, and `bias` a number, `(3,)` or `(B, 3)`.
        """
        self._check_shape("matrix", matrix, (3, 3))
        rows = np.empty((len(self), 3, 4))
        rows[..., :3], rows[..., 3] = matrix, bias
        self._state.op(Opcode.MATRIX, rows.reshape(-1, 12), keys=arguments.keys(keys))

    def convolve(self, taps_y: ArrayLike, taps_x: ArrayLike, *, keys: Keys = None) -> None:
        """Filter images along each axis by `(k,)` or `(B, k)` taps, k being odd, with reflected edges."""
        state, one = self._state, np.ones((len(self), 1))
        down, across = one * np.atleast_1d(taps_y), one * np.atleast_1d(taps_x)
        if down.shape[1] % 2 == 0 or across.shape[1] % 2 == 0:
            raise ValueError(f"{state.path} gave convolve() an even number of taps. It needs a middle one.")
        for first, second in ((down, one), (one, across)):
            state.filter(Filter(state.mask, arguments.keys(keys), first, second, np.zeros(len(self)), False))

    def _displace(
        self,
        grids: dict[int, np.ndarray],
        spacing: int,
        interpolation: str,
        fill: Fill,
        dark_rim: bool = True,
    ) -> None:
        state, matrix, kernel = self._state, matrices.identity(len(self)), kernel_for(interpolation)
        state.start_pass()
        state.move(Warp(state.mask, matrix, state.size, kernel, False, fill, dark_rim, grids, spacing))
        state.seal()

    def _check_shape(self, name: str, value: ArrayLike, each: tuple[int, ...] = ()) -> None:
        if np.shape(value) not in (each, (len(self), *each), (1, *each)):
            raise ValueError(
                f"{self._state.path} gave the plan a {name} of shape {np.shape(value)}. It takes {each} for "
                f"all samples, or {(len(self), *each)} for one a sample."
            )

    def _pairs(self, y: ArrayLike, x: ArrayLike, otherwise: ArrayLike) -> np.ndarray:
        pairs = np.empty((len(self), 2), np.int64, order="F")
        try:
            pairs[:, 0], pairs[:, 1] = y, x
        except ValueError:
            for value in (y, x):
                self._check_shape("length", value)
            raise
        return np.where(self._state.mask[:, None], pairs, otherwise)

    def _size(self, height: ArrayLike, width: ArrayLike) -> np.ndarray:
        size = self._pairs(height, width, self._state.size)
        if size.min() < 1:
            row = size.min(1).argmin()
            raise ValueError(
                f"{self._state.path} would make sample {self._state.indices[row]} "
                f"{size[row, 0]}x{size[row, 1]} pixels, from {self.height[row]}x{self.width[row]}. "
                "Both sides must stay at least 1."
            )
        return size
