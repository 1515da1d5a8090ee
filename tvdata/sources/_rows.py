"""What all tables offer: columns by name, and rows of text."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from tvdata.errors import choices
from tvdata.sources._warnings import WarningLog

Cells = list[str] | dict[int, str]  # A row, by the position of each column.
_IGNORED_IN_NAMES = re.compile(r"[\s_\u200b\ufeff]|^#")


def plain_name(name: str) -> str:
    """Return what counts of a column's name."""
    return _IGNORED_IN_NAMES.sub("", unicodedata.normalize("NFC", name).casefold())


class Rows(ABC):
    """A table that can be read any number of times.

    Attributes:
        name: Its path, or what else stands for it in a message.
        names: The names of its columns.
        line: The position of the row that was last yielded.
        log: What was odd about the rows so far.
        remedy: What else to try if the column of images is not found.
    """

    remedy = ""

    def __init__(self, name: str, names: list[str]) -> None:
        self.name, self.names, self.line, self.log = name, names, -1, WarningLog()

    @abstractmethod
    def at(self, problem: str) -> str:
        """Return `problem` with the table and the current line before it."""

    @abstractmethod
    def read(self, places: Sequence[int]) -> Iterator[Cells]:
        """Yield each row's stripped cells, at least those at `places`. A missing value is empty."""

    def example(self, place: int) -> Any:
        """Return a column's first value in its own type, or `None` if the table has no types."""
        return None

    def count_columns(self) -> int:
        """Return the number of columns that hold data."""
        return len(self.names)

    def has(self, name: str) -> bool:
        """Tell whether a column is called `name`."""
        return plain_name(name) in map(plain_name, self.names)

    def column(self, name: str, remedy: str) -> int:
        """Return the position of the one column called `name`."""
        found = [place for place, own in enumerate(self.names) if plain_name(own) == plain_name(name)]
        found = [place for place in found if self.names[place] == name] or found
        if not found:
            raise ValueError(
                self.at(f"no column {name!r}. {choices(name, self.names[:50])} {remedy}".strip())
            )
        if len(found) > 1:
            raise ValueError(self.at(f"{len(found)} columns are called {name!r}. Rename all but one."))
        return found[0]
