"""The rows of a pandas, polars or pyarrow table, or of a parquet file.

Each value becomes the text that a CSV file would hold, so that one set of rules reads every table.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from tvdata.errors import install
from tvdata.io import storage
from tvdata.sources._rows import Rows

_CHUNK = 1 << 14
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")  # pandas saves one under such a name.


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, float):  # pandas makes floats of a column of integers that has a gap.
        return str(int(value)) if value.is_integer() and abs(value) < 2**53 else str(value).replace("nan", "")
    if isinstance(value, list | tuple | set):
        return repr(list(map(_text, value)))
    if isinstance(value, bytes | Mapping):
        raise TypeError(type(value).__name__)
    return "" if value is None else str(value)


def _listed(column: Any) -> list[Any]:
    """Return a column's values as Python's own, with `None` for the missing ones."""
    if hasattr(column, "isna"):
        column = column.astype(object).where(column.notna(), None)
    return list(column.to_pylist() if hasattr(column, "to_pylist") else column.to_list())


class FrameRows(Rows):
    """A table in memory, as it is now. Its `line` counts rows from 0, whatever their index."""

    def __init__(self, frame: Any) -> None:
        if hasattr(frame, "iloc") and frame.ndim == 2:
            named = [name for name in frame.index.names if name is not None and name not in frame.columns]
            frame = frame.reset_index(named).reset_index(drop=True)
            self._columns = [column for _, column in frame.items()]
        elif hasattr(frame, "get_columns"):
            self._columns = frame.clone().get_columns()
        elif hasattr(frame, "to_pylist") and hasattr(frame, "column_names"):
            self._columns = frame.columns
        else:
            remedy = " Call its collect() first." if hasattr(frame, "collect") else ""
            raise TypeError(
                "file= must be the path of a CSV or parquet file, or a pandas, polars or pyarrow table, not "
                f"{type(frame).__name__}.{remedy}"
            )
        names = frame.column_names if hasattr(frame, "to_pylist") else frame.columns
        super().__init__(f"<{type(frame).__name__} of {len(frame)} rows>", [str(name) for name in names])

    def _column(self, place: int) -> Any:
        return self._columns[place]

    def at(self, problem: str) -> str:
        return f"{self.name} row {self.line}: {problem}" if self.line >= 0 else f"{self.name}: {problem}"

    def count_columns(self) -> int:
        return sum(not _UNNAMED_INDEX.fullmatch(name) for name in self.names)

    def example(self, place: int) -> Any:
        column = self._column(place)
        chunks = (_listed(column[start : start + _CHUNK]) for start in range(0, len(column), _CHUNK))
        return next((value for chunk in chunks for value in chunk if value is not None), None)

    def read(self, places: Sequence[int]) -> Iterator[dict[int, str]]:
        columns = {place: self._column(place) for place in places}
        for start in range(0, len(columns[places[0]]), _CHUNK):
            texts = [self._texts(place, column[start : start + _CHUNK]) for place, column in columns.items()]
            for self.line, cells in enumerate(zip(*texts, strict=True), start):
                yield dict(zip(columns, cells, strict=True))

    def _texts(self, place: int, column: Any) -> list[str]:
        try:
            return list(map(_text, _listed(column)))
        except TypeError as error:
            raise ValueError(
                f"{self.name}: column {self.names[place]!r} holds {error}, but a cell is a path, a name, a "
                "number or a list. For images that are stored in the table, use a Hugging Face dataset, or "
                "Arrays with a list of the files' bytes."
            ) from None


class ParquetRows(FrameRows):
    """A parquet file, of which only the wanted columns are read."""

    def __init__(self, path: str) -> None:
        with _parquet(path) as file:
            Rows.__init__(self, path, file.schema_arrow.names)

    def _column(self, place: int) -> Any:
        with _parquet(self.name) as file:
            return file.read([self.names[place]]).column(self.names[place])


@contextmanager
def _parquet(path: str) -> Iterator[Any]:
    try:
        from pyarrow import ArrowException, parquet  # type: ignore[import-untyped]
    except ImportError as error:
        raise ImportError(f"'{path}' is a parquet file, which needs pyarrow. {install('parquet')}") from error
    try:
        with storage.open_file(path) as stream, parquet.ParquetFile(stream) as file:
            yield file
    except (ArrowException, OSError) as error:
        raise ValueError(f"'{path}' cannot be read as parquet ({error}). Save or copy it again.") from None
