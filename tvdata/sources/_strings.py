"""Many strings without a Python object for each."""

from array import array
from collections.abc import Iterable

import numpy as np


class Strings:
    """A read-only list of strings in two flat arrays, which forked workers share instead of copying."""

    def __init__(self, strings: Iterable[str]) -> None:
        blob, offsets = bytearray(), array("q", [0])
        for string in strings:
            blob += string.encode("utf-8", "surrogatepass")  # file names need not be valid Unicode
            offsets.append(len(blob))
        self._blob = np.frombuffer(blob, np.uint8)
        self._offsets = np.frombuffer(offsets, np.int64)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> str:
        index = range(len(self))[index]
        start, stop = self._offsets[index], self._offsets[index + 1]
        return self._blob[start:stop].tobytes().decode("utf-8", "surrogatepass")
