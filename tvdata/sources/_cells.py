"""A table's columns, gathered cell by cell into flat arrays.

`add` raises a `ValueError` or `FileNotFoundError` for a bad cell, and the table says on which line.
"""

import ast
import math
import os
import re
import unicodedata
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np

from tvdata.samples.values import ranges
from tvdata.sources._files import all_located, located
from tvdata.sources._strings import Strings

_PROBED = 100
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_MISSING = ("", "na", "n/a", "null", "none")
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_QUOTED_LIST = re.compile(
    rf"[\[({{]\s*(?:(?:{_QUOTED})[\s,;|]*)*[])}}]"
)  # as pandas, numpy and JSON save one
_BARE_LIST = re.compile(r"\[[^][]*\]|\{[^{}]*\}|\([^(),]*,[^()]*\)")
_ID_LIST = re.compile(r"\[(?:[\s,]*(?:\d+\b|np\.u?int\d+\(\d+\)))+\s*\]|\(\d+,\)")  # also as numpy prints one
_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)")


def is_list(cell: str) -> bool:
    """Tell whether a cell is a printed list, tuple or set."""
    return bool(_QUOTED_LIST.fullmatch(cell) or _BARE_LIST.fullmatch(cell))


def _names_in(cell: str, separator: str) -> list[str]:
    """Return the names in a cell, without the brackets and quotes of a printed list."""
    if _QUOTED_LIST.fullmatch(cell):
        try:
            return [
                ast.literal_eval(each) if "\\" in each else each[1:-1] for each in re.findall(_QUOTED, cell)
            ]
        except SyntaxError:
            raise ValueError(f"the list {cell[:80]!r} has a stray backslash. Double it.") from None
    if _ID_LIST.fullmatch(cell):
        return re.findall(r"\b\d+", cell)
    if not _BARE_LIST.fullmatch(cell) or (cell.startswith("(") and separator not in cell):
        return [] if cell == "set()" else cell.split(None if separator == " " else separator)
    separator = separator if separator in cell else ","
    return [
        part.strip(" ,").strip("'\"") for part in cell[1:-1].split(None if separator == " " else separator)
    ]


class Texts:
    """Cells as they are written."""

    def __init__(self, name: str) -> None:
        self.name, self.values = name, Strings(())

    def add(self, cell: str) -> None:
        """Append a cell."""
        self.values.append(cell)

    def take(self, indices: np.ndarray) -> list[str]:
        return self.values.take(indices)


class Paths(Texts):
    """Paths from `root`. Few are looked up, since millions of look-ups would take longer than an epoch."""

    def __init__(self, name: str, root: str, suffix: str = "") -> None:
        super().__init__(name)
        self.root, self.suffix, self.found = root, suffix, False

    def add(self, cell: str) -> None:
        """Append a path. One without a suffix may be a note or a total, so it must exist."""
        if not cell or "\n" in cell or "\r" in cell:
            raise ValueError(f"column {self.name!r} holds {cell[:80]!r}, not a path. Fix or remove the row.")
        path = cell.replace("\\", "/")
        if self.suffix and not path.lower().endswith(self.suffix.lower()):
            path += self.suffix
        _, dot, ending = path.rpartition(".")
        if not (dot and ending.isalnum()) and not os.path.isfile(located(self.root, path)):
            raise self.missing(path)
        if not self.found and len(self.values) < _PROBED:
            self.found = os.path.isfile(located(self.root, path))
        self.values.append(path)

    def missing(self, path: str) -> FileNotFoundError:
        """Return the error for a path that leads to no file."""
        return FileNotFoundError(
            f"{self.name} {path!r} not found under '{self.root}'. Set root= to the folder the paths start "
            "from, set suffix= if they lack one, or remove the row."
        )

    def take(self, indices: np.ndarray) -> list[str]:
        return all_located(self.root, self.values.take(indices))


