"""Many strings without a Python object for each."""

from array import array
from collections.abc import Iterable

import numpy as np


class Strings:
    """A list of strings in two flat arrays, which forked workers share instead of copying."""

    def __init__(self, strings: Iterable[str]) -> None:
        self._blob, self._offsets = bytearray(), array("q", [0])
        for string in strings:
            self.append(string)

    def append(self, string: str) -> None:
        """Add a string at the end."""
        self._blob += string.encode("utf-8", "surrogatepass")  # file names need not be valid Unicode
        self._offsets.append(len(self._blob))

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> str:
        if index < 0:
            index = range(len(self))[index]
        return self._blob[self._offsets[index] : self._offsets[index + 1]].decode("utf-8", "surrogatepass")

    def take(self, indices: np.ndarray, prefix: str = "") -> list[str]:
        """Return the strings at `indices`, none of which is negative, each after `prefix`."""
        blob, offsets = self._blob, np.frombuffer(self._offsets, np.int64)
        spans = zip(offsets[indices].tolist(), offsets[indices + 1].tolist(), strict=True)
        return [prefix + str(blob[start:end], "utf-8", "surrogatepass") for start, end in spans]
