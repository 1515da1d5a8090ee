"""The rows of a CSV or TSV file, as spreadsheets and people save them."""

import codecs
import csv
import io
import json
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import islice

from tvdata.io import storage
from tvdata.sources._base import some
from tvdata.sources._files import IMAGE_SUFFIXES
from tvdata.sources._rows import Rows, plain_name

_DELIMITERS = ",;\t|"
_WITHOUT_HEADER = "\t,;| "  # Those that paths and names are least likely to hold come first.
_HEADER_LINES = 100
_WITH_MARK = ("utf-8-sig", "utf-16", "utf-32")
_NOT_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")
_RAISE_LIMIT = "call csv.field_size_limit() with a higher value"


def _cells(line: str, delimiter: str) -> list[str]:
    """Return a line's stripped cells up to the last that has a value, or none if it is not CSV."""
    try:
        cells = [
            cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        ]
    except csv.Error:
        return []
    while cells and not cells[-1]:
        cells.pop()
    return cells


class CsvRows(Rows):
    """A file that is read as a stream. Its `line` counts from 1, and starts at the header.

    Args:
        wanted: The header is the early line that has most of these names.
        header: The columns' names, if the file has no header.
    """

    remedy = " If the file has no header, name its columns in header=. See also delimiter=."

    def __init__(
        self,
        path: str,
        wanted: Sequence[str],
        header: list[str] | None,
        delimiter: str | None,
        encoding: str | None,
    ) -> None:
        if delimiter is not None and (len(str(delimiter)) != 1 or delimiter in '"\r\n'):
            raise ValueError(f"delimiter={delimiter!r} must be one character other than a quote or newline.")
        super().__init__(path, [])
        with storage.open_file(path) as file:
            start = file.read(4)
        if start.startswith(_NOT_TEXT):
            raise ValueError(f"'{path}' is a workbook or another binary file. Save or unpack it as CSV.")
        found = json.detect_encoding(start)
        self._encoding = found if found in _WITH_MARK else encoding or "utf-8"
        try:
            codecs.lookup(self._encoding)
        except LookupError:
            raise ValueError(f"encoding={encoding!r} is unknown. Try 'utf-8' or 'cp1252'.") from None
        if header is None:
            self.line, self._delimiter, self.names = self._header(wanted, delimiter or _DELIMITERS)
        else:
            self.line, self._delimiter, self.names = 0, delimiter or self._find_delimiter(len(header)), header
        self._header_line = self.line

    def at(self, problem: str) -> str:
        return f"{self.name} line {self.line}: {problem}" if self.line else f"{self.name}: {problem}"

    def read(self, places: Sequence[int]) -> Iterator[list[str]]:
        """Yield all of each row's cells, without blank rows and repeats of the header."""
        width, first = len(self.names), self.names[0]
        with closing(self._lines()) as lines:
            body = islice(lines, self._header_line, None)
            reader = csv.reader(body, delimiter=self._delimiter, skipinitialspace=True, strict=True)
            while True:
                self.line = self._header_line + reader.line_num + 1
                try:
                    cells = [cell.strip() for cell in next(reader)]
                except StopIteration:
                    return
                except csv.Error as error:
                    long = f", or {_RAISE_LIMIT}" if "limit" in str(error) else ""
                    remedy = f"Close each quoted cell, and double the quotes inside it{long}."
                    raise ValueError(self.at(f"the row is not valid CSV ({error}). {remedy}")) from None
                if self._header_line + reader.line_num > self.line and self._swallows_rows(cells):
                    message = "rows inside a quoted cell are left out. Look for a stray quote."
                    self.log.fault(message, f"line {self.line}")
                if len(cells) != width:
                    if any(cells[width:]):
                        problem = f"{len(cells)} cells ({some(cells)}), but the header has {width}."
                        raise ValueError(self.at(f"{problem} Quote cells that hold {self._delimiter!r}."))
                    cells = (cells + [""] * width)[:width]
                if any(cells) and (cells[0].lstrip("\ufeff") != first or cells[1:] != self.names[1:]):
                    yield cells

    def _swallows_rows(self, cells: list[str]) -> bool:
        """Tell whether cells of several lines hold what look like further rows."""
        lines = (line.split(self._delimiter) for cell in cells for line in cell.splitlines()[1:])
        return any(
            len(parts) > 1 and any(part.strip().lower().endswith(IMAGE_SUFFIXES) for part in parts)
            for parts in lines
        )

    def _header(self, wanted: Sequence[str], delimiters: str) -> tuple[int, str, list[str]]:
        names, best, header = set(map(plain_name, wanted)), (0, 0), None
        with closing(self._lines()) as lines:
            for number, line in enumerate(islice(lines, _HEADER_LINES), 1):
                for delimiter in delimiters:
                    cells = _cells(line, delimiter)
                    matches = len(names.intersection(map(plain_name, cells)))
                    # Without a match, the first line of several cells is the one to show in the error.
                    score = (matches, min(len(cells), 2))
                    if score > best:
                        best, header = score, (number, delimiter, cells)
        if header is None:
            raise ValueError(f"'{self.name}' has no header in its first {_HEADER_LINES} lines. Is it empty?")
        return header

    def _find_delimiter(self, width: int) -> str:
        """Return the delimiter that splits the most early lines into `width` cells."""
        with closing(self._lines()) as lines:
            early = list(islice(lines, _HEADER_LINES))
        fits = {mark: sum(len(_cells(line, mark)) == width for line in early) for mark in _WITHOUT_HEADER}
        if not any(fits.values()) and any(map(str.strip, early)):
            raise ValueError(
                f"header= has {width} names, but none of the first lines of '{self.name}' has that many "
                "cells. Name every column, or set delimiter=."
            )
        return max(fits, key=fits.__getitem__)

    def _lines(self) -> Generator[str, None, None]:
        limit, number = min(16 * csv.field_size_limit(), 2**31 - 2), 0
        with io.TextIOWrapper(storage.open_file(self.name), self._encoding, "surrogateescape", "") as file:
            while True:
                number += 1
                try:
                    line = file.readline(limit + 1)
                    if "\0" in line:
                        raise UnicodeError
                    if not line.isascii():
                        line.encode()  # fails on the stand-ins for undecodable bytes
                except UnicodeError:
                    raise ValueError(
                        f"{self.name} line {number}: the text is not {self._encoding}, or has a NUL byte. "
                        "Save it as UTF-8, or set encoding=, for example to 'cp1252' for Excel on Windows."
                    ) from None
                if len(line) > limit:
                    raise ValueError(
                        f"{self.name} line {number}: the line has over {limit} characters. If that is "
                        f"meant, {_RAISE_LIMIT}."
                    )
                if not line:
                    return
                yield line.rstrip("\x1a")  # DOS ends a file with this
