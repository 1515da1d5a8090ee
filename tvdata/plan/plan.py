"""The steps that a transform can add to a batch's plan."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tvdata import arguments
from tvdata.errors import one_of
from tvdata.fields import LARGEST_ID
from tvdata.io.block_counts import Classes
from tvdata.plan import masks, matrices, pasting
from tvdata.plan.layers import Layer, placed
from tvdata.plan.mask_reader import MaskReader
from tvdata.plan.random import Rng
from tvdata.plan.state import PlanState
from tvdata.plan.steps import (
    LUMA,
    Border,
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


def _border(name: str) -> Border:
    return Border[one_of("padding_mode", name, PADDING_MODES).upper()]


def _seeds(rng: Rng) -> dict[str, np.ndarray]:
    """Return two seeds per sample, each small enough for a float32 table."""
    return dict(zip(("first_seed", "second_seed"), rng.integers(0, 2**24, 2).T, strict=True))


class Plan:
    """The steps that each sample of a batch will go through. A transform reads sizes here and adds steps.

        def plan(self, plan, rng):
            plan.rotate(rng.uniform(-10, 10))
            with plan.only(plan.width > plan.height):
                plan.resize(224, 224)

    No method touches a pixel: the steps are recorded, and rendered later. In shapes, `B` is the number of
    samples, which is `len(plan)`, and `n` is the number of instances (objects) in the whole batch.

    A numeric argument is one value for all samples, or a `(B,)` array with one per sample. The exception is
    `fill`, which is one colour for all samples: a value in 0..1, one per channel, or `"mean"`, which is 0
    after normalisation.

    Geometric steps move all spatial fields together. Coordinates are continuous, so pixel (0, 0) covers [0,
    1) x [0, 1). If a field is given at a `stride`, offsets and sizes are rounded to whole pixels of that
    field. Steps on pixel values change only the image fields, or those of them that `keys` names.

    Attributes:
        epoch: The epoch that is being planned. In evaluation it is 0.
    """

    def __init__(self, state: PlanState, epoch: int) -> None:
        self._state = state
        self.epoch = epoch

    def __len__(self) -> int:
        return self._state.count

    @property
    def height(self) -> np.ndarray:
        """The `(B,)` heights of the images after the steps so far."""
        return self._state.size[:, 0].copy()

    @property
    def width(self) -> np.ndarray:
        """The `(B,)` widths of the images after the steps so far."""
        return self._state.size[:, 1].copy()

    @property
    def size(self) -> np.ndarray:
        """The `(B, 2)` heights and widths of the images after the steps so far."""
        return self._state.size.copy("K")

    @property
    def grid(self) -> int:
        """The multiple to which crops are rounded. It is 1 unless a field is given at its `stride`."""
        return self._state.grid

    @property
    def length(self) -> np.ndarray:
        """The `(B,)` numbers of frames in the clips after the steps so far."""
        return self._state.frames().lengths.copy()

    @property
    def indices(self) -> np.ndarray:
        """The `(B,)` indices of the samples in their dataset."""
        return self._state.indices.copy()

    @property
    def matrix(self) -> np.ndarray:
        """The `(B, 3, 3)` matrices from original (x, y, 1) to current coordinates, ignoring `displace`."""
        return self._state.forward.copy()

    @property
    def has_targets(self) -> bool:
        """Whether the samples have fields that follow the geometry, such as masks, boxes or keypoints."""
        return self._state.has_targets

    @property
    def boxes(self) -> np.ndarray:
        """The `(n, 4)` xyxy boxes of the whole batch after the steps so far, from the first boxes field.

        If the samples have oriented boxes, these are the upright boxes around them.
        """
        return self._state.boxed().boxes

    @property
    def box_sides(self) -> np.ndarray:
        """The `(n, 2)` widths and heights of `boxes`. Oriented boxes are measured along their own sides."""
        return self._state.boxed().sides

    @property
    def keypoints(self) -> np.ndarray:
        """The `(n, K, 3)` x, y and visibility of the first keypoints field, after the steps so far.

        A flip has mirrored the coordinates, but its `flip_pairs` are not swapped yet.
        """
        path, instances = self._state.path, self._state.instances
        if len(instances) and not instances.keypoints:
            raise ValueError(
                f"{path} needs keypoints. Add them to the samples, or declare their key in fields."
            )
        return next(iter(instances.keypoints.values()), np.zeros((0, 0, 3))).copy()

    @property
    def mask_boxes(self) -> np.ndarray:
        """The `(n, 4)` xyxy boxes around the masks of the first instance masks field, all 0 if empty."""
        return masks.current(self._state).boxes()

    @property
    def visibility(self) -> np.ndarray:
        """The `(n,)` fraction of each of `boxes` that the steps so far have left in view.

        For `paste`, the uncovered fraction of the mask counts. The fractions of successive steps multiply.
        """
        return self._state.boxed().visibility.copy()

    @property
    def has_boxes(self) -> bool:
        """Whether the samples have a field of boxes."""
        return bool(self._state.instances.outlines)

    @property
    def owners(self) -> np.ndarray:
        """For each of the `n` instances, the row of its sample in the batch. The rows are ascending."""
        return self._state.instances.owner.copy()

    @property
    def instance_ids(self) -> np.ndarray:
        """The `(n,)` numbers that the instances had when the batch was read, which no step changes."""
        return self._state.instances.source.copy()

    @property
    def active(self) -> np.ndarray:
        """The `(B,)` bools that say which samples the next step applies to, under `p` and `only`."""
        return self._state.mask.copy()

    @property
    def ignore_index(self) -> int:
        """The id of unlabelled pixels in the first mask field."""
        return self._state.stored_masks().ignore_index

    def read_mask(self, y: ArrayLike, x: ArrayLike) -> np.ndarray:
        """Return the `(B, k)` class ids that the first mask field has at some pixels after the steps so far.

        `y` and `x` are `(k,)` or `(B, k)`. Pixels beyond the image, and those of samples that are not
        `active`, read as `ignore_index`.
        """
        places = np.empty((2, len(self), np.atleast_1d(y).shape[-1]))
        for axis, (name, value) in enumerate({"y": y, "x": x}.items()):
            self._check_shape(name, value, places.shape[2:])
            places[axis] = value
        return MaskReader(self._state).read(*np.floor(places))

    def find_in_mask(self, rng: Rng, ids: Sequence[int], *, invert: bool = False) -> np.ndarray:
        """Return the `(B, 2)` y and x of a random pixel per sample whose class id is one of `ids`.

        It looks at the first mask field after the steps so far. With `invert`, it finds a pixel whose id is
        not in `ids`. A sample that has no such pixel, or is not `active`, gets -1.
        """
        classes = Classes(tuple(np.ravel(ids).tolist()), invert)
        return MaskReader(self._state).find(rng, classes)

    def only(self, mask: ArrayLike) -> AbstractContextManager[None]:
        """Return a context manager inside which steps apply only to the samples whose `mask` is true."""
        self._check_shape("mask", mask)
        return self._state.only(np.broadcast_to(np.asarray(mask, bool), len(self)))

    def choose(self, choice: ArrayLike, alternatives: Sequence[Callable[[], object]]) -> None:
        """Give each sample the steps that the function `alternatives[choice]` adds.

        `choice` has one index per sample, and a sample whose index is negative or too large gets no step.
        Every function is called once. Alternatives share their passes over the pixels, which steps under
        successive calls of `only` do not.
        """
        self._check_shape("choice", choice)
        chosen = np.asarray(choice)
        self._state.branches([(chosen == number, add) for number, add in enumerate(alternatives)])

    def require_one_size(self) -> None:
        """Raise a `ValueError` that says what to do, unless all images have the same size."""
        self._state.require_one_size(self._state.path)

    def keep_instances(self, keep: ArrayLike) -> None:
        """Keep the instances whose entry in the `(n,)` bools `keep` is true, and drop the rest everywhere."""
        state, kept = self._state, np.asarray(keep)
        self._check_bools("keep_instances", kept)
        state.instances = state.instances[kept.astype(bool) | ~state.mask[state.instances.owner]]

    def set_boxes(self, boxes: ArrayLike) -> None:
        """Replace the first field of upright boxes by `(n, 4)` xyxy boxes, which are clipped to the image.

        An instance whose new box has no area is dropped.
        """
        state, given = self._state, np.asarray(boxes, np.float64)
        instances = state.boxed()
        if given.shape != (len(instances), 4) or not np.isfinite(given).all():
            raise ValueError(
                f"{state.path} gave set_boxes() values of shape {given.shape}. It takes finite ones of shape "
                f"{(len(instances), 4)}, one box per instance that the plan has at this step."
            )
        if len(instances):
            state.instances = instances.with_boxes(given, state.mask, state.size)

    def select_frames(self, frames: ArrayLike) -> None:
        """Keep the frames of each clip that the `(T,)` or `(B, T)` indices name, in that order.

        Indices count from 0 and may repeat. Only those frames are decoded. Other fields stay as they are.
        """
        state, given = self._state, np.asarray(frames)
        if given.dtype.kind not in "iu" or given.ndim not in (1, 2) or not given.size:
            raise ValueError(
                f"{state.path} gave select_frames() {given.dtype} values of shape {given.shape}. It takes "
                "integers of shape (T,) or (B, T)."
            )
        self._check_shape("choice of frames", given, given.shape[-1:])
        places, length = np.broadcast_to(given.astype(np.int64), (len(self), given.shape[-1])), self.length
        outside = ((places < 0) | (places >= length[:, None])) & state.mask[:, None]
        for row, column in np.argwhere(outside)[:1]:
            raise ValueError(
                f"{state.path} selects frame {places[row, column]} of sample {state.indices[row]}, which has "
                f"{length[row]} frames. Keep the numbers from 0 to plan.length - 1."
            )
        state.timeline = state.frames().selected(places, state.mask)

    def occlude(self, top: ArrayLike, left: ArrayLike, height: ArrayLike, width: ArrayLike) -> None:
        """Treat a rectangle as hidden, without changing a pixel of any field.

        Keypoints in it become invisible. Boxes shrink to what is left of them, and an instance whose box is
        wholly hidden is dropped.
        """
        state = self._state
        if len(state.instances):
            state.instances = state.instances.covered(self._area(top, left, height, width))

    def crop(
        self,
        top: ArrayLike,
        left: ArrayLike,
        height: ArrayLike,
        width: ArrayLike,
        fill: ArrayLike | None = None,
    ) -> None:
        """Crop a window of whole pixels. It may reach beyond the image if a `fill` is given."""
        state = self._state
        offset, size = self._pairs(top, left, 0), self._size(height, width)
        if fill is None and ((offset < 0) | (offset + size > state.size)).any():
            raise ValueError(f"{state.path} crops beyond the image. Give crop() a fill for what lies there.")
        if state.grid > 1:
            offset, size = state.snapped(offset), state.granted(size)
            offset = np.minimum(offset, state.size - size) if fill is None else offset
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
        """Add pixels on each side. `mode` is `"constant"`, `"edge"`, `"reflect"` or `"symmetric"`."""
        state, border = self._state, _border(mode)
        if border != Border.CONSTANT:
            state.start_pass()
        height, width = self.height + top + bottom, self.width + left + right
        self.crop(np.negative(top), np.negative(left), height, width, arguments.fill(fill))
        if border != Border.CONSTANT:
            state.move(
                Resize(state.mask, matrices.identity(len(self)), state.size, Kernel.NEAREST, False, border)
            )

    def pad_to(self, height: ArrayLike, width: ArrayLike, fill: ArrayLike = 0.0) -> None:
        """Pad at the right and bottom up to a size. `batch["tvdata"]["size"]` keeps the unpadded size."""
        content = self._state.content_size
        self.crop(0, 0, height, width, arguments.fill(fill))
        self._state.content_size = np.minimum(content, self._state.size)

    def resize(
        self, height: ArrayLike, width: ArrayLike, interpolation: str = "bilinear", antialias: bool = True
    ) -> None:
        """Resample to a new size."""
        state, size = self._state, self._state.granted(self._size(height, width))
        matrix = matrices.axis_aligned(len(self), size / state.size)
        state.move(Resize(state.mask, matrix, size, kernel_for(interpolation), antialias))

    def flip(self, *, vertical: bool = False) -> None:
        """Mirror left and right, or top and bottom."""
        state, axis = self._state, 0 if vertical else 1
        mirrors = ((np.arange(2) == axis)[:, None] & state.mask).T
        matrix = matrices.axis_aligned(len(self), 1 - 2 * mirrors, state.size * mirrors)
        state.move(Flip(state.mask, matrix, state.size, axis))

    def transpose(self) -> None:
        """Swap rows and columns."""
        state, matrix = self._state, matrices.identity(len(self))
        matrix[state.mask, :2, :2] = [[0, 1], [1, 0]]
        state.move(Transpose(state.mask, matrix, self._size(self.width, self.height)))

    def rotate90(self, turns: ArrayLike) -> None:
        """Turn anticlockwise by a number of right angles, without resampling."""
        self._check_shape("turns", turns)
        quarter = np.mod(turns, 4)
        with self.only(quarter % 2 == 1):
            self.transpose()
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
        padding_mode: str = "constant",
        antialias: bool = True,
        dark_rim: bool = True,
    ) -> None:
        """Map each (x, y, 1) by a `(3, 3)` or `(B, 3, 3)` matrix, onto a canvas of the same or a new size.

        The matrix maps input to output coordinates. Beyond the image lies `fill`, unless `padding_mode` is
        one of the other modes of `pad`. With `dark_rim`, the one pixel in which the image fades into the fill
        is darkened, as it is in torchvision.
        """
        self._check_shape("matrix", matrix, (3, 3))
        state = self._state
        forward = np.where(state.mask[:, None, None], np.asarray(matrix, np.float64), np.eye(3))
        if not np.isfinite(forward).all() or (np.abs(np.linalg.det(forward)) < 1e-12).any():
            raise ValueError(f"{state.path} gave warp() a matrix that cannot be inverted.")
        depth = (forward[:, 2, :2] * state.size[:, ::-1] / 2).sum(1) + forward[:, 2, 2]
        forward /= np.where(depth == 0, 1, depth)[:, None, None]
        size = self._canvas(height, width)
        kernel, colour, border = kernel_for(interpolation), arguments.fill(fill), _border(padding_mode)
        if border != Border.CONSTANT:
            state.start_pass()
        state.move(Warp(state.mask, forward, size, kernel, antialias, colour, dark_rim, border=border))

    def displace(
        self,
        grids: Mapping[int, np.ndarray],
        spacing: int = 1,
        *,
        interpolation: str = "bilinear",
        fill: ArrayLike = 0.0,
        padding_mode: str = "constant",
        dark_rim: bool = True,
    ) -> None:
        """Read each output pixel from its own position in the input plus a smoothly varying (x, y) offset.

        `grids` maps rows of the batch to `(rows, columns, 2)` offsets in pixels. Node (i, j) belongs to pixel
        (i * spacing, j * spacing). Offsets are interpolated between the nodes, and constant beyond them. The
        other arguments are those of `warp`.
        """
        state, kernel = self._state, kernel_for(interpolation)
        spacing = arguments.integer("spacing", spacing, 1)
        grids = {row % len(self): np.asarray(grid) for row, grid in grids.items() if state.mask[row]}
        for grid in grids.values():
            if grid.shape[2:] != (2,) or not grid.size or not np.isfinite(grid.sum()):
                raise ValueError(
                    f"{state.path} gave displace() a grid of shape {grid.shape}. It takes finite offsets "
                    "of shape (rows, columns, 2)."
                )
        still, colour, border = matrices.identity(len(self)), arguments.fill(fill), _border(padding_mode)
        state.start_pass()
        state.move(
            Warp(state.mask, still, state.size, kernel, False, colour, dark_rim, grids, spacing, border)
        )
        state.seal()

    def scale_values(self, gain: ArrayLike, bias: ArrayLike = 0.0, *, keys: Keys = None) -> None:
        """Replace each value of every image channel by `gain * value + bias`, clamped to 0..1."""
        self._op(Opcode.SCALE, keys, gain=gain, bias=bias)

    def mix_channels(self, matrix: ArrayLike, bias: ArrayLike = 0.0, *, keys: Keys = None) -> None:
        """Replace each RGB pixel by `matrix @ pixel + bias`, clamped to 0..1. Grey images stay as they are.

        `matrix` is `(3, 3)` or `(B, 3, 3)`, and `bias` a number, `(3,)` or `(B, 3)`.
        """
        self._check_shape("matrix", matrix, (3, 3))
        rows = np.empty((len(self), 3, 4))
        rows[..., :3], rows[..., 3] = matrix, bias
        self._state.op(Opcode.MATRIX, rows.reshape(-1, 12), keys=arguments.keys(keys))

    def adjust_hue(self, turns: ArrayLike, *, keys: Keys = None) -> None:
        """Shift the hue by `turns`, a fraction of the colour wheel. Grey images stay as they are."""
        self._op(Opcode.HUE, keys, turns=turns)

    def shift_hsv(
        self, turns: ArrayLike, saturation: ArrayLike, value: ArrayLike, *, keys: Keys = None
    ) -> None:
        """Shift the hue by `turns`, and add to saturation and value within 0..1. Grey pixels stay grey."""
        self._op(Opcode.HUE, keys, turns=turns, saturation=saturation, value=value)

    def adjust_contrast(self, factor: ArrayLike, *, keys: Keys = None) -> None:
        """Scale each value's distance from the image's mean grey, and clamp to 0..1."""
        self._op(Opcode.CONTRAST, keys, factor=factor)

    def adjust_gamma(self, gamma: ArrayLike, gain: ArrayLike = 1.0, *, keys: Keys = None) -> None:
        """Replace each image value by `gain * value ** gamma`, clamped to 0..1."""
        self._op(Opcode.GAMMA, keys, gamma=gamma, gain=gain)

    def adjust_sharpness(self, factor: ArrayLike, *, keys: Keys = None) -> None:
        """Scale each value's distance from a light blur, and clamp to 0..1. Edge pixels keep their values."""
        self._check_shape("factor", factor)
        # The blur is a 3x3 box plus four times the pixel, over 13.
        box, blurred = np.ones((len(self), 3)), np.broadcast_to(np.subtract(1, factor), len(self)) / 13
        across, centre = box * blurred[:, None], np.add(factor, 4 * blurred)
        self._state.filter(Filter(self._state.mask, arguments.keys(keys), box, across, centre, True))
        self.scale_values(1, keys=keys)

    def solarize(
        self, threshold: ArrayLike, lift: ArrayLike = 0.0, *, invert: bool = True, keys: Keys = None
    ) -> None:
        """Add `lift` to the values below a threshold, and invert the others unless `invert` is false."""
        self._op(Opcode.SOLARIZE, keys, threshold=threshold, lift=lift, invert=not invert)

    def posterize(self, bits: ArrayLike, *, keys: Keys = None) -> None:
        """Round to 8 bits and keep the highest `bits` of them."""
        self._op(Opcode.POSTERIZE, keys, bits=2.0 ** (8 - np.clip(bits, 0, 8)))

    def autocontrast(self, *, keys: Keys = None) -> None:
        """Stretch each channel to span 0..1."""
        self._op(Opcode.AUTOCONTRAST, keys)

    def equalize(self, *, keys: Keys = None) -> None:
        """Round to 8 bits and flatten each channel's histogram."""
        self._op(Opcode.EQUALIZE, keys)

    def add_noise(
        self, rng: Rng, sigma: ArrayLike, mean: ArrayLike = 0.0, *, clip: bool = True, keys: Keys = None
    ) -> None:
        """Add Gaussian noise to every value, and clamp to 0..1 if `clip`. It differs per image field."""
        named, fields = arguments.keys(keys), self._state.image_keys
        others = [key for key in fields if named is None or key in named][1:]
        first = tuple(key for key in named or fields if key not in others) if others else named
        for own, stream in [(first, rng), *(((key,), rng.child(f"field {key}")) for key in others)]:
            self._op(Opcode.NOISE, own, **_seeds(stream), mean=mean, sigma=sigma, clip=clip)

    def erase(
        self,
        top: ArrayLike,
        left: ArrayLike,
        height: ArrayLike,
        width: ArrayLike,
        fill: ArrayLike | Rng = 0.0,
        *,
        fill_mask: int | None = None,
        keys: Keys = None,
    ) -> None:
        """Overwrite a rectangle of the images, as far as it lies on them.

        An `Rng` as the `fill` draws noise that is N(0, 1) after normalisation. With `fill_mask`, masks get
        that class id there, and instance masks are cleared. Other fields stay as they are.
        """
        seeds = _seeds(fill).values() if isinstance(fill, Rng) else (0, 0)
        value = "random" if isinstance(fill, Rng) else arguments.fill(fill)
        edges = self._area(top, left, height, width).T
        targets: dict[str, float] = {}
        if fill_mask is not None:
            class_id = arguments.integer("fill_mask", fill_mask, -LARGEST_ID, LARGEST_ID)
            targets = {key: class_id * (kind == "mask") for key, kind in self._state.mask_kinds.items()}
        self._state.op(Opcode.ERASE, *edges, *seeds, keys=arguments.keys(keys), value=value, targets=targets)

    def to_rgb(self, *, drop_alpha: bool = False, keys: Keys = None) -> None:
        """Give grey images three equal channels. It applies to all samples, active or not."""
        self._state.widen(arguments.keys(keys), drops_alpha=drop_alpha)

    def to_grayscale(self, *, keys: Keys = None) -> None:
        """Convert RGB to one grey channel. Under a probability or `only`, three equal channels are kept."""
        self.mix_channels([LUMA] * 3, keys=keys)
        if not self._state.conditional:
            self._state.narrow(arguments.keys(keys))

    def convolve(
        self, taps_y: ArrayLike, taps_x: ArrayLike, *, center: ArrayLike | None = None, keys: Keys = None
    ) -> None:
        """Filter images along each axis by `(k,)` or `(B, k)` weights, where k is odd. Edges are reflected.

        With `center`, that multiple of the unfiltered pixel is added. The result is not clamped.
        """
        state, one = self._state, np.ones((len(self), 1))
        down, across = one * np.atleast_1d(taps_y), one * np.atleast_1d(taps_x)
        if down.shape[1] % 2 == 0 or across.shape[1] % 2 == 0:
            raise ValueError(f"{state.path} gave convolve() an even number of taps. It must be odd.")
        if center is not None:
            self._check_shape("center", center)
        own = np.full(len(self), 0 if center is None else center, np.float64)
        for first, second in [(down, one), (one, across)] if center is None else [(down, across)]:
            state.filter(Filter(state.mask, arguments.keys(keys), first, second, own, False))

    def convolve_sparse(self, dy: ArrayLike, dx: ArrayLike, weights: ArrayLike, *, keys: Keys = None) -> None:
        """Replace each pixel by the weighted sum of the pixels that lie `dy` below and `dx` right of it.

        Each argument is `(k,)` or `(B, k)`, and the offsets are whole numbers. Edges are reflected, and the
        result is not clamped.
        """
        taps = np.empty((len(self), np.atleast_1d(weights).shape[-1], 3), np.float32)
        for column, (name, value) in enumerate({"dy": dy, "dx": dx, "weights": weights}.items()):
            self._check_shape(name, value, taps.shape[1:2])
            taps[..., column] = value
        self._check_whole("offset", taps[..., :2], -1024, 1024)
        self._state.op(Opcode.CONVOLVE, taps.reshape(len(self), -1), keys=arguments.keys(keys))

    def median(self, size: int, *, keys: Keys = None) -> None:
        """Replace each value by the median of its channel in an odd square around it, with repeated edges.

        An image that was read as 8-bit is first clamped to 0..1 and rounded to 8 bits.
        """
        if arguments.integer(f"{self._state.path}'s median size", size, 3, 99) % 2 == 0:
            raise ValueError(f"{self._state.path} gave median() the size {size}. It must be odd.")
        self._op(Opcode.MEDIAN, keys, size=size)

    def jpeg(self, quality: ArrayLike, *, keys: Keys = None) -> None:
        """Round grey or RGB images to 8 bits, and add the artefacts of a JPEG `quality` from 1 to 100."""
        self._check_shape("quality", quality)
        self._check_whole("quality", np.broadcast_to(quality, len(self)), 1, 100)
        self._op(Opcode.JPEG, keys, quality=quality)

    def clahe(self, clip_limit: ArrayLike, rows: int = 8, columns: int = 8, *, keys: Keys = None) -> None:
        """Equalise the lightness of grey or RGB images in 256 levels, tile by tile, as OpenCV does.

        A histogram's bins are limited to `clip_limit` times their mean height.
        """
        for name, tiles in {"rows": rows, "columns": columns}.items():
            arguments.integer(f"{self._state.path}'s {name} of tiles", tiles, 1, 256)
        self._op(Opcode.CLAHE, keys, clip_limit=clip_limit, rows=rows, columns=columns)

    def call(self, fn: Callable[[Any], Any], rng: Rng, *, keys: Keys = None) -> None:
        """Run a function on the batch's images, as `Batched` does. It must be the transform's `self.fn`."""
        state = self._state
        if getattr(state.transform, "fn", None) != fn:
            raise TypeError(
                f"{state.path} plans a function that the pipeline cannot find. Keep it in the transform's "
                "attribute fn. To build on Batched, subclass Compose, and call super().plan(plan, rng)."
            )
        state.call(arguments.keys(keys), sum(rng.integers(0, 2**53).tolist()) % 2**63)

    def mix(
        self,
        layers: Sequence[Layer],
        height: ArrayLike | None = None,
        width: ArrayLike | None = None,
        fill: ArrayLike = 0.0,
    ) -> None:
        """Rebuild each sample from layers of the batch, on a blank canvas of the same or a new size.

        The first layer must be the sample itself. Masks, instances and labels follow the pixels. Only a
        subclass of `Mixing` may call it.
        """
        state = self._state
        self._require_mixing()
        size = self._canvas(height, width)
        state.mix(size, arguments.fill(fill), placed(layers, state, size))

    def paste(self, partner: ArrayLike, chosen: ArrayLike) -> None:
        """Paste instances into each sample from the row `partner` of the batch, cut out by their masks.

        `chosen` has one bool per instance, and each sample receives those chosen instances that its partner
        owns. They keep their position and all their fields. The pixels that they cover are removed from the
        other masks, boxes shrink to what is left, and labels are blended by the fraction of pixels. Only a
        subclass of `Mixing` may call it.
        """
        state, copied = self._state, np.asarray(chosen)
        self._require_mixing()
        self.require_one_size()
        self._check_shape("partner", partner)
        self._check_whole("partner", np.broadcast_to(partner, len(self)), 0, len(self) - 1)
        self._check_bools("paste", copied)
        rows = np.where(state.mask, partner, np.arange(len(self))).astype(np.int64)
        pasting.paste(state, rows, copied.astype(bool))

    def blend(self, chains: Sequence[Callable[[], object]], weights: ArrayLike) -> None:
        """Replace each image by a weighted mean of itself and several augmented copies, as `AugMix` does.

        Each function in `chains` adds the steps of one copy. They must keep the size, and no other field
        follows them. `weights` is `(1 + len(chains),)` or has one such row per sample, with the unchanged
        image's weight first.
        """
        self._check_shape("weights", weights, (1 + len(chains),))
        self._state.blend(chains, np.atleast_2d(np.asarray(weights, np.float64)))

    def fork(self, name: str, count: int = 1) -> list["Plan"]:
        """Return `count` plans that continue from here, one per batch of `batch["views"][name]`.

        This plan can then be forked under further names, but no further step can be added to it.
        """
        state = self._state
        if state.conditional or state.is_view:
            raise ValueError("Views cannot lie inside a random transform or a view. Put it last in the list.")
        state.views[name] = [state.fork() for _ in range(count)]
        return [Plan(view, self.epoch) for view in state.views[name]]

    def _op(self, code: Opcode, keys: Keys, **parameters: ArrayLike) -> None:
        for name, value in parameters.items():
            self._check_shape(name, value)
        self._state.op(code, *parameters.values(), keys=arguments.keys(keys))

    def _area(self, top: ArrayLike, left: ArrayLike, height: ArrayLike, width: ArrayLike) -> np.ndarray:
        """Return the (top, left, bottom, right) of a rectangle on each image, empty on inactive ones."""
        corner = self._pairs(top, left, 0)
        end = corner + np.maximum(self._pairs(height, width, 0), 0)
        edges = [np.clip(edge, 0, self._state.size) for edge in (corner, end)]
        return self._state.snapped(np.concatenate(edges, axis=1))

    def _canvas(self, height: ArrayLike | None, width: ArrayLike | None) -> np.ndarray:
        """Return the size after a step that keeps any side which it does not name."""
        size = self._size(self.height if height is None else height, self.width if width is None else width)
        return size if (size == self._state.size).all() else self._state.granted(size)

    def _check_shape(self, name: str, value: ArrayLike, each: tuple[int, ...] = ()) -> None:
        if np.shape(value) not in (each, (len(self), *each), (1, *each)):
            raise ValueError(
                f"{self._state.path} gave the plan a {name} of shape {np.shape(value)}. Give shape {each} "
                f"for all samples, or {(len(self), *each)} for one per sample."
            )

    def _check_bools(self, method: str, values: np.ndarray) -> None:
        state = self._state
        if values.shape != (len(state.instances),) or (values.size and values.dtype != bool):
            raise ValueError(
                f"{state.path} gave {method}() {values.dtype} values of shape {values.shape}. It takes "
                f"{len(state.instances)} bools, one per instance that the plan has at this step."
            )

    def _require_mixing(self) -> None:
        if not getattr(self._state.transform, "_mixes", False):
            raise TypeError(
                f"{self._state.path} mixes samples, which the pipeline must know beforehand. Subclass "
                "Mixing. To build on a mixing transform, subclass Compose, and call super().plan(plan, rng)."
            )

    def _check_whole(self, name: str, values: np.ndarray, low: int, high: int) -> None:
        own = values[self._state.mask]
        if (wrong := own[np.clip(np.floor(own), low, high) != own]).size:
            raise ValueError(
                f"{self._state.path} gave the plan the {name} {wrong[0]}. It takes whole numbers from {low} "
                f"to {high}."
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
