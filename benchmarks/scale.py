"""Start-up time and memory of very large indexes: `python -m benchmarks.scale`. Needs Linux."""

import json
import multiprocessing
import os
import pickle
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch.utils.data import Dataset

import tvdata
from tvdata import sources

ROWS = (1_300_000, 13_000_000)
INSTANCES = (215_000, 860_000)
FOLDERS, FILES = 1000, 13_000
OBJECTS_AN_IMAGE = 7.3  # As in COCO's training set.
BATCH_SIZE, BATCHES, EPOCHS = 256, 40, 5


def _path(number: int) -> str:
    return f"n{number % FOLDERS:08}/image_{number // FOLDERS:08}.jpg"


def write_images(root: Path) -> None:
    """Make every `_path` lead to one tiny JPEG, through links."""
    (root / "all").mkdir()
    Image.new("RGB", (16, 16)).save(root / "one.jpg")
    for number in range(FILES):
        os.link(root / "one.jpg", root / "all" / Path(_path(number * FOLDERS)).name)
    for number in range(FOLDERS):
        (root / _path(number)).parent.symlink_to("all")


def write_table(root: Path, rows: int) -> Path:
    """Write a manifest of distinct paths, 28 characters each, in 1,000 classes."""
    path = root / f"{rows}.csv"
    with path.open("w") as file:
        file.write("image,label\n")
        file.writelines(f"{_path(row)},n{row % FOLDERS:08}\n" for row in range(rows))
    return path


def write_coco(root: Path, instances: int) -> Path:
    """Write a COCO file in which each instance has a box and a polygon of 24 points."""
    count, path = int(instances / OBJECTS_AN_IMAGE), root / f"{instances}.json"
    images = [{"id": each, "file_name": _path(each), "height": 16, "width": 16} for each in range(count)]
    categories = [{"id": each, "name": f"class {each}"} for each in range(80)]
    polygon = np.random.default_rng(0).uniform(1, 15, (1, 48)).round(2).tolist()
    shape = json.dumps(
        {"bbox": [1.5, 1.5, 12.25, 12.25], "area": 99.5, "iscrowd": 0, "segmentation": polygon}
    )
    with path.open("w") as file:
        file.write(json.dumps({"images": images, "categories": categories})[:-1] + ', "annotations": [')
        file.writelines(
            f'{"," if each else ""}{{"id": {each}, "image_id": {each % count}, '
            f'"category_id": {sum(divmod(each, count)) % 80}, {shape[1:]}'
            for each in range(instances)
        )
        file.write("]}")
    return path


def _megabytes(file: str, *fields: str, pid: int | str | None = "self") -> int:
    lines = (line.split() for line in Path(f"/proc/{pid}/{file}").read_text().splitlines())
    return round(sum(int(words[1]) for words in lines if words[0][:-1] in fields) * 1024 / 1e6)


class _Plain(Dataset[Any]):
    """Hides that a dataset is a source, so that it is read in processes."""

    def __init__(self, source: Any) -> None:
        self.source = source

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, index: int) -> Any:
        return self.source[index]


def _after_passes(dataset: Any, workers: int, epochs: int) -> tuple[list[int], list[int]]:
    """Return this process's memory after part of each epoch, and each worker's private memory at the end."""
    loader: Any = tvdata.DataModule(
        train=dataset, batch_size=BATCH_SIZE, num_workers=workers
    ).train_dataloader()
    own = []
    for _ in range(epochs):
        for _ in islice(loader, BATCHES):
            pass
        own.append(_megabytes("status", "VmRSS"))
    children = multiprocessing.active_children()
    private = [
        _megabytes("smaps_rollup", "Private_Clean", "Private_Dirty", pid=each.pid) for each in children
    ]
    loader.close()
    return own, private


def measure(path: Path) -> dict[str, Any]:
    """Return the figures of one annotation file. Memory is in MB above what the imports take."""
    module, base, start = tvdata.DataModule, _megabytes("status", "VmRSS"), time.process_time()
    source: Any = sources.Table(path) if path.suffix == ".csv" else sources.Coco(path.parent, path)
    indexed, held = time.process_time(), _megabytes("status", "VmRSS") - base
    next(iter(module(train=source, batch_size=BATCH_SIZE, num_workers=0).train_dataloader()))
    figures: dict[str, Any] = {
        "images": len(source),
        "index, CPU s": round(indexed - start, 1),
        "first packed batch, CPU s": round(time.process_time() - indexed, 1),
        "held MB": held,
        "peak MB": _megabytes("status", "VmHWM") - base,
        "MB after each epoch": [each - base for each in _after_passes(source, 2, EPOCHS)[0]],
    }
    for workers in (1, 4):
        figures[f"MB with {workers} threads"] = _after_passes(source, workers, 1)[0][0] - base
        figures[f"private MB of {workers} processes"] = _after_passes(_Plain(source), workers, 1)[1]
    return figures | {"index bytes an image": round(len(pickle.dumps(source)) / len(source))}


def main() -> None:
    """Measure each size in a fresh process, and print a line for it."""
    with tempfile.TemporaryDirectory() as folder:
        write_images(Path(folder))
        for write, sizes in ((write_table, ROWS), (write_coco, INSTANCES)):
            for size in sizes:
                path = write(Path(folder), size)
                command = [sys.executable, "-m", "benchmarks.scale", str(path)]
                subprocess.run(command, cwd=Path(__file__).parents[1], check=True)
                path.unlink()


if __name__ == "__main__":
    if sys.argv[1:]:
        print(Path(sys.argv[1]).name, json.dumps(measure(Path(sys.argv[1]))), flush=True)
    else:
        main()
