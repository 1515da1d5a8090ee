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
_SLEEPS = (1 << 23, 1 << 26, 1 << 29)  # In cycles of the GPU, which are about 4, 35 and 270 ms.


class Unavailable(Exception):
    """A contender cannot be measured here. The message says why."""


def wait_for_device() -> None:
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        torch.cuda.synchronize()


def wall_clock(run: Run) -> float:
    """Return the seconds until `run` has returned and the device has finished its work."""
    wait_for_device()
    start = time.perf_counter()
    run()
    wait_for_device()
    return time.perf_counter() - start


def cuda_events(run: Run) -> float:
    """Return the seconds that the device spends on the work that `run` queues.

    The device sleeps while Python queues that work, so it never waits for Python between the two events.
    """
    cuda: Any = torch.cuda
    for cycles in _SLEEPS:
        start, end = (cuda.Event(enable_timing=True) for _ in range(2))
        cuda.synchronize()
        cuda._sleep(cycles)
        start.record()
        run()
        end.record()
        if not start.query():  # The device is still asleep.
            end.synchronize()
            return float(start.elapsed_time(end)) / 1000
    raise Unavailable("its work could not be queued ahead of the device")


def self_timed(run: Run) -> float:
    """Return the seconds, or the count, that `run` itself reports."""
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
        counts: What the clock counts, where it does not give seconds.
        warm_up: Whether each contender is called once before it is measured.
        least_rounds: The rounds that a contender gets however slow it is.
    """

    title: str
    contenders: Mapping[str, Callable[[], Run]]
    images: int = 0
    clock: Clock = wall_clock
    remark: Callable[[Mapping[str, float]], str] | None = None
    section: Section = Section()
    goals: Sequence[Goal] = ()
    counts: str = ""
    warm_up: bool = True
    least_rounds: int = 3

    def prepare(self, warm_up: bool = False) -> tuple[dict[str, Run], dict[str, str]]:
        """Return the contenders' work, and the reasons why the others are left out."""
        runs, left_out = {}, {}
        for name, prepare in self.contenders.items():
            try:
                run = prepare()
                if warm_up:
                    self.clock(run)
                runs[name] = run
            except ModuleNotFoundError as error:
                left_out[name] = f"{error.name} is not installed"
            except Unavailable as error:
                left_out[name] = str(error)
        return runs, left_out


@dataclass
class Result:
    """A case's measurements.

    Attributes:
        seconds: By contender, each round's mean time of a call, or the number of what the case `counts`.
        busy: By contender, this process's CPU time over the wall time. It is empty under other clocks.
    """

    title: str
    images: int
    seconds: dict[str, list[float]]
    left_out: dict[str, str] = field(default_factory=dict)
    remark: str = ""
    section: Section = Section()
    verdicts: list[Verdict] = field(default_factory=list)
    counts: str = ""
    busy: dict[str, float] = field(default_factory=dict)

    @property
    def medians(self) -> dict[str, float]:
        return {name: statistics.median(times) for name, times in self.seconds.items()}

    @property
    def unit(self) -> tuple[float, str]:
        """What to multiply a call's seconds by for display, and the name of the outcome."""
        if self.counts:
            return 1, self.counts
        return (1e6 / self.images, "µs per image") if self.images else (1e3, "ms")

    def quartiles(self, name: str) -> tuple[float, float]:
        low, high = np.percentile(self.seconds[name], [25, 75])
        return float(low), float(high)


def _turn(clock: Clock, run: Run, seconds: float) -> tuple[float, float]:
    """Return the mean time of a call, over as many calls as fill `seconds`, and the cores kept busy."""
    gc.collect(1)
    start, cpu, times = time.perf_counter(), time.process_time(), [clock(run)]
    while time.perf_counter() < start + seconds:
        times.append(clock(run))
    return statistics.fmean(times), (time.process_time() - cpu) / (time.perf_counter() - start)


def measure(case: Case, rounds: int, seconds: float, budget: float = math.inf) -> Result:
    """Warm all contenders up, then give each a turn of at least `seconds` in every round.

    Taking turns lets a machine that slows down or speeds up affect them all alike. After the case's least
    rounds, a contender whose turns add up to `budget` seconds sits the rest out.
    """
    runs, left_out = case.prepare(case.warm_up)
    turns: dict[str, list[tuple[float, float]]] = {name: [] for name in runs}
    spent = dict.fromkeys(runs, 0.0)
    for number in range(rounds):
        for name, run in runs.items():
            if number < case.least_rounds or spent[name] < budget:
                start = time.perf_counter()
                turns[name].append(_turn(case.clock, run, seconds))
                spent[name] += time.perf_counter() - start
    times = {name: [value for value, _ in each] for name, each in turns.items()}
    result = Result(case.title, case.images, times, left_out, section=case.section, counts=case.counts)
    if case.clock is wall_clock:
        result.busy = {name: statistics.median(busy for _, busy in each) for name, each in turns.items()}
    if case.remark:
        result.remark = case.remark(result.medians)
    first = next(iter(case.contenders))
    result.verdicts = [goal.judge(first, result.medians, case.images) for goal in case.goals]
    return result
