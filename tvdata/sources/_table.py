"""A CSV or TSV manifest with one image a row."""

import os
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from tvdata.arguments import is_sequence
from tvdata.errors import one_of
from tvdata.io.file_list import FileList
from tvdata.io.files import MODES, MaskFile
from tvdata.io.images import Images
from tvdata.sources._base import class_names, some
from tvdata.sources._cells import Labels, Numbers, Paths, Texts
from tvdata.sources._class_names import review_names, review_numbers
from tvdata.sources._columnar import ColumnSource
from tvdata.sources._files import existing_file, existing_folder
from tvdata.sources._rows import Rows
from tvdata.sources._warnings import WarningLog

_FILE_KINDS = ("image", "mask", "dense")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


class Table(ColumnSource):
    """Images listed in a CSV or TSV file. Samples have `image`, `label`, `path` and any `columns`.

    Column names match whatever their case, spaces and underscores. Labels are class names, even if they
    look like numbers.

    Args:
        file: The manifest.
        root: The folder that relative paths start from. By default, the manifest's.
        image: The column of image paths.
        label: The column of class names, `None` for no labels, or a list of columns with one class each,
            whose values from 0 to 1 make a vector. A column of names that is wholly empty gives no labels.
        label_separator: What stands between several class names in a cell. Labels are then vectors.
        columns: Further columns, each under its name as given here. A list reads them as text. A mapping
            reads each as `"text"`, `"int"` or `"float"`, or as the path of an `"image"`, a `"mask"` or a
            `"dense"` field.
        suffix: Added to the paths in `image` that lack it, such as `".jpg"`.
        mode: `"RGB"`, `"L"` or `"RGBA"` for 8 bits, or `None` for each image's own channels and depth.
        classes: The names that labels index. By default those in the file, sorted, numbers by value.
        delimiter: By default a comma, semicolon, tab or bar, whichever the header uses.
        encoding: Of a file without a byte-order mark. By default UTF-8.

    Raises:
        ValueError: If the file cannot be read as such a table. The message names the line.
        FileNotFoundError: If `file` does not exist, or its first paths all lead nowhere.
    """

    def __init__(
        self,
        file: str | os.PathLike[str],
        *,
        root: str | os.PathLike[str] | None = None,
        image: str = "image",
        label: str | Sequence[str] | None = "label",
        label_separator: str | None = None,
        columns: Sequence[str] | Mapping[str, str] | None = None,
        suffix: str = "",
        mode: str | None = "RGB",
        classes: Sequence[str] | None = None,
        delimiter: str | None = None,
        encoding: str | None = None,
    ) -> None:
        self.mode: str | None = one_of("mode", mode, MODES)
        self.file = existing_file("file", file)
        self.root = existing_folder("root", os.path.dirname(self.file) if root is None else root)
        self._kinds = _column_kinds(columns)
        flags = is_sequence(label)
        names = [] if label is None else [str(name) for name in (label if flags else [label])]
        if label_separator is not None and (flags or not label_separator):
            raise ValueError(f"label_separator={label_separator!r} must be text that splits one column.")
        classes = None if classes is None else class_names(classes)

        rows = Rows(self.file, [str(image), *names, *self._kinds], delimiter, encoding)
        if label == "label" and not rows.has("label") and len(rows.names) <= 1 + len(self._kinds):
            names = []  # no column is left that could hold labels under another name
        self._paths = Paths(str(image), self.root, suffix)
        self._columns = {key: self._column(key, kind) for key, kind in self._kinds.items()}
        self._labels = Labels(class_names(names), flags, label_separator, classes) if names else None
        self._read(rows)

        self.fields = {"image": "image", **({"label": "label"} if self._labels else {}), "path": "keep"}
        self.fields |= {key: kind if kind in _FILE_KINDS else "keep" for key, kind in self._kinds.items()}
        if self._labels is not None:
            self._number_classes(self._labels, classes, rows.log)
        rows.log.warn(self)

    def _column(self, name: str, kind: str) -> Texts | Numbers:
        if kind in _FILE_KINDS:
            return Paths(name, self.root)
        return Texts(name) if kind == "text" else Numbers(name, whole=kind == "int")

    def _read(self, rows: Rows) -> None:
        labels, first_line = self._labels, 0
        remedy = "Set image= to the column of paths. The table needs a header; see also delimiter=."
        columns: list[tuple[int, Texts | Numbers]] = [(rows.column(self._paths.name, remedy), self._paths)]
        columns += [(rows.column(key, "Correct columns=."), own) for key, own in self._columns.items()]
        remedy = "Set label= to the column of classes, or to None."
        places = [rows.column(name, remedy) for name in labels.columns] if labels else []
        empty, unlabelled = set(places), 0  # The label columns without a value so far, and a row without one.
        for cells in rows:
            first_line = first_line or rows.line
            try:
                for place, column in columns:
                    column.add(cells[place])
                if empty:
                    empty = {place for place in empty if not cells[place]}
                if labels is None or (empty and not labels.several):
                    unlabelled = unlabelled or rows.line
                elif unlabelled:
                    rows.line = unlabelled
                    labels.add([""])  # Others have a label, so this refuses the first row without one.
                else:
                    labels.add([cells[place] for place in places])
            except (ValueError, FileNotFoundError) as error:
                raise type(error)(rows.at(str(error))) from None
        if not first_line:
            raise ValueError(f"'{self.file}' has no rows under its header. List one image a row.")
        if labels is not None and not labels.names and not (labels.several and labels.allowed is not None):
            self._labels = None  # Nothing is labelled, as in a table to predict on.
        elif empty:
            rows.log.note(
                f"no row has a value in {some([rows.names[i] for i in sorted(empty)])}, so all are 0."
            )
        rows.line = first_line
        for _, column in columns:
            if isinstance(column, Paths) and not column.found:
                raise FileNotFoundError(rows.at(str(column.missing(column.values[0]))))

    def _number_classes(self, labels: Labels, classes: list[str] | None, log: WarningLog) -> None:
        self.classes = found = list(labels.names)
        self._renumber = np.arange(len(found))
        if not labels.several:
            self.labels = np.array(labels.ids, np.int64)
            self._labels = None
        if classes is not None or labels.flags:
            self._adopt(found if classes is None else classes)
            return
        numeric = all(map(_NUMBER.fullmatch, found))
        self._adopt(sorted(sorted(found), key=Decimal) if numeric else sorted(found))
        log.compare(found, Decimal if numeric else str.casefold)
        review_names(found, log)
        if not labels.several:
            review_numbers(labels.columns[0], found, log)

    def _relabel(self, new_ids: np.ndarray) -> None:
        super()._relabel(new_ids)
        self._renumber = new_ids[self._renumber]

    def __len__(self) -> int:
        return len(self._paths.values)

    def _image_paths(self, indices: np.ndarray) -> tuple[str, list[str]]:
        return self.root, self._paths.values.take(indices)

    def _label_sets(self) -> np.ndarray | None:
        return None if self._labels is None else self._vectors(self._labels, np.arange(len(self)))

    def _vectors(self, labels: Labels, indices: np.ndarray) -> np.ndarray:
        return labels.vectors(indices, self._renumber, len(self.classes or ()))

    def _list_files(self, indices: np.ndarray) -> dict[str, FileList]:
        files = {"image": FileList.of_images(self._paths.take(indices), self.mode)}
        for key, kind in self._kinds.items():
            if kind == "mask":
                files[key] = FileList(self._columns[key].take(indices), MaskFile)
            elif kind in _FILE_KINDS:
                files[key] = FileList.of_images(
                    self._columns[key].take(indices), self.mode if kind == "image" else None
                )
        return files

    def _describe(self, indices: np.ndarray, files: dict[str, Images]) -> dict[str, Any]:
        columns: dict[str, Any] = {"image": files["image"]}
        if self.labels is not None:
            columns["label"] = np.asarray(self.labels)[indices]
        elif self._labels is not None:
            columns["label"] = self._vectors(self._labels, indices)
        columns["path"] = self._paths.take(indices)
        return columns | {key: files.get(key) or cells.take(indices) for key, cells in self._columns.items()}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.file!r})"


def _column_kinds(columns: Any) -> dict[str, str]:
    if columns is None or is_sequence(columns):
        columns = dict.fromkeys(() if columns is None else columns, "text")
    if not isinstance(columns, Mapping):
        raise TypeError(f"columns={columns!r} must be a list of names, or a mapping like {{'age': 'int'}}.")
    if taken := [key for key in columns if key in ("image", "label", "path", "tvdata")]:
        raise ValueError(
            f"columns= names {some(taken)}, which samples use already. Spell it in another case, such as "
            f"{taken[0].title()!r}: it matches the same column."
        )
    valid = ("text", "int", "float", *_FILE_KINDS)
    return {str(key): one_of(f"columns[{key!r}]", kind, valid) for key, kind in columns.items()}
