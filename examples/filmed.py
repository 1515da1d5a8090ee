"""Small mp4 files in a temporary folder, so that the video recipe needs no download."""

import atexit
import shutil
from pathlib import Path
from tempfile import mkdtemp

import av
import numpy as np

from tvdata.sources import VideoFolder

SPEEDS = {"falling": 1, "resting": 0, "rising": -1}


def discs(count: int, size: int, seed: int) -> VideoFolder:
    """Return videos of discs that fall, rest or rise. No single frame tells which."""
    root, rng = Path(mkdtemp(prefix="discs-")), np.random.default_rng(seed)
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    for number in range(count):
        name, speed = list(SPEEDS.items())[number % len(SPEEDS)]
        t, y, x = np.ogrid[: rng.integers(32, 48), :size, :size]
        period = size / 2
        down, across = (y - speed * t) / period + rng.random(), x / period + rng.random()
        inside = np.hypot(down % 1 - 0.5, across % 1 - 0.5) < 0.3
        frames = np.where(inside[..., None], rng.integers(120, 256, 3), rng.integers(0, 80, 3))
        write(root / name / f"{number}.mp4", frames.astype(np.uint8))
    return VideoFolder(root)


def write(path: Path, frames: np.ndarray) -> None:
    path.parent.mkdir(exist_ok=True)
    with av.open(path, "w") as file:
        stream = file.add_stream("mpeg4", rate=25)
        stream.height, stream.width = frames.shape[1:3]
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame).reformat(format="yuv420p", threads=1)))
        file.mux(stream.encode(None))
