"""A table's columns, gathered cell by cell into flat arrays.

`add` raises a `ValueError` or `FileNotFoundError` for a bad cell, and the table says on which line.
"""

import ast
import math
import re
from array import array
from contextlib import suppress
from typing import Any

import numpy as np

from tvdata.io import storage
from tvdata.sources._files import all_located, located
from tvdata.sources._strings import Strings

_PROBED = 100
_LARGEST_FLOAT = float(np.finfo(np.float32).max)
_MISSING = ("", "na", "n/a", "null", "none")
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,18})")
# Leading zeros and long runs of digits mark an id, which a float would change.
_FLOAT = re.compile(
    r"[-+]?(((0|[1-9][0-9]{0,14})(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|inf|nan)", re.IGNORECASE
)
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# A list of strings, as pandas, numpy and JSON save one.
_QUOTED_LIST = re.compile(rf"[\[({{]\s*(?:(?:{_QUOTED})[\s,;|]*)*[])}}]")
_BARE_LIST = re.compile(r"\[[^][]*\]|\{[^{}]*\}|\([^(),]*,[^()]*\)")
_ID_LIST = re.compile(r"\[(?:[\s,]*(?:\d+\b|np\.u?int\d+\(\d+\)))+\s*\]|\(\d+,\)")  # also as numpy prints one


def is_list(cell: str) -> bool:
    """Tell whether a cell is a printed list, tuple or set."""
    return bool(_QUOTED_LIST.fullmatch(cell) or _BARE_LIST.fullmatch(cell))


def names_in(cell: str, separator: str) -> list[str]:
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


def typed(cells: list[str]) -> np.ndarray:
    """Return cells as int64, float64 with NaN for gaps, or bool if that changes none, and else as text."""
    distinct = set(cells)
    if all(_INTEGER.fullmatch(cell) and abs(int(cell)) < 2**63 for cell in distinct):
        return np.array(list(map(int, cells)), np.int64)
    if {cell.lower() for cell in distinct} <= {"true", "false"}:
        return np.array([cell.lower() == "true" for cell in cells])
    filled = {cell for cell in distinct if cell.lower() not in _MISSING}
    if filled and all(map(_FLOAT.fullmatch, filled)):
        return np.array([float(cell) if cell in filled else math.nan for cell in cells])
    return np.array(cells, object)


def read_number(
    column: str, cell: str, whole: bool = False, remedy: str = ", or read the column as 'text'"
) -> float:
    """Return a cell's 64-bit integer, or its float, which is NaN for a gap."""
    text = cell.replace("\u2212", "-").replace("\uff0e", ".")
    text = "nan" if (lower := text.lower()) in _MISSING else {"true": "1", "false": "0"}.get(lower, text)
    with suppress(ValueError):
        if not whole:
            return float(text)
        if -(2**63) <= (number := int(text.removesuffix(".0"))) < 2**63:
            return number
    if text == "nan":
        raise ValueError(f"column {column!r} holds {cell!r}. Fill in the gap, or read the column as 'float'.")
    form = "a 64-bit integer" if whole else "a number with a decimal point"
    raise ValueError(
        f"column {column!r} holds {cell!r}. Write {form}, without units or thousands separators{remedy}."
    )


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

    def completed(self, cell: str) -> str:
        """Return the path that a cell stands for."""
        path = cell.replace("\\", "/")
        if "://" in path and "?" in (path := storage.as_listed(path)):
            return path
        return path + self.suffix if self.suffix and not path.lower().endswith(self.suffix.lower()) else path

    def add(self, cell: str) -> None:
        """Append a path. One without a suffix may be a note or a total, so it must exist."""
        if not cell or "\n" in cell or "\r" in cell:
            raise ValueError(f"column {self.name!r} holds {cell[:80]!r}, not a path. Fix or remove the row.")
        path = self.completed(cell)
        _, dot, ending = path.rpartition(".")
        if not (dot and ending.isalnum()) and not storage.may_be_file(located(self.root, path)):
            raise self.missing(path)
        if not self.found and len(self.values) < _PROBED:
            self.found = storage.may_be_file(located(self.root, path))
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
        self.values.append(read_number(self.name, cell, self.whole))

    def take(self, indices: np.ndarray) -> Any:
        return np.asarray(self.values)[indices]


class Targets:
    """One float32 number or vector per row, where a gap is NaN.

    Args:
        columns: Those whose cells make up a vector, or `None` for the column `name`, which may hold lists.
    """

    def __init__(self, name: str, columns: list[str] | None) -> None:
        self.name, self.columns, self.values = name, columns, array("f")
        self._shape: tuple[int, ...] | None = None
        self._gaps = 0  # The rows without a value that have yet to be appended.

    def add(self, cell: str | tuple[str, ...]) -> None:
        """Append a row, given its cell, or those of its `columns`."""
        if self.columns or not isinstance(cell, str):
            cells = (cell,) if isinstance(cell, str) else cell
            self._append(list(map(read_number, self.columns or (), cells)), (len(cells),))
        elif is_list(cell):
            numbers = [read_number(self.name, each) for each in names_in(cell, " ")]
            self._append(numbers, (len(numbers),))
        else:
            self._append([read_number(self.name, cell)], ())

    def _append(self, numbers: list[float], shape: tuple[int, ...]) -> None:
        if all(map(math.isnan, numbers)):
            self._gaps += 1
        elif any(abs(number) > _LARGEST_FLOAT for number in numbers):
            raise ValueError(f"the target {self.name!r} is infinite as float32. Correct it, or leave a gap.")
        elif self._shape not in (None, shape):
            raise ValueError(
                f"the target {self.name!r} has shape {shape}, but {self._shape} in earlier rows. Give all "
                "rows a number, or all a list of one length."
            )
        else:
            self._shape = shape
            self.values.extend([math.nan] * self._gaps * len(numbers) + numbers)
            self._gaps = 0

    def finished(self) -> "Stack | None":
        """Return all rows, or `None` if none has a value."""
        if self._shape is None:
            return None
        self.values.extend([math.nan] * self._gaps * math.prod(self._shape))
        return Stack(np.asarray(self.values).reshape(-1, *self._shape))


class Stack:
    """A column that is complete, with one row per sample."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def take(self, indices: np.ndarray) -> np.ndarray:
        return np.asarray(self.values[indices])
