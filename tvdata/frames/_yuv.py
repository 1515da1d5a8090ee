"""YUV 4:2:0 frames. Planes shrink as they are stored, so only the small image is turned and converted."""

from collections import deque
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided

from tvdata import arguments
from tvdata.frames import _launches
from tvdata.frames._launches import Window
from tvdata.frames._output import Output
from tvdata.plan.steps import Kernel

_RED, _BLUE = 0.299, 0.114  # Their shares of luma in BT.601.
# For each number of quarter turns, whether it reverses the stored rows, and the columns.
_MIRRORED = ((False, False), (True, False), (True, True), (False, True))


def _plane(name: str, value: object) -> np.ndarray:
    plane = _launches.on_host(name, value)
    if plane.dtype != np.uint8:
        raise TypeError(f"{name} must be uint8, not {plane.dtype}. Only 8-bit frames are supported.")
    if plane.ndim != 2 or not plane.size:
        raise ValueError(f"{name} must be a 2-D plane with pixels, not shape {plane.shape}.")
    return plane


def _planes(y: object, u: object, v: object) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    luma, blue, red = _plane("y", y), _plane("u", u), _plane("v", v)
    half = tuple((side + 1) // 2 for side in luma.shape)
    if not blue.shape == red.shape == half:
        raise ValueError(
            f"y has shape {luma.shape}, so u and v must be {half}, not {blue.shape} and {red.shape}. "
            "Slice off the padding of rows, and pass interleaved chroma as uv[:, 0::2] and uv[:, 1::2]."
        )
    return luma, blue, red


def _quarter_turns(rotation: int) -> int:
    if arguments.number("rotation", rotation) % 90:
        raise ValueError(f"rotation must be a multiple of 90 degrees, clockwise, not {rotation!r}.")
    return int(rotation) // 90 % 4


@lru_cache(maxsize=32)
def _windows(
    shape: tuple[int, ...], size: tuple[int, int], turns: int, fraction: float
) -> tuple[Window, Window]:
    """Return the crop in the luma plane and in a chroma plane, whose samples sit amid 2x2 luma pixels."""
    size = size[::-1] if turns % 2 else size
    scale = min(shape[0] / size[0], shape[1] / size[1]) * fraction
    top, left = ((length - count * scale) / 2 for length, count in zip(shape, size, strict=True))
    kernel = Kernel.LINEAR
    if abs(scale - 1) < 1e-9:
        # A mere crop stays sharp. It takes the whole pixels that CenterCrop would in the upright frame.
        scale, kernel = 1, Kernel.NEAREST
        rooms, mirrored = (shape[0] - size[0], shape[1] - size[1]), _MIRRORED[turns]
        top, left = (n - round(n / 2) if m else round(n / 2) for n, m in zip(rooms, mirrored, strict=True))
    return Window((top, left), scale, size, kernel), Window((top / 2, left / 2), scale / 2, size, kernel)


@cache
def _matrix(full_range: bool, swapped: bool) -> tuple[float, ...]:
    """Return the rows that make red, green and blue of (Y, U, V, 1), or of (Y, V, U, 1) if `swapped`."""
    red, blue = np.array([1, 0, 2 - 2 * _RED]), np.array([1, 2 - 2 * _BLUE, 0])
    green = (np.array([1, 0, 0]) - _RED * red - _BLUE * blue) / (1 - _RED - _BLUE)
    black, spans = (0, [255, 255, 255]) if full_range else (16, [219, 224, 224])
    gains = np.stack([red, green, blue]) * 255 / np.array(spans)
    biases = -gains @ np.array([black, 128, 128]) / 255
    return tuple(np.column_stack([gains[:, [0, 2, 1]] if swapped else gains, biases]).ravel().tolist())


def _chroma_images(u: np.ndarray, v: np.ndarray) -> tuple[list[np.ndarray], bool]:
    """Return chroma as HWC images, and whether V comes first.

    Interleaved planes become two channels of one image, so that its lines are read without gaps.
    """
    gap = v.ctypes.data - u.ctypes.data
    if abs(gap) != 1 or u.strides != v.strides:
        return [u[..., None], v[..., None]], False
    return [as_strided(v if gap < 0 else u, (*u.shape, 2), (*u.strides, 1), writeable=False)], gap < 0


@lru_cache(maxsize=4)
def _idle(size: tuple[int, int]) -> deque[np.ndarray]:
    """Return the buffers for resized planes that no call is using."""
    return deque()


def _turned(planes: np.ndarray, turns: int) -> np.ndarray:
    """Return an HWC view of CHW `planes`, turned clockwise."""
    down, across = (-1 if mirrored else 1 for mirrored in _MIRRORED[turns])
    return planes[:, ::down, ::across].transpose((2, 1, 0) if turns % 2 else (1, 2, 0))


def yuv420_to_tensor(
    y: np.ndarray | torch.Tensor,
    u: np.ndarray | torch.Tensor,
    v: np.ndarray | torch.Tensor,
    *,
    size: int | Sequence[int],
    rotation: int = 0,
    crop_fraction: float = 1.0,
    full_range: bool = False,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    memory_format: str | torch.memory_format = "channels_last",
    out: torch.Tensor | None = None,
    offset: int = 0,
) -> torch.Tensor:
    """Turn a BT.601 camera frame upright, and resize its middle into a normalised batch of one RGB image.

    ```python
    y, uv = np.zeros((1080, 1920), np.uint8), np.zeros((540, 1920), np.uint8)  # An NV12 frame.
    image = tvdata.frames.yuv420_to_tensor(y, uv[:, 0::2], uv[:, 1::2], size=224, rotation=90)
    ```

    The resize is bilinear and antialiased, like the default of `Resize`.

    Args:
        y: The `(H, W)` uint8 luma plane. All planes may have any strides, and none is copied.
        u: The blue-difference plane, with half that height and width, rounded up.
        v: The red-difference plane, with the same shape as `u`.
        size: The size of the result, as `(height, width)` or as the side of a square.
        rotation: The degrees by which the frame is first turned clockwise. It must be a multiple of 90.
        crop_fraction: The length of the crop's sides, as a share of the largest centred crop that has the
            shape of `size`. `224 / 256` corresponds to `Resize(256)` followed by `CenterCrop(224)`.
        full_range: Whether luma spans 0..255, as in JPEG, instead of 16..235, as in video.
        mean: What to subtract from the values in 0..1. Give one value, or one each for red, green and blue.
        std: What to divide them by afterwards, in the same form.
        memory_format: The result's layout, `"channels_last"` or `"contiguous"`. `out` keeps its own.
        out: An `(N, 3, height, width)` floating-point tensor to write into.
        offset: The index of the frame in `out` to write.

    Returns:
        A `(1, 3, height, width)` tensor. It is a new float32 tensor, or the view `out[offset:offset + 1]` if
        `out` is given.
    """
    y, u, v = _planes(y, u, v)
    sides, turns = arguments.height_width("size", size), _quarter_turns(rotation)
    fraction = arguments.number("crop_fraction", arguments.positive("crop_fraction", crop_fraction), high=1)
    full_range = arguments.flag("full_range", full_range)
    output = Output((3, *sides), mean, std, memory_format, out, offset)

    luma, chroma = _windows(y.shape, sides, turns, fraction)
    images, swapped = _chroma_images(u, v)
    idle = _idle(luma.size)
    try:
        small = idle.pop()
    except IndexError:
        small = np.empty((3, *luma.size), np.float32)
    target = small.ctypes.data
    for image, window in [(y[..., None], luma), *((image, chroma) for image in images)]:
        _launches.resizing(image.shape, window).run(image, target)
        target += image.shape[2] * small.strides[0]
    result = output.write(_turned(small, turns), matrix=_matrix(full_range, swapped))
    idle.append(small)
    return result
