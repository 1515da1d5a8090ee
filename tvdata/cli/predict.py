"""`tvdata predict`: writes a checkpoint's scores for a folder of images, or for a split, as CSV."""

import csv
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, SupportsIndex

import torch
from hydra.core.hydra_config import HydraConfig
from hydra.utils import instantiate
from omegaconf import DictConfig

from tvdata.cli import builders, outputs
from tvdata.cli.trained import Trained
from tvdata.cli.trainers import bare_trainer, own_process_group, quiet
from tvdata.datamodule import DataModule, prepared
from tvdata.errors import one_of
from tvdata.io.bands import bands_of
from tvdata.io.files import ImageFile
from tvdata.loading.splits import Part
from tvdata.loading.streams import Stream
from tvdata.loading.wrappers import undecoded
from tvdata.sources._base import Source, some
from tvdata.sources._files import existing_folder, image_suffixes, walk

# The keys of `data` that say how to load, and so apply to a folder too.
_LOADING = (
    *("batch_size", "eval_batch_size", "num_workers", "prefetch_bytes", "decode", "backend"),
    *("on_error", "max_skipped", "predict_transforms"),
)
_FORMULA = re.compile(r"(?![+-]?[0-9]+(\.[0-9]+)?\Z)(\s*[=+\-@]|[\t\r\n])")
Found = dict[int, tuple[Any, torch.Tensor]]  # Each index's path and scores.


class _Images(Source):
    """Every image in a folder and below it. Subfolders do not stand for classes."""

    def __init__(self, root: str, mode: str | None, bands: Any) -> None:
        self.root, self.mode, self.bands = existing_folder("predict.root", root), mode, bands
        self.fields = {"image": "image", "path": "keep"}
        self.paths = list(walk(self.root, image_suffixes(mode)))
        if not self.paths:
            raise FileNotFoundError(f"predict.root={root} holds no images. Name the folder that does.")

    def __len__(self) -> int:
        return len(self.paths)

    def record(self, index: SupportsIndex) -> dict[str, Any]:
        path = f"{self.root}/{self.paths[index]}"
        return {"image": ImageFile(path, self.mode, self.bands), "path": path}


@quiet()
def run(cfg: DictConfig) -> None:
    """Predict on every rank, and write one row per sample, in the dataset's order, from the first."""
    file = outputs.destination("predict.file", cfg.predict.file, "predictions.csv")
    trained = Trained(cfg)
    trained.model.tta = one_of("predict.tta", cfg.predict.tta, (None, "flip"))
    builders.seed(cfg.seed)
    data = _folder(cfg, trained) if cfg.predict.root is not None else _split(cfg, trained)
    factory, _ = prepared(data)
    key, *others = factory.keys("predict")
    if others:
        raise ValueError(f"data.{cfg.data.predict} has several named sets. Predict on one at a time.")
    part = factory.build().parts[key]
    if isinstance(part.whole, Stream):
        raise ValueError(
            "data.predict is an iterable dataset, whose rows have no order. Give it a dataset with "
            "`__getitem__` and `__len__`."
        )

    trainer = bare_trainer(cfg.trainer, limit_predict_batches=None, fast_dev_run=False)
    with own_process_group():
        batches: list[Any] = trainer.predict(trained.model, datamodule=data, return_predictions=True) or []
        batches = _of_all_ranks(batches)
    if not trainer.is_global_zero:
        return

    found: Found = {}
    for batch in batches:
        paths = batch.get("path", [None] * len(batch["index"]))
        found.update(zip(batch["index"].tolist(), zip(paths, batch["scores"], strict=True), strict=True))
    with (
        outputs.replacing(file) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream,
    ):
        writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([list(map(_inert, row)) for row in _rows(trained, part, found)])
    if skipped := len(part) - len(found):
        warnings.warn(
            f"{skipped:,} sample(s) could not be read, and their rows have no scores.", stacklevel=1
        )
    print(f"predictions: {file} ({len(part):,} rows)")


