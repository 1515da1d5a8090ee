"""Timing contenders that do the same work."""

import gc
import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from benchmarks.goals import Goal, Verdict

Run = Callable[[], Any]
Clock = Callable[[Run], float]
_LEAST_ROUNDS = 3


def _wait_for_device() -> None:
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        torch.cuda.synchronize()


def wall_clock(run: Run) -> float:
    """Return the seconds until `run` has returned and the device has finished its work."""
    _wait_for_device()
    start = time.perf_counter()
    run()
    _wait_for_device()
    return time.perf_counter() - start


def cuda_events(run: Run) -> float:
    """Return the seconds that the device's stream spends on `run`."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]
    _wait_for_device()
    start.record()
    run()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1000


def self_timed(run: Run) -> float:
    """Return the seconds that `run` itself reports."""
    return float(run())


@dataclass(frozen=True)
class Section:
    """Cases that are published as the rows of one table, and what a reader must know of them."""

    title: str = "Other measurements"
    note: str = ""


@dataclass(frozen=True)
class Case:
    """One table: the same work, done in several ways.

    Attributes:
        contenders: By name, a function that does the untimed preparation and returns the work.
            The others are compared with the first.
        images: How many one call handles, or 0 where a rate means nothing.
        remark: Given the median seconds by contender, it returns a line for under the table.
    """

    title: str
    contenders: Mapping[str, Callable[[], Run]]
    images: int = 0
    clock: Clock = wall_clock
    remark: Callable[[Mapping[str, float]], str] | None = None
    section: Section = Section()
    goals: Sequence[Goal] = ()

    def prepare(self) -> tuple[dict[str, Run], dict[str, str]]:
        """Return the contenders' work, and the reasons why the others are left out."""
        runs, left_out = {}, {}
        for name, prepare in self.contenders.items():
            try:
                runs[name] = prepare()
            except ModuleNotFoundError as error:
                left_out[name] = f"{error.name} is not installed"
        return runs, left_out


@dataclass
class Result:
    """A case's timings. `seconds` holds, by contender, each round's mean time of a call."""

    title: str
    images: int
    seconds: dict[str, list[float]]
    left_out: dict[str, str] = field(default_factory=dict)
    remark: str = ""
    section: Section = Section()
    verdicts: list[Verdict] = field(default_factory=list)

    @property
    def medians(self) -> dict[str, float]:
        return {name: statistics.median(times) for name, times in self.seconds.items()}

    @property
    def unit(self) -> tuple[float, str]:
        """What to multiply a call's seconds by for display, and the name of the outcome."""
        return (1e6 / self.images, "µs an image") if self.images else (1e3, "ms")

    def quartiles(self, name: str) -> tuple[float, float]:
        low, high = np.percentile(self.seconds[name], [25, 75])
        return float(low), float(high)


def _turn(clock: Clock, run: Run, seconds: float) -> float:
    """Return the mean time of a call, over as many calls as fill `seconds`."""
    gc.collect(1)
    end, times = time.perf_counter() + seconds, [clock(run)]
    while time.perf_counter() < end:
        times.append(clock(run))
    return statistics.fmean(times)


def measure(case: Case, rounds: int, seconds: float, budget: float = math.inf) -> Result:
    """Warm all contenders up, then give each a turn of at least `seconds` in every round.

    Taking turns lets a machine that slows down or speeds up affect them all alike. After three rounds,
    a contender whose turns add up to `budget` seconds sits the rest out.
    """
    runs, left_out = case.prepare()
    for run in runs.values():
        case.clock(run)
    result = Result(case.title, case.images, {name: [] for name in runs}, left_out, section=case.section)
    for number in range(rounds):
        for name, run in runs.items():
            times = result.seconds[name]
            if number < _LEAST_ROUNDS or sum(max(each, seconds) for each in times) < budget:
                times.append(_turn(case.clock, run, seconds))
    if case.remark:
        result.remark = case.remark(result.medians)
    first = next(iter(case.contenders))
    result.verdicts = [goal.judge(first, result.medians, case.images) for goal in case.goals]
    return result
