"""Letting go of large decoded images while their batch is still being read.

A few samples are planned on their own, and each image is replaced by the region that its plan reads. Draws
depend on a sample's key alone, so the batch's plan later reads the same regions.
"""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import numpy as np
import torch
from PIL import Image

from tvdata.fields import DEFAULT_KINDS, Field
from tvdata.io.images import ImageViews
from tvdata.io.lazy import Region
from tvdata.packing.pixels import windows
from tvdata.plan.program import MergedPlan
from tvdata.samples import tiles
from tvdata.samples.batch import Planned
from tvdata.samples.columns import as_dict
from tvdata.samples.kinds.masks import InstanceMasksColumn
from tvdata.samples.kinds.pixels import PixelColumn

T = TypeVar("T")
UNTRIMMED_BYTES = 1 << 25
_SMALL_BYTES = 1 << 21  # Trimming such samples would cost time and save little.


def weight(sample: Any) -> int:
    """Return about how many bytes of the host's memory a sample's arrays and images take."""
    if isinstance(sample, np.ndarray) or (isinstance(sample, torch.Tensor) and sample.is_cpu):
        return sample.itemsize * int(sample.size if isinstance(sample, np.ndarray) else sample.numel())
    if isinstance(sample, Image.Image):
        return 4 * sample.height * sample.width
    if isinstance(sample, dict | tuple) or (isinstance(sample, list) and len(sample) < 8):
        return sum(map(weight, sample.values() if isinstance(sample, dict) else sample))
    return weight(dict(sample)) if isinstance(sample, Mapping) else 0


def take_some(samples: Iterator[T], limit: int = UNTRIMMED_BYTES) -> tuple[list[T], bool]:
    """Take samples until the large ones hold over `limit` bytes. Return them, and whether they do."""
    taken, held = [], 0
    for sample in samples:
        taken.append(sample)
        if (size := weight(sample)) > _SMALL_BYTES and (held := held + size) > limit:
            return taken, True
    return taken, False


def trimmed(given: list[Any], declared: Mapping[str, Field], planned: Planned) -> list[Any]:
    """Return the `given` samples, which are `planned`, with regions in place of whole images."""
    if any(tiles.KEY in as_dict(each, declared) for each in given):  # What is planned is not their pixels.
        return given
    states = {column.key: planned.of(column.key) for column in planned.samples.of(PixelColumn)}
    if not all(each.reads_alone for state in states.values() for each in state.rendered()):
        return given
    result = [dict(as_dict(each, declared)) for each in given]
    firsts = {state: [MergedPlan(each).first for each in state.rendered()] for state in set(states.values())}
    for column in planned.samples.of(PixelColumn):
        key, images = column.key, column.images
        # Whether any other key holds a mask or instance masks is decided by the whole batch.
        certain = key in declared or key in DEFAULT_KINDS or column.field.kind == "image"
        if not certain or column.field.kind == "clip" or column.field.stride > 1:
            continue
        if (masks := planned.state.masks) and masks.was_read and masks.key == key:
            continue  # The batch's plan searches all of it again.
        if isinstance(images, ImageViews) and isinstance(images.memory, torch.Tensor):
            continue
        if isinstance(column, InstanceMasksColumn) and column.is_traced(states[key].rendered()):
            continue
        read = windows(column, firsts[states[key]])
        for sample, whole, corner, end in zip(result, images, *read, strict=True):
            if not isinstance(whole, np.ndarray) or not whole.size:
                continue
            part, size = whole[corner[0] : end[0], corner[1] : end[1]], (whole.shape[0], whole.shape[1])
            if 2 * part.size < whole.size:
                sample[key] = Region(part.copy("K"), corner, size, column.field.kind)
            elif isinstance(sample[key], Image.Image):  # It is converted already.
                sample[key] = Region(whole, 0 * corner, size, column.field.kind)
    return result
