"""One camera frame to a model's input, beside the same steps in OpenCV. Both run on the CPU."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module

import numpy as np
import torch
from PIL import Image

from benchmarks.contenders import IMAGENET
from benchmarks.goals import Goal
from benchmarks.harness import Case, Run, Section
from benchmarks.workload import Workload
from tvdata.frames import yuv420_to_tensor

HEIGHT, WIDTH, SIZE = 1080, 1920, 224
MEAN, STD = IMAGENET.mean, IMAGENET.std
_SECTION = Section(
    "A camera frame to a model's input",
    "OpenCV converts, crops, turns, resizes and normalises, into buffers that it uses again. tvdata "
    "antialiases, as INTER_AREA does and INTER_LINEAR does not.",
)


def camera_frame(photo: np.ndarray, layout: str) -> np.ndarray:
    """Return a photo as one buffer of 1080p I420 or NV21, in video range."""
    full = np.asarray(Image.fromarray(photo).convert("YCbCr").resize((WIDTH, HEIGHT)))
    video = np.rint(16 + full * np.array([219, 224, 224]) / 255).astype(np.uint8)
    chroma = video[::2, ::2, 1:].transpose(2, 0, 1) if layout == "I420" else video[::2, ::2, :0:-1]
    return np.concatenate([video[..., 0], chroma.reshape(-1, WIDTH)])


def with_tvdata(frame: np.ndarray, layout: str, rotation: int) -> Run:
    chroma, out = frame[HEIGHT:], torch.empty(1, 3, SIZE, SIZE, memory_format=torch.channels_last)
    u, v = chroma.reshape(2, HEIGHT // 2, -1) if layout == "I420" else (chroma[:, 1::2], chroma[:, ::2])
    return partial(
        yuv420_to_tensor, frame[:HEIGHT], u, v, size=SIZE, rotation=rotation, mean=MEAN, std=STD, out=out
    )


def with_opencv(frame: np.ndarray, layout: str, rotation: int, interpolation: str, turn_last: bool) -> Run:
    """Return OpenCV's steps, each into a buffer that is used again. Only the crop is turned."""
    cv2 = import_module("cv2")
    code, kernel = getattr(cv2, f"COLOR_YUV2RGB_{layout}"), getattr(cv2, interpolation)
    rgb, small = np.empty((HEIGHT, WIDTH, 3), np.uint8), np.empty((SIZE, SIZE, 3), np.uint8)
    crop = rgb[:, (WIDTH - HEIGHT) // 2 :][:, :HEIGHT]
    turned, out = np.empty_like(small if turn_last else crop), np.empty((SIZE, SIZE, 3), np.float32)
    gain, bias = (
        np.tile(values, (SIZE, SIZE, 1)).astype(np.float32)
        for values in (1 / (255 * np.array(STD)), -np.array(MEAN) / STD)
    )

    def turn(image: np.ndarray, wanted: bool) -> np.ndarray:
        return cv2.rotate(image, rotation // 90 - 1, turned) if rotation and wanted else image

    def run() -> torch.Tensor:
        cv2.cvtColor(frame, code, rgb)
        cv2.resize(turn(crop, not turn_last), (SIZE, SIZE), small, interpolation=kernel)
        np.add(np.multiply(turn(small, turn_last), gain, out), bias, out)
        return torch.from_numpy(out).permute(2, 0, 1)[None]

    return run


def frames(work: Workload) -> Iterator[Case]:
    """Time a planar frame that is upright, and an interleaved one that needs a quarter turn."""
    for layout, rotation in (("I420", 0), ("NV21", 90)):
        given = camera_frame(work.photos[0], layout), layout, rotation
        contenders = {"tvdata (numba)": partial(with_tvdata, *given)}
        for kernel in ("INTER_LINEAR", "INTER_AREA"):
            contenders[f"OpenCV, {kernel}"] = partial(with_opencv, *given, kernel, False)
            if rotation:
                contenders[f"OpenCV, {kernel}, turning last"] = partial(with_opencv, *given, kernel, True)
        title = f"1080p {layout}, turned by {rotation} degrees, to {SIZE} px"
        yield Case(title, contenders, 1, section=_SECTION, goals=[Goal(1, "OpenCV")])
