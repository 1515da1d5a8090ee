"""A network of comparisons that finds the median of a square window.

It runs on whole lines, so whatever it has computed for one window is also known for the windows beside it.
Each column is therefore sorted once, each pair of columns is merged once, and so on.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

# Columns of a step. It writes the lesser and the greater of two lines, each shifted by some pixels.
LOW, HIGH, FIRST, FIRST_SHIFT, SECOND, SECOND_SHIFT, STEP = range(7)
# Entries of a program before its steps: how many those are, how many lines they use, and which is the result.
STEPS, LINES, RESULT, HEADER = range(4)
UNUSED = -1


class _Value(NamedTuple):
    name: int
    shift: int = 0


_Step = tuple[_Value, _Value, _Value, _Value]  # The lesser and the greater of the other two.


class _Network:
    """Collects comparisons. Values 0 to `size` - 1 are the window's lines."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.steps: list[_Step] = []
        self._columns = {1: self._sorted([_Value(line) for line in range(size)])}

    def _compare(self, first: _Value, second: _Value) -> list[_Value]:
        low, high = (_Value(self.size + 2 * len(self.steps) + n) for n in (0, 1))
        self.steps.append((low, high, first, second))
        return [low, high]

    def _merged(self, first: list[_Value], second: list[_Value]) -> list[_Value]:
        """Batcher's odd-even merge."""
        if not (first and second):
            return first or second
        if len(first) == len(second) == 1:
            return self._compare(first[0], second[0])
        even, odd = (self._merged(first[start::2], second[start::2]) for start in (0, 1))
        pairs = min(len(odd), len(even) - 1)
        middle = [value for n in range(pairs) for value in self._compare(odd[n], even[n + 1])]
        return [even[0], *middle, *odd[pairs:], *even[pairs + 1 :]]

    def _sorted(self, values: list[_Value]) -> list[_Value]:
        half = len(values) // 2
        return self._merged(self._sorted(values[:half]), self._sorted(values[half:])) if half else values

    def _halves(self, columns: int) -> tuple[list[_Value], list[_Value]]:
        """Return the sorted values of two groups of columns that lie side by side."""
        left = 1 << (columns - 1).bit_length() - 1
        for count in (left, columns - left):
            if count not in self._columns:
                self._columns[count] = self._merged(*self._halves(count))
        return self._columns[left], [
            _Value(name, shift + left) for name, shift in self._columns[columns - left]
        ]

    def median(self) -> _Value:
        """Return the least top among all ways to take just over half the values from two sorted lists."""
        (first, second), taken = self._halves(self.size), self.size**2 // 2 + 1
        least = first[taken - 1]
        for count, value in enumerate(second, 1):
            least = self._compare(least, self._compare(first[taken - count - 1], value)[1])[0]
        return least


def _needed(size: int) -> tuple[list[_Step], _Value]:
    """Return the steps that the median depends on, and the median."""
    network = _Network(size)
    result = network.median()
    used, steps = {result.name}, []
    for low, high, first, second in reversed(network.steps):
        if low.name in used or high.name in used:
            steps.append((low, high, first, second))
            used |= {first.name, second.name}
    return steps[::-1], result


@cache
def program(size: int) -> np.ndarray:
    """Return the network as a table of steps. The window's lines come first, and dead lines are reused."""
    steps, result = _needed(size)
    last_use = {value.name: number for number, step in enumerate(steps) for value in step[2:]}
    last_use[result.name] = len(steps)
    lines, count = {name: name for name in range(size)}, size
    free: list[int] = []
    table: list[int] = []
    for number, (low, high, first, second) in enumerate(steps):
        free += [lines[name] for name in {first.name, second.name} if last_use[name] == number]
        for name in (low.name, high.name):
            if name in last_use and not free:
                free, count = [count], count + 1
            lines[name] = free.pop() if name in last_use else UNUSED
        table += [lines[low.name], lines[high.name], lines[first.name], first.shift]
        table += [lines[second.name], second.shift]
    return np.array([len(steps), count, lines[result.name], *table], np.int64)


def phases(size: int) -> list[tuple[list[_Step], dict[_Value, tuple[int, int]], dict[_Value, int]]]:
    """Return the network of a side of up to 7 in three parts, as `simd.comparisons` takes them.

    A value can be read with a shift only in a later part. The first part reads the window's lines, the last
    writes the median, and each value in between has a line of its own.
    """
    steps, result = _needed(size)
    phase = dict.fromkeys(range(size), 0)
    for low, high, *given in steps:
        phase[low.name] = phase[high.name] = max(phase[name] + (shift > 0) for name, shift in given)
    parts = [[step for step in steps if phase[step[0].name] == n] for n in range(phase[result.name] + 1)]
    reads = [{v for step in part for v in step[2:] if phase[v.name] < n} for n, part in enumerate(parts)]
    lines = {name: n for n, name in enumerate(sorted({value.name for each in reads for value in each}))}
    read = {value: (lines[value.name], value.shift) for each in reads for value in each}
    written = {_Value(name): line for name, line in lines.items()} | {result: 0}
    window = {_Value(line): (line, 0) for line in range(size)}
    middle = parts[1] if len(parts) > 2 else []
    return [(parts[0], window, written), (middle, read, written), (parts[-1], read, written)]
