"""`tvdata bench`: times each stage of a training step alone, and names the slowest."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import closing
from itertools import cycle, islice
from time import perf_counter
from typing import Any

import torch
from hydra.utils import instantiate
from lightning.pytorch import Callback, LightningModule, Trainer
from omegaconf import DictConfig

from tvdata.arguments import flag, positive
from tvdata.callbacks import has_clips
from tvdata.cli import builders
from tvdata.cli.trainers import bare_trainer
from tvdata.cli.verdict import Setup, verdict
from tvdata.datamodule import DataModule, prepared
from tvdata.loading.cpus import auto_workers
from tvdata.loading.streams import Stream
from tvdata.loading.wrappers import leaves
from tvdata.packing.batch import PackedBatch
from tvdata.sources._base import Source
from tvdata.trainer import running

_KEPT = 3  # Batches that the later stages work on, and that warm them up.
_STAGES = {
    "fetch": "read, plan, decode and pack, in {setup.workers} worker(s)",
    "transfer": "copy to the device",
    "render": "augment, with the {setup.backend} backend",
    "model": "forward, backward and optimiser, in {setup.precision}",
}
_ONE_DEVICE = {"devices": 1, "num_nodes": 1, "strategy": "auto", "fast_dev_run": False}
_ENDLESS = {"max_epochs": 1, "max_steps": -1, "limit_train_batches": None, "limit_val_batches": 0}
_SILENT = {"enable_progress_bar": False, "enable_model_summary": False}


class Stopwatch(Callback):
    """Counts images after `warm_up` batches, for `seconds` and at least as many batches again."""

    def __init__(self, seconds: float, warm_up: int, device: torch.device) -> None:
        self.seconds, self.warm_up, self.device = seconds, warm_up, device
        self.batches, self.images, self.start, self.rate = 0, 0, 0.0, 0.0

    def lap(self, images: int) -> bool:
        """Count a batch that is done, and return whether `rate` is known."""
        self.batches += 1
        if self.batches <= self.warm_up:
            self.start = self._now()
            return False
        self.images += images
        if self.batches < 2 * self.warm_up or perf_counter() - self.start < self.seconds:
            return False
        self.rate = self.images / (self._now() - self.start)
        return True

    def measure(self, work: Iterator[int]) -> float:
        """Return images per second, of endless work that yields the size of each batch when it is done."""
        any(map(self.lap, work))
        return self.rate

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        trainer.should_stop = self.lap(len(batch["tvdata"]["index"]))

    def _now(self) -> float:
        if self.device.type != "cpu":
            torch.accelerator.synchronize(self.device)
        return perf_counter()


def run(cfg: DictConfig) -> None:
    """Print each stage's images per second on one device, the bottleneck, and what to change."""
    seconds, as_json = positive("bench.seconds", cfg.bench.seconds), flag("bench.json", cfg.bench.json)
    with_model = flag("bench.model", cfg.bench.model)
    builders.seed(cfg.seed)
    data: DataModule = instantiate(cfg.data)
    logging.disable(logging.INFO)  # Lightning's notices, which Hydra would print among the figures
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            rates, setup = _measure(cfg, data, seconds, with_model)
    finally:
        logging.disable(logging.NOTSET)
    slowest, advice = verdict(rates, setup)
    if as_json:
        figures = {stage: rates.get(stage) for stage in _STAGES}
        report = {
            "device": setup.device,
            "images_per_second": figures,
            "bottleneck": slowest,
            "advice": advice,
        }
        print(json.dumps({"version": 1, **report}, indent=2))
        return
    absent = {
        "transfer": "nothing to copy on the CPU",
        "model": "not timed: needs one image and one label per sample" if with_model else "not timed",
    }
    print(f"images/s of each stage alone, on {setup.device} at batch size {data.batch_size}:")
    for stage, text in _STAGES.items():
        rate, text = (f"{rates[stage]:,.1f}", text) if stage in rates else ("-", absent[stage])
        print(f"  {stage:9}{rate:>11}  {text.format(setup=setup)}")
    print(f"bottleneck: {slowest}", *advice, sep="\n  ")


def _measure(
    cfg: DictConfig, data: DataModule, seconds: float, with_model: bool
) -> tuple[dict[str, float], Setup]:
    trainer = bare_trainer(cfg.trainer, **_ONE_DEVICE, **_ENDLESS, **_SILENT)
    device, rates = trainer.strategy.root_device, {}
    factory, run = prepared(data, device)
    (key,) = factory.keys("train")

    with closing(factory.loader(key, run)) as loader:
        batches, workers = _epochs(loader), loader.num_workers
        packed = list(islice(batches, _KEPT))
        # The warm-up uses up what the workers have packed ahead.
        rates["fetch"] = Stopwatch(seconds, 2 * workers + 1, device).measure(map(len, batches))
    if device.type != "cpu":
        # A batch that was copied early is pinned again, which forgets that copy.
        packed = [each.pin_memory() if each.upload else each for each in packed]
        rates["transfer"] = Stopwatch(seconds, _KEPT, device).measure(
            len(p.to(device)) for p in cycle(packed)
        )
    packed = [each.to(device) for each in packed]
    engine, dtype, batch = factory.engine(*packed[0].origin), torch.float32, data.finish(packed[0])

    if with_model and data.num_classes and {"image", "label"} <= batch.keys() and not has_clips(data):
        watch = Stopwatch(seconds, _KEPT, device)
        trainer.callbacks.append(watch)  # type: ignore[attr-defined]
        trainer.fit(builders.model(cfg.model, data), cycle([batch]))
        if not watch.rate:
            raise ValueError("Training ended before the model was timed. Remove trainer.max_time.")
        rates["model"], dtype = watch.rate, running.dtype(trainer)
    rendered = (engine.finish(each, default_dtype=dtype) for each in cycle(packed))
    rates["render"] = Stopwatch(seconds, _KEPT, device).measure(len(b["tvdata"]["index"]) for b in rendered)

    whole, cache = factory.build().parts[key].whole, factory.cache
    return rates, Setup(
        device=device.type,
        workers=workers,
        cpus=auto_workers(1),
        files=all(isinstance(leaf, Source) for leaf in leaves(whole)),
        stream=isinstance(whole, Stream),
        clips=has_clips(data),
        cached=cache is not None,
        shrunk=bool(cache and cache.max_side),
        resident=bool(cache and cache.on_device),
        decode="device" if factory.encoded else "host",
        backend=engine.backend_name(device, packed[0].manifest.plain),
        precision=str(trainer.precision),
    )


def _epochs(loader: Any) -> Iterator[PackedBatch]:
    while True:
        empty = True
        for packed in loader:
            empty = False
            yield packed
        if empty:
            raise ValueError(
                "The training data makes no batch. Lower data.batch_size, or set data.drop_last=false."
            )
