"""Samples that are scored on although they are trained on: now, or in the run that wrote a checkpoint."""

import base64
import pickle
import re
import warnings
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tvdata.internals.datasets import (
    describe_cuts,
    follows_epoch,
    is_cut,
    is_miscut,
    overlap_when_divided,
    shuffles_after,
)
from tvdata.loading.identities import Identities, Ids
from tvdata.loading.labels import Ints
from tvdata.loading.streams import Stream
from tvdata.loading.wrappers import selections
from tvdata.sources._warnings import DataWarning

# A checkpoint holds this many ids of trained samples, the lowest. Any later run picks the same ones, so they
# are a random sample on which two runs can be compared.
_KEPT = 1024
_FLATTERS = "which flatters the metrics"


def _lowest(ids: Ids) -> Ids:
    ids = np.sort(ids)
    return np.asarray(ids[np.r_[True, ids[1:] != ids[:-1]]][:_KEPT])


def _decoded(text: str) -> Ids:
    return np.frombuffer(base64.b64decode(text), "<u8")


def _encoded(ids: Ids) -> str:
    return base64.b64encode(ids.astype("<u8").tobytes()).decode()


def _among(ids: Ids, ascending: Ids) -> np.ndarray:
    return np.asarray(ascending[np.searchsorted(ascending[:-1], ids)] == ids)


def merged(earlier: Mapping[str, Any] | None, record: dict[str, Any]) -> dict[str, Any]:
    """Return `record` with the samples added that an `earlier` part of the same run has trained on."""
    if not earlier or not earlier["trained"]:
        return record
    ids = np.concatenate([_decoded(earlier["trained"]), _decoded(record["trained"])])
    return record | {"trained": _encoded(_lowest(ids))}


