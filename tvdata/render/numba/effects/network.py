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


class _Network:
    """Collects comparisons. Values 0 to `size` - 1 are the window's lines."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.steps: list[tuple[_Value, _Value, _Value, _Value]] = []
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


@cache
def program(size: int) -> np.ndarray:
    """Return the steps that the median needs. The window's lines come first, and dead lines are reused."""
    network = _Network(size)
    result = network.median().name
    last_use, needed = {result: -1}, []
    for number, (low, high, *given) in reversed(list(enumerate(network.steps))):
        if low.name in last_use or high.name in last_use:
            needed.append(number)
            for value in given:
                last_use.setdefault(value.name, number)
    lines, count = {name: name for name in range(size)}, size
    free: list[int] = []
    steps: list[int] = []
    for number in reversed(needed):
        low, high, first, second = network.steps[number]
        free += [lines[name] for name in {first.name, second.name} if last_use[name] == number]
        for name in (low.name, high.name):
            if name in last_use and not free:
                free, count = [count], count + 1
            lines[name] = free.pop() if name in last_use else UNUSED
        steps += [lines[low.name], lines[high.name], lines[first.name], first.shift]
        steps += [lines[second.name], second.shift]
    return np.array([len(needed), count, lines[result], *steps], np.int64)
