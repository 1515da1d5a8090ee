"""Clips of 16 frames, from decoded frames and from mp4 files."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from PIL import Image

import tvdata
from benchmarks.contenders import MEAN_255, STD_255, torchvision_ending, tvdata_name
from benchmarks.goals import Goal
from benchmarks.harness import Case, Run, Section
from benchmarks.recipes import RECIPES
from benchmarks.workload import Workload
from tvdata import transforms as T
from tvdata.io.video.file import indexes

FRAMES, _BATCH_SIZE, _RATE = 16, 8, 30
_HEIGHT, _WIDTH, _LENGTH, _KEY_EVERY = 256, 340, 150, 30
_steps = RECIPES["basic"].tvdata
_SECTION = Section(
    "Clips",
    f"A random resized crop, a flip and normalisation of {_BATCH_SIZE} clips of {FRAMES} frames, which pan "
    f"over photos at {_WIDTH}x{_HEIGHT}. Times are per frame. The files are H.264 with x264's defaults, "
    f"{_LENGTH} frames and a key frame at least every {_KEY_EVERY}. Each contender decodes on one thread. "
    "PyAV seeks to the key frame before the clip, and converts only the clip's frames. A *tuned* peer writes "
    "into a batch that it uses again, and keeps its colour converter for a whole clip. In its *first epoch*, "
    "tvdata also indexes each file.",
)
Reader = Callable[[], Iterator[np.ndarray]]


def filmed(photo: np.ndarray, length: int) -> np.ndarray:
    """Return `(length, H, W, 3)` frames of a camera that zooms and pans over a photo."""
    image, frames = Image.fromarray(photo), []
    for time in np.arange(length) / _LENGTH:
        share = 0.6 + 0.3 * time
        left, top = (1 - share) * (0.5 + 0.5 * np.sin([7 * time, 4 * time])) * image.size
        box = left, top, left + share * image.width, top + share * image.height
        frames.append(np.asarray(image.resize((_WIDTH, _HEIGHT), Image.Resampling.BILINEAR, box)))
    return np.stack(frames)


def _photos(work: Workload) -> list[np.ndarray]:
    return work.photos[:: -(-len(work.photos) // _BATCH_SIZE)]


def _tvdata(work: Workload, size: int, step: int, given: Callable[[], list[Any]], first: bool = False) -> Run:
    steps = [T.RandomClip(FRAMES, step), *_steps(T, size)]
    pipeline = tvdata.Pipeline(steps, fields={"clip": "clip"}, normalize="imagenet")
    samples = [{"clip": each} for each in given()]

    def run() -> Any:
        if first:
            indexes.clear()
        return pipeline(samples, device=work.device)

    return run


def _torchvision(read: Reader, count: int, size: int, *, tuned: bool) -> Run:
    """Transform each clip as one uint8 video, in the layout that torchvision resizes fastest."""
    from torchvision.transforms import v2

    transform, finish = v2.Compose(_steps(v2, size)), v2.Compose(torchvision_ending(pil=False))
    normalize, batch = (
        v2.Normalize(MEAN_255, STD_255, inplace=True),
        torch.empty(count, FRAMES, 3, size, size),
    )

    def run() -> Any:
        clips = (transform(torch.from_numpy(frames).permute(0, 3, 1, 2)) for frames in read())
        if not tuned:
            return {"clip": torch.stack([finish(clip) for clip in clips]).transpose(1, 2)}
        for out, clip in zip(batch, clips, strict=True):
            normalize(out.copy_(clip))
        return {"clip": batch.transpose(1, 2)}

    return run


def clips(work: Workload, size: int = 112) -> Iterator[Case]:
    """Time clips that are decoded already."""
    decoded = [filmed(photo, FRAMES) for photo in _photos(work)]
    peer = partial(_torchvision, decoded.__iter__, len(decoded), size)
    contenders: dict[str, Callable[[], Run]] = {
        tvdata_name(work.device): partial(_tvdata, work, size, 1, decoded.copy),
        "torchvision": partial(peer, tuned=False),
        "torchvision, tuned": partial(peer, tuned=True),
    }
    title, goals = f"{FRAMES} decoded frames to {size} px", [Goal(5, "torchvision")]
    yield Case(title, contenders, FRAMES * len(decoded), section=_SECTION, goals=goals)


def _written(folder: str, photos: list[np.ndarray], length: int) -> list[Path]:
    """Return an mp4 file for each photo. Those that the folder lacks are encoded."""
    av, paths = import_module("av"), [Path(folder, f"{number}.mp4") for number in range(len(photos))]
    for path, photo in zip(paths, photos, strict=True):
        if not path.exists():
            with av.open(path, "w") as file:
                stream = file.add_stream(
                    "libx264", _RATE, {"g": str(_KEY_EVERY)}, width=_WIDTH, height=_HEIGHT
                )
                stream.thread_type = "FRAME"  # Otherwise x264 cuts each frame into a slice per core.
                for frame in filmed(photo, length):
                    file.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
                file.mux(stream.encode(None))
    return paths


def read_with_pyav(path: Path, step: int, draw: float, *, tuned: bool) -> np.ndarray:
    """Return the clip that starts at a share `draw` of the possible starts, trusting the file's header."""
    av = import_module("av")
    with av.open(path) as file:
        stream, frames = file.streams.video[0], []
        stream.thread_count, ticks = 1, int(1 / (stream.average_rate * stream.time_base))
        start = int(draw * (stream.frames - (FRAMES - 1) * step))
        reformatter = av.video.reformatter.VideoReformatter()
        file.seek(start * ticks, stream=stream)
        for frame in file.decode(stream):
            if (place := frame.pts // ticks - start) >= 0 and place % step == 0:
                rgb = reformatter.reformat(frame, format="rgb24", threads=1) if tuned else frame
                frames.append(rgb.to_ndarray(format="rgb24", threads=1))
            if len(frames) == FRAMES:
                break
    return np.stack(frames)


def _pyav(files: Callable[[], list[Path]], size: int, step: int, *, tuned: bool) -> Run:
    paths, rng = files(), np.random.default_rng(0)

    def read() -> Iterator[np.ndarray]:
        return (read_with_pyav(path, step, rng.random(), tuned=tuned) for path in paths)

    return _torchvision(read, len(paths), size, tuned=tuned)


def videos(work: Workload, size: int = 112, length: int = _LENGTH) -> Iterator[Case]:
    """Time clips from mp4 files, of neighbouring frames and of frames that lie apart."""
    photos, name = _photos(work), tvdata_name(work.device)
    with TemporaryDirectory(prefix="tvdata-bench-") as folder:
        files = partial(_written, folder, photos, length)
        for step, which in {1: "", 2: ", every second", 4: ", every fourth"}.items():
            contenders: dict[str, Callable[[], Run]] = {
                name: partial(_tvdata, work, size, step, files),
                f"{name}, first epoch": partial(_tvdata, work, size, step, files, first=True),
                "PyAV with torchvision": partial(_pyav, files, size, step, tuned=False),
                "PyAV with torchvision, tuned": partial(_pyav, files, size, step, tuned=True),
            }
            title, goals = f"{FRAMES} frames of an mp4 file to {size} px{which}", [Goal(1.5, "PyAV")]
            yield Case(title, contenders, FRAMES * len(photos), section=_SECTION, goals=goals)
