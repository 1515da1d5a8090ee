"""What boxes add to the cost of an elastic warp."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

import tvdata
from benchmarks.harness import Case, Run, Section
from benchmarks.workload import Workload
from tvdata import transforms as T

_SIDE, _BATCH_SIZE, _MANY = 320, 8, 300
_SECTION = Section("Boxes under an elastic warp", "The host moves the boxes, whichever device renders.")


def _tvdata(count: int) -> Run:
    corners = np.random.default_rng(0).uniform(0, _SIDE - 30, (count, 2))
    sample = {"image": np.zeros((_SIDE, _SIDE, 3), np.uint8), "boxes": np.hstack([corners, corners + 30])}
    pipeline = tvdata.Pipeline([T.ElasticTransform()])
    return lambda: pipeline([sample] * _BATCH_SIZE)


def _per_box(medians: Mapping[str, float]) -> str:
    seconds = (medians[f"tvdata, {_MANY} per image"] - medians["tvdata, 1 per image"]) / (_MANY - 1)
    return f"Each further box takes {1e6 * seconds / _BATCH_SIZE:.0f} µs."


def elastic(work: Workload) -> Iterator[Case]:
    """Time the default `ElasticTransform` with few boxes and with many."""
    contenders = {f"tvdata, {count} per image": partial(_tvdata, count) for count in (1, 7, _MANY)}
    title = f"ElasticTransform with boxes, {_SIDE} px"
    yield Case(title, contenders, _BATCH_SIZE, remark=_per_box, section=_SECTION)