def _folder(cfg: DictConfig, trained: Trained) -> DataModule:
    if cfg.data.predict is not None:
        raise ValueError("predict.root and data.predict both say what to predict on. Leave one out.")
    options = {key: value for key, value in builders.data_arguments(cfg.data).items() if key in _LOADING}
    hydra = HydraConfig.get()
    if hydra.runtime.choices["data"] == "demo" and "data.num_workers" not in " ".join(hydra.overrides.task):
        options["num_workers"] = "auto"  # The default group has none, which suits only its generated shapes.
    settings = dict(trained.settings)
    settings["fields"] = {key: each for key, each in (settings["fields"] or {}).items() if key == "image"}
    images = _Images(str(cfg.predict.root), trained.mode, bands_of(trained.bands, "image"))
    return DataModule(predict=images, eval_transforms=settings.pop("transforms"), **settings, **options)


def _split(cfg: DictConfig, trained: Trained) -> DataModule:
    if cfg.data.predict is None:
        raise ValueError(
            "There is nothing to predict on. Add predict.root=FOLDER, or the training run's `data` overrides "
            "and data.predict=val."
        )
    if isinstance(cfg.data.predict, str) and cfg.data.predict.partition("/")[0] not in ("val", "test"):
        raise ValueError(
            f"data.predict={cfg.data.predict} is not val or test. For a folder, use predict.root=FOLDER. For "
            "a table, repeat the run's `data` overrides, and add data.test.file=FILE data.predict=test."
        )
    settings = dict(trained.settings)
    if cfg.preprocessing == "checkpoint":  # No label is read, so a further one may have any classes.
        settings["fields"] = {
            key: {name: value for name, value in options.items() if name != "classes"}
            for key, options in settings["fields"].items()
        }
    make = instantiate(cfg.data, _partial_=True)
    data: DataModule = make(eval_transforms=settings.pop("transforms"), dtype=None, **settings)
    names = [str(name) for name in data.classes or ()]
    if isinstance(cfg.data.predict, str):
        if names and not trained.model.regression and names != trained.classes:
            raise ValueError(
                f"The data has the classes {some(names)}, but the checkpoint has {some(trained.classes)}. "
                "Repeat the `data` overrides of the training run, which its .hydra/overrides.yaml lists."
            )
        if trained.state and trained.state.get("members"):  # This warns if it has trained on the split.
            factory, run = prepared(data)
            factory.build().members.compare(trained.state["members"], factory.readers(run))
    return data


def _of_all_ranks(batches: list[Any]) -> list[Any]:
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return batches
    shares: list[Any] = [None] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(shares, batches)
    return [batch for share in shares for batch in share]


def _rows(trained: Trained, part: Part, found: Found) -> Iterator[list[Any]]:
    """Yield the header and each sample's row. A sample that was skipped keeps its row, without scores."""
    model, classes = trained.model, trained.classes
    has_paths = any(path is not None for path, _ in found.values())
    header = ["path" if has_paths else "index", *([] if model.regression else ["class"]), *classes]
    yield header
    for index in range(len(part)) if part.indices is None else part.indices.tolist():
        if index not in found:
            yield [_path(part, index) if has_paths else index, *[""] * (len(header) - 1)]
            continue
        path, scores = found[index]
        if not scores.isfinite().all():
            raise ValueError(
                f"The model's output for {path or f'sample {index}'} is not finite. Check whether its "
                "training diverged, or set trainer.precision=32-true."
            )
        chosen = (scores > 0.5).nonzero()[:, 0].tolist() if model.multi_label else [int(scores.argmax())]
        named = [] if model.regression else ["|".join(classes[each] for each in chosen)]
        yield [str(path) if has_paths else index, *named, *(float(f"{each:.7g}") for each in scores.tolist())]


def _path(part: Part, index: int) -> str:
    """Return the path of a sample that cannot be decoded, or else its index."""
    with suppress(Exception):
        return str(undecoded(part.whole)[index]["path"])
    return f"sample {index}"


def _inert(cell: Any) -> Any:
    """Return a cell with an apostrophe in front if a spreadsheet would run it as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
