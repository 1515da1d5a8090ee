"""Reading every split, and summing the findings up in a report of plain values."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from tqdm import tqdm

from tvdata.cli.findings import Findings, Moments, class_key, examine
from tvdata.cli.overrides import normalizing
from tvdata.datamodule import DataModule, prepared
from tvdata.fields import Field
from tvdata.loading import datasets
from tvdata.loading.downloads import download
from tvdata.loading.splits import Part
from tvdata.loading.streams import Stream
from tvdata.loading.wrappers import is_threaded, undecoded
from tvdata.samples.review import Review

_CHUNK = 256
_SIDES = ("height", "width", "frames")


class Survey:
    """Gathers a report.

    Attributes:
        faults, notes: Each a dict of `kind`, `split` (or `None`) and `message`.
        splits: The figures of each split.
        overrides: Command-line words that set the mean and std of `train`.
    """

    def __init__(self) -> None:
        self.faults: list[dict[str, Any]] = []
        self.notes: list[dict[str, Any]] = []
        self.splits: dict[str, dict[str, Any]] = {}
        self.overrides: list[str] = []
        self._copies: dict[bytes, list[tuple[str, str]]] = defaultdict(list)

    def add(self, fault: bool, kind: str, split: str | None, message: str) -> None:
        (self.faults if fault else self.notes).append({"kind": kind, "split": split, "message": message})

    def report(self) -> dict[str, Any]:
        parts = {name: getattr(self, name) for name in ("splits", "overrides", "faults", "notes")}
        return {"version": 1, "ok": not self.faults, **parts}

    def read(self, data: DataModule, limit: int | None) -> None:
        """Read up to `limit` samples of each split, from the files and not from any cache."""
        factory, run = prepared(data)
        for key, part in factory.build().parts.items():
            if key.startswith("predict") and any(
                part is factory.build().parts[other] for other in self.splits
            ):
                continue  # It is another name for a split that has been read.
            engine = factory.new_engine((), declared=datasets.declared_fields(key, part.whole))
            total = None if isinstance(part.whole, Stream) else min(len(part), limit or len(part))
            classes = None if key == "predict" else len(data.classes or ())
            trained = factory.new_engine(factory.transforms(key), num_classes=factory.build().num_classes)
            review = Review(engine.normalize, trained.mixed_classes, math.inf)
            look = partial(
                examine, fields=engine.fields, classes=classes, review=review, prelude=trained.prelude
            )
            findings = tqdm(_findings(part, look, run.workers, limit), key, total, unit=" samples")
            self.splits[key] = self._sum_up(key, findings, data.classes, engine.fields)
            for each in review.findings.report():
                if each.substantial or not each.check.only_if_usual:
                    self.add(each.substantial, "values", key, each.message)
            if key == "train":
                self.overrides = normalizing(self.splits[key]["statistics"], engine.fields, factory.fields)
        for copies in (copies for copies in self._copies.values() if len(copies) > 1):
            leaks = len({key.partition("/")[0] for key, _ in copies} - {"predict"}) > 1
            names = "; ".join(f"{key} {name}" for key, name in copies)
            self.add(
                leaks, "duplicate", None, f"the same image {'across splits' if leaks else 'again'}: {names}"
            )

    def _sum_up(
        self, key: str, findings: Iterator[Findings], classes: list[Any] | None, fields: Mapping[str, Field]
    ) -> dict[str, Any]:
        samples, sizes = 0, []
        moments: dict[str, Moments] = {}
        counts: dict[str, Counter[int]] = defaultdict(Counter)
        for found in findings:
            samples += 1
            for name, own in found.moments.items():
                if name not in moments:
                    moments[name] = own
                elif len(own.mean) == (usual := len(moments[name].mean)):
                    moments[name] += own
                else:
                    message = f"{name!r} has {len(own.mean)} channel(s), but earlier samples have {usual}."
                    found.faults.append(("pixels", message))
            for fault, entries in ((True, found.faults), (False, found.notes)):
                for kind, message in entries:
                    self.add(fault, kind, key, f"{found.name}: {message}")
            for name, count in found.counts.items():
                counts[name].update(count)
            if found.size:
                sizes.append(found.size)
            if found.digest:
                self._copies[found.digest].append((key, found.name))
        if not samples:
            self.add(True, "unreadable", key, "the stream yields no samples.")
        named = class_key(counts, fields)
        return {
            "samples": samples,
            "sizes": {
                side: {"min": min(each), "median": float(np.median(each)), "max": max(each)}
                for side, each in zip(_SIDES, zip(*sizes, strict=False), strict=False)
            },
            "counts": {
                name: _by_name(each, classes if name == named else None) for name, each in counts.items()
            },
            "statistics": {
                name: {"mean": m.mean.tolist(), "std": m.std.tolist()} for name, m in moments.items()
            },
        }


def _findings(
    part: Part, look: Callable[[Any, int], Findings], workers: int, limit: int | None
) -> Iterator[Findings]:
    if isinstance(part.whole, Stream):
        index = -1
        try:
            for index, sample in enumerate(islice(part.whole, limit)):
                yield look({index: sample}, index)
        except Exception as error:
            yield Findings(f"sample {index + 1}", [("unreadable", f"the stream ends with {error!r}.")])
        return
    indices = np.arange(len(part)) if part.indices is None else part.indices
    if limit and limit < len(indices):  # Files are often sorted by class.
        indices = np.sort(np.random.default_rng(0).choice(indices, limit, replace=False))
    records = undecoded(part.whole)
    with ThreadPoolExecutor(max(1, workers)) as pool:
        each = pool.map if is_threaded(part.whole) else map  # A user's dataset may not be thread-safe.
        for start in range(0, len(indices), _CHUNK):
            held = download(part.whole, chunk := indices[start : start + _CHUNK])
            yield from each(partial(look, records), chunk.tolist())
            held.clear()


def _by_name(counts: Counter[int], classes: list[Any] | None) -> dict[str, int]:
    names = {label: str(name) for label, name in enumerate(classes or ())}
    named: Counter[str] = Counter()
    for label in sorted(names.keys() | counts.keys()):
        named[names.get(label, str(label))] += counts[label]
    return dict(named)
