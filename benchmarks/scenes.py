"""Random windows of large TIFF scenes."""

import math
import tracemalloc
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module
from itertools import chain, cycle, islice, repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import tifffile
import torch

import tvdata
from benchmarks.contenders import tvdata_name
from benchmarks.goals import Goal
from benchmarks.harness import Case, Run, Section, self_timed
from benchmarks.workload import Workload
from tvdata import transforms as T

_BLOCK, _BATCH_SIZE, _DISTINCT = 256, 8, 200
_LARGER = "at ten times the area"
_SECTION = Section(
    "Windows of large scenes",
    f"{_BATCH_SIZE} random windows of an RGB TIFF become a float batch. The file has {_BLOCK} px tiles of "
    f"photos, with a horizontal predictor, and its {_DISTINCT} different tiles repeat. tvdata and rasterio "
    "open it for each window. *Tuned*, rasterio keeps it open. GDAL's cache of decoded tiles is off, as it "
    "is of no use once the scenes are much larger than the memory. Memory is the peak of what Python and "
    "numpy allocate for a batch.",
)


def write_scene(path: Path, photos: list[np.ndarray], side: int, compression: str) -> Path:
    """Write a scene whose tiles share their bytes, so that the file is small however large the scene is."""
    count = math.ceil(side / _BLOCK) ** 2
    stored = min(count, _DISTINCT)
    filled = (np.pad(each, [(0, _BLOCK), (0, _BLOCK), (0, 0)], "symmetric") for each in cycle(photos))
    tiles: Any = chain(
        (each[:_BLOCK, :_BLOCK] for each in islice(filled, stored)), repeat(None, count - stored)
    )
    layout: dict[str, Any] = {"shape": (side, side, 3), "dtype": np.uint8, "tile": (_BLOCK, _BLOCK)}
    tifffile.imwrite(path, tiles, compression=compression, predictor=True, **layout)
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag in (file.pages.first.tags[name] for name in ("TileOffsets", "TileByteCounts")):
            tag.overwrite(np.resize(tag.value[:stored], count).tolist(), dtype="I")
    return path


def _tvdata(work: Workload, scene: Callable[[], Path], size: int) -> Run:
    pipeline = tvdata.Pipeline([T.RandomCrop(size)])
    return partial(pipeline, [{"image": scene()}] * _BATCH_SIZE, device=work.device)


def _peak(prepare: Callable[[], Run]) -> Run:
    run = prepare()
    run()

    def mebibytes() -> float:
        tracemalloc.start()
        try:
            run()
            return tracemalloc.get_traced_memory()[1] / 2**20
        finally:
            tracemalloc.stop()

    return mebibytes


def _rasterio(scene: Callable[[], Path], size: int, *, tuned: bool) -> Run:
    rasterio, path, rng = import_module("rasterio"), scene(), np.random.default_rng(0)
    batch, window = torch.empty(_BATCH_SIZE, 3, size, size), np.empty((3, size, size), np.uint8)
    kept = rasterio.open(path)

    def run() -> Any:
        with rasterio.Env(GDAL_CACHEMAX=0, GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"):
            for out, (top, left) in zip(
                batch, rng.integers(0, kept.width - size + 1, (len(batch), 2)), strict=True
            ):
                file = kept if tuned else rasterio.open(path)
                file.read(window=((top, top + size), (left, left + size)), out=window)
                torch.div(torch.from_numpy(window), 255, out=out)
                if not tuned:
                    file.close()
        return {"image": batch}

    return run


def scenes(work: Workload, side: int = 10_000, size: int = 512) -> Iterator[Case]:
    """Time windows beside rasterio, and see that a larger scene costs no more time or memory."""
    name = tvdata_name(work.device)
    with TemporaryDirectory(prefix="tvdata-bench-") as folder:
        for codec, title in {"zlib": "Deflate", "lzw": "LZW", "zstd": "Zstandard"}.items():
            scene, larger = (
                cache(partial(write_scene, Path(folder, f"{codec}{each}.tif"), work.photos, each, codec))
                for each in (side, round(side * math.sqrt(10)))
            )
            ours = {
                name: partial(_tvdata, work, scene, size),
                f"{name}, {_LARGER}": partial(_tvdata, work, larger, size),
            }
            peers = {
                "rasterio": partial(_rasterio, scene, size, tuned=False),
                "rasterio, tuned": partial(_rasterio, scene, size, tuned=True),
            }
            goals = [Goal(1.2, "rasterio", "cost"), Goal(1.2, name, "cost", f"{name}, {_LARGER}")]
            heading = f"A {size} px window of a {side:,} px scene, {title}"
            yield Case(heading, ours | peers, _BATCH_SIZE, section=_SECTION, goals=goals)
        peaks = {key: partial(_peak, prepare) for key, prepare in ours.items()}
        yield Case("Memory for a batch of windows", peaks, 0, self_timed, section=_SECTION, counts="MiB")
