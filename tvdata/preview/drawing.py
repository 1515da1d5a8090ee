"""Choosing samples and augmenting them, on copies of all that training relies on."""

import math
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from PIL import Image

from tvdata.arguments import integer, is_sequence
from tvdata.engine import Engine
from tvdata.errors import choices
from tvdata.fields import Normalization
from tvdata.io import storage
from tvdata.loading import datasets
from tvdata.loading.factory import LoaderFactory, Run
from tvdata.loading.isolation import IsolatedRng
from tvdata.loading.labels import labels_of
from tvdata.loading.order import generator, occurrences
from tvdata.loading.reader import MAX_STAND_INS
from tvdata.loading.splits import Part
from tvdata.loading.streams import Stream
from tvdata.loading.wrappers import undecoded
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.plan.transform import Transform
from tvdata.preview import sheet
from tvdata.preview.tiles import Painter, Tile, shown_frames
from tvdata.samples import columns

T = TypeVar("T")
_DRAWS = 5
_WHOLE_PIXELS, _MIDDLE = 1 << 26, 2048
_PARTNERS = 4  # Mixing needs a batch, however few samples are shown.


class _ShownFrames(Transform):
    """Keeps the frames that a sheet shows of each original video, so that no others are decoded."""

    def plan(self, plan: Plan, rng: Rng) -> None:
        if plan._state.timeline is not None:
            plan.select_frames(np.column_stack(list(shown_frames(plan.length).values())))