class Members:
    """Which samples each split has.

    Args:
        datasets: Datasets under `split` or `split/name`, as the user gave them.
        held: The indices into `train` of itself and of the splits that are held out of it, if any are.
    """

    def __init__(self, datasets: Mapping[str, Any], held: Mapping[str, Ints]) -> None:
        self._datasets, self._held = datasets, held
        self._last: tuple[int, dict[str, Any]] | None = None
        # To score on the very dataset that is trained on is no accident.
        self._scored = [
            key
            for key in {**datasets, **held}
            if key not in ("train", "predict") and (key in held or datasets[key] is not datasets.get("train"))
        ]
        self._cut = {
            key: each
            for key, each in datasets.items()
            if isinstance(each, Stream) and is_cut(each.dataset) and key != "predict"
        }

    def _ids(self, known: Identities, keys: list[str], root: str | None = None) -> Iterator[tuple[str, Ids]]:
        whole = known.of("train", root) if self._held else None
        for key in keys:
            if key in self._held and whole is not None:
                yield key, whole[self._held[key]]
            elif key not in self._held and (ids := known.of(key, root)) is not None:
                yield key, ids

    def warn_of_overlap(self, known: Identities) -> None:
        """Warn of each split that has samples in common with `train`."""
        found = dict(self._ids(known, ["train", *self._scored])) if self._scored else {}
        if "train" not in found:
            return
        trained = np.sort(found.pop("train"))
        for key, ids in found.items():
            if (shared := _among(np.sort(ids), trained)).any():
                path = known.path(ids[_among(ids, trained).argmax()])
                are = f"have the same image as one of train, first {path!r}" if path else "are in train too"
                remedy = "Remove them from one of the two."
                if key in self._held:
                    remedy = "There are too few different images to keep each in one split. Add more images."
                warnings.warn(
                    f"{shared.sum()} of the {len(ids)} samples of {key} {are}, {_FLATTERS}. {remedy}",
                    DataWarning,
                    stacklevel=2,
                )

    def warn_of_cuts(self, readers: int) -> None:
        """Warn if `train` is a cut stream that loses its reshuffling, or that so many readers make leak."""
        if (train := self._cut.get("train")) is None:
            return
        if follows_epoch(train.dataset, train.takes) and not shuffles_after(train.dataset, train.takes):
            warnings.warn(
                "train comes in the same order in every epoch, since a new order would change which samples "
                "its take, skip or filter keeps. After take or skip, call shuffle() once more.",
                stacklevel=2,
            )
        if any(is_miscut(each.dataset, each.takes) for each in self._cut.values()):
            warnings.warn(
                "train may share samples with other splits, because this version of datasets can keep the "
                "wrong samples of a stream that is cut. Run pip install 'datasets>=5.1'.",
                DataWarning,
                stacklevel=2,
            )
        for key in (key for key in self._cut if key != "train"):
            if overlap_when_divided(train.dataset, self._cut[key].dataset, readers):
                warnings.warn(
                    f"train and {key} may share samples, because their take and skip are divided differently "
                    f"among {readers} readers. Make each count a multiple of {readers} and concatenate no "
                    "stream after cutting it, or use one reader.",
                    DataWarning,
                    stacklevel=2,
                )

    def _listed(self) -> dict[str, Any]:
        """Return the record of the splits that have indices. It is made again when a `Subset` has changed."""
        chosen = zlib.crc32(pickle.dumps([list(selections(each)) for each in self._datasets.values()]))
        if self._last is None or self._last[0] != chosen:
            known = Identities(self._datasets)
            found = dict(self._ids(known, ["train", *self._scored]))
            splits = {key: f"{len(ids)} samples <checksum {ids.sum():016x}>" for key, ids in found.items()}
            trained = _encoded(_lowest(found["train"])) if "train" in found else ""
            self._last = chosen, {"root": known.root, "trained": trained, "splits": splits}
        return self._last[1]

    def record(self, readers: Mapping[str, int]) -> dict[str, Any]:
        """Return what a checkpoint keeps of the members, as plain values. `readers` divide each stream."""
        streams = {
            key: f"{describe_cuts(stream.dataset)} on {readers[key]} reader(s)"
            + ("" if stream.takes or is_cut(stream.dataset, False) else ", taken afresh in each epoch")
            for key, stream in self._cut.items()
        }
        listed = self._listed()
        return listed | {"splits": listed["splits"] | streams}

    def compare(self, saved: Mapping[str, Any], readers: Mapping[str, int]) -> None:
        """Warn of each split that has, or may have, samples which the run that wrote `saved` trained on."""
        before, now, seen = saved["splits"], self.record(readers)["splits"], self._seen(saved)
        for key in self._scored:
            if key in seen:
                warnings.warn(
                    f"The checkpoint was trained on {seen[key]} samples that are now held out as {key}, "
                    f"{_FLATTERS}. Restore the data and the split that it was trained with, or score on "
                    "other samples.",
                    DataWarning,
                    stacklevel=3,
                )
            elif self._may_leak(key, saved, now):
                changes = (
                    f"{each} was {before.get(each, 'not given')} and is now {now.get(each, 'not given')}"
                    for each in ("train", key)
                )
                warnings.warn(
                    f"Samples that the checkpoint was trained on may now be held out as {key}: "
                    f"{'; '.join(changes)}. If both are cut from one dataset, restore the earlier split.",
                    stacklevel=3,
                )

    def _may_leak(self, key: str, saved: Mapping[str, Any], now: Mapping[str, str]) -> bool:
        """Tell whether the line between `train` and a split may have moved: both have changed."""
        before: Mapping[str, str] = saved["splits"]
        if "train" not in before or key not in now or before.get(key) == now[key]:
            return False
        if key in self._cut and not saved["trained"]:  # Both are streams, of which nothing more is known.
            skips = re.search("skip|filter", before["train"] + now[key])  # `take` alone draws no line.
            return bool(skips) and before["train"] != now.get("train")
        return before["train"] != now.get("train", before["train"]) and (key in before or key in self._held)

    def _seen(self, saved: Mapping[str, Any]) -> dict[str, str]:
        """Return in words how many samples of each split were trained on, where any is known to be."""
        if not len(trained := _decoded(saved["trained"])):
            return {}
        known, seen = Identities(self._datasets), {}
        for root in dict.fromkeys([saved["root"], known.root]):  # The files may have been moved.
            for key, ids in self._ids(known, self._scored, root):
                comparable = ids if len(trained) < _KEPT else ids[ids <= trained[-1]]
                if count := _among(comparable, trained).sum():
                    about = "about " * (len(comparable) < len(ids))
                    seen[key] = f"{about}{round(count * len(ids) / len(comparable))} of the {len(ids)}"
        return seen
