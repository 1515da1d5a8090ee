"""Many strings without a Python object for each."""

from array import array
from collections.abc import Iterable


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