class _ShownPart(Transform):
    """Keeps the middle of a scene that is too large to show, and pads to a `multiple` of all strides."""

    def __init__(self, multiple: int) -> None:
        self.multiple = multiple

    def plan(self, plan: Plan, rng: Rng) -> None:
        size = np.where(
            plan.size.prod(1, keepdims=True) > _WHOLE_PIXELS, plan.size.clip(max=_MIDDLE), plan.size
        )
        top, left = ((plan.size - size) // 2).T
        plan.crop(top, left, *size.T)
        plan.pad_to(*(size + -size % self.multiple).T)


def check_options(samples: int | Sequence[int], draws: int | None, size: int) -> None:
    """Raise an error for options that no data could satisfy."""
    if isinstance(samples, int) or not is_sequence(samples):
        integer("samples, unless a list of indices,", samples, 1)
    elif not [integer("An index in samples", index, 0) for index in samples]:
        raise ValueError("samples is empty. Give a number of samples, or their indices.")
    if draws is not None:
        integer("draws", draws, 1)
    integer("size", size, 32)


def contact_sheet(
    factory: LoaderFactory,
    run: Run,
    split: str,
    samples: int | Sequence[int],
    draws: int | None,
    epoch: int,
    size: int,
    path: str | PathLike[str] | None,
) -> Image.Image:
    """Return the picture that `DataModule.preview` describes."""
    check_options(samples, draws, size)
    epoch, key, seed = integer("epoch", epoch, 0), factory.keys(split)[0], run.seed
    if path is not None and storage.local("path", path).suffix.lower() not in Image.registered_extensions():
        raise ValueError(f"path='{path}' does not name an image file. Give it a suffix such as .png or .jpg.")
    training = key == "train"
    # Only a cache that shrinks images changes what the transforms see, and is worth filling for this.
    part = (
        factory.read_from(key, run.workers)
        if factory.cache and factory.cache.max_side
        else factory.build().parts[key]
    )
    options: dict[str, Any] = {
        "declared": datasets.declared_fields(key, part.whole),
        "seed": seed,
        "dtype": torch.float32,
    }
    transforms = factory.transforms(key)
    engine = _copy(factory.new_engine(transforms, num_classes=factory.build().num_classes, **options))
    multiple = math.lcm(*(field.stride for field in engine.fields.values()))
    plain = factory.new_engine([_ShownFrames(), _ShownPart(multiple)], **options)
    plain.normalize = Normalization()
    plain.fields = {
        name: replace(field, normalize=None, interpolation="nearest") for name, field in plain.fields.items()
    }

    listed = None if isinstance(samples, int | np.integer) else [int(index) for index in samples]
    count = int(samples) if listed is None else len(listed)  # type: ignore[arg-type]
    with IsolatedRng(seed % 2**32)():
        found = _readable(part, plain, listed or [], max(count, _PARTNERS), epoch, factory.skip)
        indices, read, originals = (list(each) for each in zip(*found, strict=True))
        values, _ = columns.gather(read, engine.fields)
        fields = columns.classify(values, engine.fields)
        as_stored = Painter(
            {name: replace(field, normalize=None) for name, field in fields.items()},
            plain.normalize,
            factory.build().classes,
            size,
        )
        painter = Painter(fields, engine.normalize, factory.build().classes, size)
        painters = [painter.for_sample(original) for original in originals]
        rows = [
            [as_stored.for_sample(original).tiles(original, 0, "original", _name(index, original))]
            for index, original in zip(indices[:count], originals, strict=False)
        ]
        step = 1 if run.batch_size(key) == 1 else len(read)  # Alone, images may differ in size.
        for draw in range(draws or (_DRAWS if training else 1)):
            for start in range(0, len(rows), step):
                group = indices[start : start + step]
                packed = engine.pack(
                    read[start : start + step],
                    indices=group,
                    epoch=epoch if training else 0,
                    occurrences=[draw] * len(group),
                )
                batch = engine.finish(packed.to(run.device or "cpu"))
                for place, row in enumerate(rows[start : start + step]):
                    row += _cells(
                        painters[start + place], batch, place, f"draw {draw + 1}" if training else key
                    )
            if draws is None and len(rows[0]) > _DRAWS:
                break
    picture = sheet.arrange([list(line) for row in rows for line in zip(*row, strict=True)])
    if path is not None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        picture.save(path)
    return picture


def _name(index: int, original: dict[str, Any]) -> str:
    is_part = original["tvdata"]["to_original"][0, :2, 2].any()
    return f"#{index}, middle" if is_part else f"#{index}"


def _cells(painter: Painter, batch: dict[str, Any], row: int, title: str) -> list[list[Tile]]:
    """Return the tiles of one sample's draw, or of each of its views, which share one scale."""
    if "views" not in batch:
        return [painter.tiles(batch, row, title)]
    views = [(name, view) for name, each in batch["views"].items() for view in each]
    longest = max(int(view["tvdata"]["size"][row].max()) for _, view in views)
    return [painter.tiles(view, row, name, longest=longest) for name, view in views]


def _copy(value: T) -> T:
    """Return a deep copy, or `value` itself if it holds something like an open file."""
    try:
        return deepcopy(value)
    except (TypeError, RuntimeError):
        return value


def _readable(
    part: Part, plain: Engine, listed: list[int], count: int, epoch: int, skip: bool
) -> list[tuple[int, Any, dict[str, Any]]]:
    """Return the index, the sample and its untransformed batch for `count` samples, `listed` ones first."""
    found: list[tuple[int, Any, dict[str, Any]]] = []
    streamed: dict[int, Any] | None = None
    if isinstance(part.whole, Stream):
        stream = enumerate(Stream(_copy(part.whole.dataset)).open(epoch))
        head, last = count + MAX_STAND_INS * skip, max(listed, default=0) + 1
        streamed = {i: sample for i, sample in islice(stream, max(head, last)) if i < head or i in listed}
        members = order = np.array(list(streamed), np.int64)
    else:
        members = np.arange(len(part)) if part.indices is None else part.indices
        order = _varied(members, labels_of(part.whole), plain.seed)
    for index in np.array(listed, np.int64)[~np.isin(listed, members)]:
        near = np.sort(members[np.argsort(np.abs(members - index))[:5]])
        raise ValueError(f"samples names {index}, which is not in this split. {choices(None, near)}")
    samples = undecoded(part.whole) if streamed is None else streamed
    failure: Exception = ValueError("The stream yields no samples. Check its path and filters.")
    for index in islice(_listed_first(listed, order), count + MAX_STAND_INS):
        try:
            sample = samples[index]
            found.append((index, sample, plain.finish(plain.pack([sample], indices=[index]))))
        except OSError as error:
            if not skip or index in listed:
                raise
            failure = error
        if len(found) == count:
            break
    if not found:
        raise failure
    return found


def _varied(members: np.ndarray, labels: np.ndarray | None, seed: int) -> np.ndarray:
    """Return `members` shuffled, with one of each class before a second of any."""
    order = generator(seed).permutation(members)
    return order if labels is None else order[np.argsort(occurrences(labels[order]), kind="stable")]


def _listed_first(listed: list[int], order: np.ndarray) -> Iterator[int]:
    yield from listed
    yield from (int(index) for index in order if index not in listed)
