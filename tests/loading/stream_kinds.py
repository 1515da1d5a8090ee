"""Streams of the samples 0 to 22. As a program, it trains on each with two ranks and writes what they saw."""

import json
import random
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from torch import distributed
from torch.utils.data import get_worker_info

from tests.loading.runs import Model, Naive, module, sample, trainer

COUNT = 23
SHARDS = [range(11), range(11, 16), range(16, 19), range(19, COUNT)]


class SplitByWorker(Naive):
    """Written as torch's manual advises, and shuffled with a global generator."""

    def __iter__(self):
        info, numbers = get_worker_info(), random.sample(range(self.count), self.count)
        return map(sample, numbers[info.id :: info.num_workers] if info else numbers)


class Sharded(Naive):
    def shard(self, num_shards, index):
        return map(sample, range(index, self.count, num_shards))


class Unseeded(Naive):
    def __iter__(self):
        return map(sample, np.random.default_rng().permutation(self.count).tolist())


def write_shards(folder):
    import datasets
    import webdataset

    for shard, numbers in enumerate(SHARDS):
        samples = [sample(number) for number in numbers]
        with webdataset.TarWriter(str(folder / f"{shard}.tar")) as tar:
            for each in samples:
                tar.write({"__key__": str(each["label"]), "png": each["image"], "cls": each["label"]})
        features = datasets.Features(
            {"img": datasets.Image(), "label": datasets.ClassLabel(num_classes=COUNT)}
        )
        columns = {"img": [Image.fromarray(each["image"]) for each in samples], "label": list(numbers)}
        datasets.Dataset.from_dict(columns, features).to_parquet(folder / f"{shard}.parquet")


def web(folder, shards="{0..3}"):
    import webdataset

    stream = webdataset.WebDataset(f"{folder}/{shards}.tar", shardshuffle=4)
    return stream.shuffle(8).decode("pil").to_tuple("png", "cls")


def hugging_face(folder):
    datasets = pytest.importorskip("datasets", "4.6")
    files = sorted(map(str, folder.glob("*.parquet")))
    return datasets.IterableDataset.from_parquet(files, cache_dir=str(folder / "cache"))


def presplit(folder):
    from datasets.distributed import split_dataset_by_node

    return split_dataset_by_node(hugging_face(folder), distributed.get_rank(), 2)


KINDS = {
    "naive": lambda _: Naive(COUNT),
    "split by worker": lambda _: SplitByWorker(COUNT),
    "sharded": lambda _: Sharded(COUNT),
    "webdataset": web,
    "hugging face": hugging_face,
}


def _on_each_rank(folder):
    distributed.init_process_group("gloo")
    cases = {name: (make, {}) for name, make in KINDS.items()}
    cases["presplit"] = presplit, {}
    cases["drop_last"] = web, {"drop_last": True, "batch_size": 2}
    cases["one sample"] = lambda _: Naive(1), {}
    cases["unseeded"] = lambda _: Unseeded(COUNT), {}
    seen = {}
    for name, (make, options) in cases.items():
        model, run = Model(), trainer(devices=2, strategy="ddp")
        datamodule = module(make(folder), val=make(folder), num_workers=2, **options)
        try:
            run.fit(model, datamodule=datamodule)
            seen[name] = {"steps": model.steps, "validated": model.validated}
        except ValueError as error:
            seen[name] = str(error)
    (folder / f"rank{distributed.get_rank()}.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    _on_each_rank(Path(sys.argv[1]))
