"""The sizes of a dataset's images, found without decoding any."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, Subset
from tqdm.auto import tqdm

from tvdata.caching.sources import CachedSource
from tvdata.fields import IMAGE_KINDS, PIXEL_KINDS, Field
from tvdata.io.images import Images
from tvdata.io.lazy import LazyPixels
from tvdata.loading import huggingface
from tvdata.loading.classes import Relabelled
from tvdata.loading.indexing import gives_columns, read_columns
from tvdata.loading.isolation import IsolatedRng
from tvdata.loading.labels import Ints
from tvdata.loading.wrappers import is_threaded, reads_like, undecoded
from tvdata.samples import columns
from tvdata.samples.kinds import PIXEL_COLUMNS
from tvdata.samples.values import as_array
from tvdata.sources._base import Source
from tvdata.sources._columnar import ColumnSource

_CHUNK = 64


class _NeedsDecodingError(ValueError):
    pass


class ImageSizes:
    """Asks annotations, a cache or the files' headers for sizes, and remembers the answers."""

    def __init__(self) -> None:
        self._known: list[tuple[Any, Ints]] = []  # Each dataset, with zeros where nothing was asked yet.

    def of(self, dataset: Any, fields: Mapping[str, Field], workers: int) -> Ints:
        """Return (N, 2) upright heights and widths. Those of a sample that cannot be read are 1."""
        known = {id(leaf): (leaf, sizes) for leaf, sizes in self._known if len(leaf) == len(sizes)}

        def at(dataset: Any, indices: Ints) -> Ints:
            if isinstance(dataset, Relabelled):
                return at(dataset.dataset, indices)
            if reads_like(dataset, Subset):
                inner = as_array(dataset.indices).astype(np.int64)[indices]
                return at(dataset.dataset, inner % len(dataset.dataset))
            if reads_like(dataset, ConcatDataset):
                sizes, start = np.empty((len(indices), 2), np.int64), 0
                for part, stop in zip(dataset.datasets, dataset.cumulative_sizes, strict=True):
                    if (own := (indices >= start) & (indices < stop)).any():
                        sizes[own] = at(part, indices[own] - start)
                    start = stop
                return sizes
            _, sizes = known.setdefault(id(dataset), (dataset, np.zeros((len(dataset), 2), np.int64)))
            if len(missing := np.unique(indices[sizes[indices, 0] == 0])):
                sizes[missing] = _found(dataset, missing, fields, workers)
            return sizes[indices]

        sizes = at(dataset, np.arange(len(dataset)))
        self._known = list(known.values())
        return sizes


def _found(leaf: Any, indices: Ints, fields: Mapping[str, Field], workers: int) -> Ints:
    sizes = _annotated(leaf._dataset if isinstance(leaf, CachedSource) else leaf, indices)
    if not len(rows := np.flatnonzero(~sizes.all(1))):
        return sizes
    chunks, errors = np.array_split(indices[rows], -(-len(rows) // _CHUNK)), list[Exception]()

    def read(chunk: Ints) -> Any:
        try:
            return _measured(_images(leaf, chunk, fields), fields)
        except _NeedsDecodingError:
            raise
        except Exception as error:  # It fails again when it is used, where `on_error` decides.
            if len(chunk) > 1:
                return np.concatenate(list(map(read, chunk[:, None])))
            errors.append(error)
            return np.ones((1, 2), np.int64)

    # A user's dataset may draw from the global generators as it is read.
    with ThreadPoolExecutor(max(workers, 1), "tvdata-sizes") as pool, IsolatedRng(0)():
        found = (pool.map if workers and is_threaded(leaf) else map)(read, chunks)
        bar = tqdm(found, "Reading image sizes", len(chunks), leave=False, delay=2, unit_scale=_CHUNK)
        sizes[rows] = np.concatenate(list(bar))
    if len(errors) == len(indices) > 1:
        errors[0].add_note('Raised while reading image sizes for batch_by="aspect".')
        raise errors[0]
    return sizes


def _annotated(leaf: Any, indices: Ints) -> Ints:
    """Return the sizes that a source's files are held to, and zeros where there are none."""
    listed = isinstance(leaf, ColumnSource) and leaf._gives_columns()
    sizes = getattr(leaf._list_files(indices).get("image"), "_annotated", None) if listed else None
    return np.zeros((len(indices), 2), np.int64) if sizes is None else np.array(sizes, np.int64)


def _images(leaf: Any, indices: Ints, fields: Mapping[str, Field]) -> Any:
    """Return the samples at `indices`, or their images alone."""
    if gives_columns(leaf):
        return read_columns(leaf, indices, fields)
    if huggingface.is_plain(leaf):
        for key in (key for key, kind in huggingface.fields(leaf).items() if kind == "image"):
            cells = leaf.with_format("arrow", columns=[key])[indices.tolist()].column(key).to_pylist()
            return [{key: cell["bytes"] or cell["path"]} for cell in cells]
    with suppress(AttributeError, LookupError, TypeError):  # Like torchvision's `ImageFolder`, or not.
        if len(leaf.samples) == len(leaf) and leaf.transform is None and not isinstance(leaf, Source):
            return [{"image": _opened(leaf.samples[index][0])} for index in indices.tolist()]
    records, samples = undecoded(leaf), []
    for index in indices.tolist():
        key, _, values = _first_field([records[index]], fields)
        image = values[0]
        if _is_decoded(image) and not (isinstance(leaf, list | tuple) or reads_like(leaf, Source)):
            raise _NeedsDecodingError(
                f'batch_by="aspect" needs image sizes without decoding, but {type(leaf).__name__} '
                "returns decoded pixels. Have it return each image's path or bytes, use one of "
                "tvdata.sources, or add cache=, which keeps the sizes."
            )
        samples.append({key: image})
    return samples


def _is_decoded(image: Any) -> bool:
    if isinstance(image, Image.Image):
        return not getattr(image, "fp", None)  # Pillow lets go of the file once it has read the pixels.
    return isinstance(image, np.ndarray | torch.Tensor)


def _opened(path: Any) -> Image.Image:
    """Return an image that knows its size as Pillow has it, whatever the EXIF orientation."""
    with Image.open(os.fspath(path)) as image:
        return image


def _first_field(samples: Any, fields: Mapping[str, Field]) -> tuple[str, Field, Any]:
    """Return the key, field and values of the pixels whose size the other fields share."""
    values, _ = columns.gather(samples, fields)
    found = [pair for pair in columns.classify(values, fields).items() if pair[1].kind in PIXEL_KINDS]
    key, field = min(found, key=lambda pair: (pair[1].independent, pair[1].kind not in IMAGE_KINDS))
    return key, field, values[key]


def _measured(samples: Any, fields: Mapping[str, Field]) -> Any:
    _, field, values = _first_field(samples, fields)
    if isinstance(values, Images) and field.layout is None:
        return values.original_size

    def size(value: Any) -> Any:
        if isinstance(value, Image.Image):
            return value.height, value.width
        pixels = PIXEL_COLUMNS[field.kind].pixels(value, field)
        return pixels.original_size if isinstance(pixels, LazyPixels) else pixels.shape[-3:-1]

    return np.array(list(map(size, values)), np.int64)
