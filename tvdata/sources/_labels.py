"""A table's columns of classes, gathered cell by cell into flat arrays."""

import math
import re
import unicodedata
from array import array
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from tvdata.arguments import number
from tvdata.errors import choices
from tvdata.io.runs import ranges
from tvdata.sources._cells import names_in

_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_DECIMAL = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)")


def are_numbers(names: Iterable[str]) -> bool:
    return all(map(_DECIMAL.fullmatch, names))


def sorted_classes(names: Iterable[str]) -> list[str]:
    """Return class names in order, by value if all are numbers."""
    by_text = sorted(names)
    return sorted(by_text, key=Decimal) if are_numbers(by_text) else by_text


def uncertain_shares(uncertain: Any, columns: Sequence[str]) -> dict[str, float]:
    """Return an `uncertain` argument as what -1 becomes in each of the columns that it covers."""
    if uncertain is None:
        return {}
    if not columns:
        raise ValueError("uncertain= applies to one column per class. List those, as in label=['a', 'b'].")
    given = uncertain if isinstance(uncertain, Mapping) else dict.fromkeys(columns, uncertain)
    for name in (name for name in given if str(name) not in columns):
        raise ValueError(f"uncertain= names {name!r}, which is not in label=. {choices(name, columns)}")
    return {
        str(name): share
        if isinstance(share, float) and math.isnan(share)
        else number("uncertain", share, 0, 1)
        for name, share in given.items()
    }


class Labels:
    """The classes of all rows, numbered as they first appear.

    Args:
        columns: The name of the column of class names, or with `flags` one column per class.
        flags: Whether cells are shares from 0 to 1, and not names.
        separator: What stands between a cell's names, if it may hold several.
        allowed: The only names to accept.
        drops: Whether other names are left out, and not refused.
        uncertain: The share that -1 stands for, by column.

    Attributes:
        left_out: The names that were dropped.
    """

    def __init__(
        self,
        columns: Sequence[str],
        flags: bool = False,
        separator: str | None = None,
        allowed: Sequence[str] | None = None,
        drops: bool = False,
        uncertain: Mapping[str, float] | None = None,
    ) -> None:
        self.columns, self.flags, self.separator = columns, flags, separator
        self.allowed = None if allowed is None else set(map(str, allowed))
        self.names = {name: label for label, name in enumerate(columns)} if flags else {}
        self.ids, self.shares, self.offsets = array("i"), array("f"), array("q", [0])
        self.drops, self.left_out, self.uncertain = drops, set[str](), uncertain or {}
        self.unlabelled = 0  # The rows without a name that come before the first with one.

    @property
    def several(self) -> bool:
        return self.flags or self.separator is not None

    @property
    def has_any(self) -> bool:
        """Whether a class has been named so far."""
        return bool(self.names or self.left_out)

    def keeps(self, name: str) -> bool:
        """Tell whether a class is wanted. An empty name is, so that it is refused like any bad one."""
        if not self.drops or not name or self.allowed is None or self._spelled(name) in self.allowed:
            return True
        self.left_out.add(name)
        return False

    def add(self, cell: str | tuple[str, ...]) -> None:
        """Append a row, given its cell, or those of its `columns`."""
        if self.flags or not isinstance(cell, str):
            for label, each in enumerate((cell,) if isinstance(cell, str) else cell):
                if share := self._share(self.columns[label], each):
                    self.ids.append(label)
                    self.shares.append(share)
        elif self.separator is None:
            if cell or self.has_any:
                self.ids.append(self._id(cell))
            else:
                self.unlabelled += 1
            return
        else:
            whole = self.allowed is not None and cell in self.allowed and cell.startswith(("(", "{"))
            parts = [cell] if whole else names_in(cell, self.separator)
            self.ids.extend(self._id(name) for part in parts if (name := part.strip()) and self.keeps(name))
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

    def no_class(self, cell: str) -> ValueError:
        """Return the error for a cell that names no class."""
        return ValueError(
            f"column {self.columns[0]!r} holds {cell[:80]!r}, not a class. Fix or remove the row, or pass "
            "label=None to read no labels."
        )

    def _id(self, name: str) -> int:
        if (label := self.names.get(name)) is not None:
            return label
        if not name or "\n" in name or "\r" in name or _SPREADSHEET_ERROR.fullmatch(name):
            raise self.no_class(name)
        name = self._spelled(name)
        if self.allowed is not None and name not in self.allowed:
            raise ValueError(f"the class {name!r} is not in classes=. Correct it, or add it to the list.")
        return self.names.setdefault(name, len(self.names))

    def _spelled(self, name: str) -> str:
        listed = self.allowed is not None and name in self.allowed
        return name if listed else unicodedata.normalize("NFC", " ".join(name.split()))

    def _share(self, column: str, cell: str) -> float:
        try:
            text = cell.lower().replace(",", ".").replace("\u2212", "-")
            share = _TRUTH[text] if text in _TRUTH else float(text or 0)
        except ValueError:
            share = math.nan
        if share == -1:
            if column in self.uncertain:
                return self.uncertain[column]
            raise ValueError(
                f"column {column!r} holds {cell!r}. Write 0 to 1. If -1 marks an uncertain label, set "
                "uncertain= to what it becomes, such as 0, 1 or 0.5."
            )
        if not 0 <= share <= 1:
            raise ValueError(f"column {column!r} holds {cell!r}. Write 0 to 1, true or false, or yes or no.")
        return share