class Numbers:
    """64-bit integers, or floats where an empty cell is NaN."""

    def __init__(self, name: str, whole: bool) -> None:
        self.name, self.whole = name, whole
        self.values: array[Any] = array("q" if whole else "d")

    def add(self, cell: str) -> None:
        """Append a number."""
        text = cell.replace("\u2212", "-").replace("\uff0e", ".")
        text = "nan" if text.lower() in _MISSING else text
        try:
            self.values.append(int(re.sub(r"\.0$", "", text)) if self.whole else float(text))
        except (ValueError, OverflowError):
            form = "a 64-bit integer" if self.whole else "a number with a decimal point"
            if text == "nan":
                raise ValueError(
                    f"column {self.name!r} holds {cell!r}. Fill in the gap, or read the column as 'float'."
                ) from None
            raise ValueError(
                f"column {self.name!r} holds {cell!r}. Write {form}, without units or thousands "
                "separators, or read the column as 'text'."
            ) from None

    def take(self, indices: np.ndarray) -> Any:
        return np.asarray(self.values)[indices]


class Labels:
    """The classes of all rows, numbered as they first appear.

    Args:
        columns: The name of the column of class names, or with `flags` one column a class.
        flags: Whether cells are shares from 0 to 1, and not names.
        separator: What stands between a cell's names, if it may hold several.
        allowed: The only names to accept.
    """

    def __init__(
        self, columns: Sequence[str], flags: bool, separator: str | None, allowed: Sequence[str] | None
    ) -> None:
        self.columns, self.flags, self.separator = columns, flags, separator
        self.allowed = None if allowed is None else set(map(str, allowed))
        self.names = {name: label for label, name in enumerate(columns)} if flags else {}
        self.ids, self.shares, self.offsets = array("i"), array("f"), array("q", [0])
        self.several = flags or separator is not None

    def add(self, cells: list[str]) -> None:
        """Append a row, given its cells in `columns`."""
        if not self.several:
            self.ids.append(self._id(cells[0]))
            return
        if self.flags:
            for label, cell in enumerate(cells):
                if share := self._share(self.columns[label], cell):
                    self.ids.append(label)
                    self.shares.append(share)
        else:
            cell = cells[0]
            whole = self.allowed is not None and cell in self.allowed and cell.startswith(("(", "{"))
            parts = [cell] if whole else _names_in(cell, str(self.separator))
            self.ids.extend(self._id(name) for part in parts if (name := part.strip()))
        self.offsets.append(len(self.ids))

    def vectors(self, indices: np.ndarray, renumber: np.ndarray, length: int) -> np.ndarray:
        """Return the rows' float32 vectors, in which this object's class `i` is at `renumber[i]`."""
        offsets, vectors = np.asarray(self.offsets), np.zeros((len(indices), length), np.float32)
        counts = offsets[indices + 1] - offsets[indices]
        places, rows = ranges(offsets[indices], counts), np.repeat(np.arange(len(indices)), counts)
        vectors[rows, renumber[np.asarray(self.ids)[places]]] = (
            np.asarray(self.shares)[places] if self.flags else 1
        )
        return vectors

    def _id(self, name: str) -> int:
        if (label := self.names.get(name)) is not None:
            return label
        if not name or "\n" in name or "\r" in name or _SPREADSHEET_ERROR.fullmatch(name):
            raise ValueError(
                f"column {self.columns[0]!r} holds {name[:80]!r}, not a class. Fix or remove the row, or "
                "pass label=None to read no labels."
            )
        if self.allowed is None or name not in self.allowed:
            name = unicodedata.normalize("NFC", " ".join(name.split()))
        if self.allowed is not None and name not in self.allowed:
            raise ValueError(f"the class {name!r} is not in classes=. Correct it, or add it to the list.")
        return self.names.setdefault(name, len(self.names))

    @staticmethod
    def _share(column: str, cell: str) -> float:
        try:
            share = _TRUTH[cell.lower()] if cell.lower() in _TRUTH else float(cell.replace(",", ".") or 0)
        except ValueError:
            share = math.nan
        if not 0 <= share <= 1:
            raise ValueError(f"column {column!r} holds {cell!r}. Write 0 to 1, true or false, or yes or no.")
        return share
