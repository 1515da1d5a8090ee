"""A table with one image or one object per row."""

import copy
import os
from array import array
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import chain
from operator import itemgetter
from typing import Any, Self

import numpy as np

from tvdata.arguments import is_sequence
from tvdata.errors import one_of
from tvdata.io import storage
from tvdata.io.bands import parse_bands
from tvdata.io.file_list import FileList
from tvdata.io.files import MODES
from tvdata.io.images import Images
from tvdata.sources._base import class_names, only_names, require_known, some
from tvdata.sources._cells import Numbers, Paths, Stack, Targets, Texts, typed
from tvdata.sources._class_names import review_lists, review_names, review_numbers
from tvdata.sources._columnar import ColumnSource
from tvdata.sources._csv import CsvRows
from tvdata.sources._files import existing_file, existing_folder
from tvdata.sources._frames import FrameRows, ParquetRows
from tvdata.sources._labels import Labels, are_numbers, sorted_classes, uncertain_shares
from tvdata.sources._remap import Remap
from tvdata.sources._rows import Rows
from tvdata.sources._table_boxes import BoxFormat, BoxRows, TableBoxes, per_image

_FILE_KINDS = ("image", "mask", "dense")
_KEPT_KINDS = ("text", "int", "float")
_Reader = Texts | Numbers | Targets | Labels


class Table(ColumnSource):
    """Images that are listed in a table. Samples have `image`, `label`, `path` and any `columns`.

    ```python
    train = sources.Table("labels.csv")  # It has the columns image and label.
    ```

    Column names are matched without regard to case, spaces and underscores. Labels are read as class names,
    even if they look like numbers. With `boxes`, each row is one object, and samples have `boxes` and
    `labels` instead of `label`.

    Args:
        file: A CSV, TSV or parquet file, or a pandas, polars or pyarrow table. Parquet needs pyarrow.
        root: The folder that relative paths start from. By default it is the file's folder, or the current
            folder for a table in memory.
        image: The column of image paths.
        label: The column of class names, or `None` for no labels. A column that is wholly empty gives no
            labels either. It may also be a list with one column per class, whose values from 0 to 1 make a
            vector.
        label_separator: The text between several class names in one cell. Labels are then vectors with one
            entry per class, as they also are if the cells are lists.
        uncertain: The value that replaces -1 in a list of `label` columns. It is a number from 0 to 1, NaN,
            or a mapping from columns to such values. By default, -1 is an error.
        columns: Further columns to put into samples, under the names that are given here. The columns in a
            list are read as text. A mapping says how to read each: as `"text"`, `"int"` or `"float"`, as a
            `"target"`, as a `"label"` with classes of its own, or as the path of an `"image"`, a `"mask"` or
            a `"dense"` field. A key that maps to a list of columns becomes one target vector.
        boxes: The four columns of a box, or one column whose cells are lists of four numbers. All rows of an
            image then make one sample, and `"int"` and `"float"` columns have one value per object.
        box_format: `"xyxy"`, `"xywh"` or `"cxcywh"`. By default, boxes are read as xyxy, and it is an error
            if many of them end before they start.
        normalized: Whether boxes are fractions of the image's size instead of pixels.
        remap: A mapping from stored values to class ids for all `"mask"` columns, as in `MaskFolder`.
        remap_default: The class id of every value that `remap` does not list, as in `MaskFolder`.
        suffix: An extension, such as `".jpg"`, that is added to the paths in `image` that lack it.
        mode: `"RGB"`, `"L"` or `"RGBA"` converts images to those 8-bit channels. `None` keeps each file's own
            channels and bit depth.
        bands: The channels to keep and their order, counted from 0. It needs `mode=None`. A list applies to
            every column of images, and a mapping to the keys that it names.
        classes: The class names that labels index. By default, they are the names in the table, sorted as
            text, or by value if all are numbers.
        only: The classes to keep, in the order that labels then index. Rows of other classes are left out. If
            labels are vectors, or with `boxes`, every image stays.
        header: The names of all columns, for a text file that has no header.
        delimiter: The character between cells. By default it is a comma, semicolon, tab or vertical bar,
            whichever the header uses. With `header`, a space is detected too.
        encoding: The encoding of a text file that has no byte-order mark. By default it is UTF-8.
        storage_options: The options that fsspec needs to read URLs, such as `{"anon": True}` for `s3://`.

    Raises:
        ValueError: If the file cannot be read as such a table. The message names the line.
        FileNotFoundError: If `file` does not exist, or none of the first images that it lists does.
    """

    @storage.takes_urls
    def __init__(
        self,
        file: str | os.PathLike[str] | Any,
        *,
        root: str | os.PathLike[str] | None = None,
        image: str = "image",
        label: str | Sequence[str] | None = "label",
        label_separator: str | None = None,
        uncertain: float | Mapping[str, float] | None = None,
        columns: Sequence[str] | Mapping[str, str | Sequence[str]] | None = None,
        boxes: str | Sequence[str] | None = None,
        box_format: str | None = None,
        normalized: bool = False,
        remap: Mapping[Any, int] | None = None,
        remap_default: int | None = None,
        suffix: str = "",
        mode: str | None = "RGB",
        bands: Sequence[int] | Mapping[str, Sequence[int]] | None = None,
        classes: Sequence[str] | None = None,
        only: Iterable[str] | None = None,
        header: Sequence[str] | None = None,
        delimiter: str | None = None,
        encoding: str | None = None,
        storage_options: storage.StorageOptions = None,
    ) -> None:
        self.mode: str | None = one_of("mode", mode, MODES)
        self.file = existing_file("file", file) if isinstance(file, str | os.PathLike) else None
        self.root = existing_folder("root", os.path.dirname(self.file or "") if root is None else root)
        self._kinds, vectors = _column_kinds(columns, () if boxes is None else ("boxes", "labels"))
        self._remap = Remap(remap, remap_default)
        if self._remap.pairs and "mask" not in self._kinds.values():
            raise ValueError("remap= is for masks. Name their column, as in columns={'mask': 'mask'}.")
        form = None if boxes is None else BoxFormat(boxes, box_format, normalized)
        if form is None and (box_format is not None or normalized):
            raise ValueError("box_format= and normalized= are for boxes. Name their columns in boxes=.")
        images = ["image", *(key for key, kind in self._kinds.items() if kind == "image")]
        chosen = bands if isinstance(bands, Mapping) else dict.fromkeys(images, bands)
        self._bands = {
            one_of("A key of bands", key, images): parse_bands(chosen[key], mode) for key in chosen
        }
        self.bands = self._bands if isinstance(bands, Mapping) else self._bands["image"]
        flags = is_sequence(label)
        names = [] if label is None else class_names(label if flags else [str(label)], "label")
        if label_separator is not None and (flags or not label_separator):
            raise ValueError(f"label_separator={label_separator!r} must be text that splits one column.")
        shares = uncertain_shares(uncertain, names if flags else [])
        classes, only = None if classes is None else class_names(classes), only_names(only)
        further = [name for key in self._kinds for name in vectors.get(key, [key])]
        further += form.names if form else []

        self._rows = rows = _open(
            self.file or file, [str(image), *names, *further], header, delimiter, encoding
        )
        if label == "label" and not rows.has("label") and rows.count_columns() <= 1 + len(further):
            names = []  # no column is left that could hold labels under another name
        if flags and only:
            require_known(self, only, names, classes)
            names = [name for name in names if name in only]
        self._paths = Paths(str(image), self.root, suffix)
        labels = Labels(names, flags, label_separator, only or classes, bool(only), shares) if names else None
        readers = {key: self._reader(key, kind, vectors.get(key)) for key, kind in self._kinds.items()}
        self._boxes: TableBoxes | None = None
        if form is None:
            self._labels = self._read(labels, readers, vectors)
        else:
            numbers = {key: each for key, each in readers.items() if isinstance(each, Numbers)}
            readers = {key: each for key, each in readers.items() if key not in numbers}
            shared = [name for key in readers for name in vectors.get(key, [key])]
            objects = BoxRows(rows, form, self._paths, labels, numbers, shared)
            self._read(None, readers, vectors, objects)
            self._labels, self._boxes = labels, objects.finish()
        if only and self._labels is not None:
            require_known(self, only, [*self._labels.names, *self._labels.left_out], classes)
        if not self._paths.values:
            problem = f"no rows of {some(only)}" if only and self._left_out else "no rows"
            raise ValueError(f"'{rows.name}' has {problem}. List one image per row.")

        targets = self._boxes.fields if self._boxes else {"label": "label"} if self._labels else {}
        self.fields = {"image": "image", **targets, "path": "keep"}
        self._renumber = np.arange(0)
        self._columns: dict[str, Texts | Numbers | Stack] = {}
        for key, reader in readers.items():
            self._keep(key, reader)
        if self._labels is not None:
            self._number_classes(self._labels, only or classes)
        rows.log.warn(self)

    def column(self, name: str) -> np.ndarray:
        """Return any column of the table, with one value per sample. This reads the file again.

        Whole numbers come as int64, other numbers as float64 with NaN for empty cells, and true or false as
        bool. Anything else comes as an object array of strings, with `""` for empty cells. That includes ids
        such as `007`, and columns that were declared as text.

        Raises:
            ValueError: If there is no such column, or the file no longer lists the same images. With `boxes`,
                also if the rows of one image differ in this column.
        """
        rows, paths = copy.copy(self._rows), self._paths
        place, image = (rows.column(str(each), "") for each in (name, paths.name))
        cells, listed = [], []
        for row in rows.read([place, image]):
            cells.append(row[place])
            listed.append(paths.completed(row[image]))
        if self._boxes:
            listed, cells = per_image(name, listed, cells)
        kept = np.flatnonzero(~np.isin(np.arange(len(cells)), self._left_out))
        if [listed[row] for row in kept.tolist()] != paths.values.take(np.arange(len(paths.values))):
            raise ValueError(f"'{rows.name}' has changed since it was read. Make a new Table of it.")
        is_text = self._kinds.get(name) == "text" or isinstance(rows.example(place), str)
        return np.asarray((np.array(cells, object) if is_text else typed(cells))[kept])

    def _reader(self, key: str, kind: str, vector: list[str] | None) -> _Reader:
        if kind in _FILE_KINDS:
            return Paths(key, self.root)
        if kind == "target":
            return Targets(key, vector)
        if kind == "label":
            return Labels([key])
        return Texts(key) if kind == "text" else Numbers(key, whole=kind == "int")

    def _read(
        self,
        labels: Labels | None,
        readers: dict[str, _Reader],
        vectors: dict[str, list[str]],
        objects: BoxRows | None = None,
    ) -> Labels | None:
        """Give each reader its cells, and return `labels` unless no row has any.

        With `objects`, the readers get only the first row of each image.
        """
        rows, first_line = copy.copy(self._rows), None
        wanted: list[tuple[_Reader, Sequence[str], str]] = [
            (self._paths, [self._paths.name], "Set image= to the column of paths." + rows.remedy),
            *((reader, vectors.get(key, [key]), "Correct columns=.") for key, reader in readers.items()),
        ]
        if labels is not None:
            wanted.append((labels, labels.columns, "Set label= to the column of classes, or to None."))
        places = {each: [rows.column(name, remedy) for name in names] for each, names, remedy in wanted}
        adds: list[tuple[Any, Any]] = [(itemgetter(*own), each.add) for each, own in places.items()]
        labelled = [] if labels is None else places[labels]
        if labels is not None and not labels.several and _is_list(rows.example(labelled[0])):
            labels.separator = ","
        keeps = labels.keeps if labels is not None and labels.drops and not labels.several else None
        self._left_out = array("q")
        empty = set(labelled)  # The label columns without a value so far.
        used = list(chain(*places.values(), objects.places if objects else ()))
        for number, cells in enumerate(rows.read(used)):
            if empty:
                empty = {place for place in empty if not cells[place]}
            if keeps and not keeps(cells[labelled[0]]):
                self._left_out.append(number)
                continue
            if first_line is None:
                first_line = rows.line
            try:
                if objects is None or objects.add(cells):
                    for pick, add in adds:
                        add(pick(cells))
            except (ValueError, FileNotFoundError) as error:
                raise type(error)(rows.at(str(error))) from None
        if first_line is not None:
            rows.line = first_line
            for each in places:
                if isinstance(each, Labels) and each.unlabelled and each.has_any:
                    raise ValueError(rows.at(str(each.no_class(""))))
                if isinstance(each, Paths) and not each.found:
                    raise FileNotFoundError(rows.at(str(each.missing(each.values[0]))))
        if labels is None or not (labels.has_any or (labels.several and labels.allowed is not None)):
            return None  # Nothing is labelled, as in a table to predict on.
        if empty:
            rows.log.note(
                f"no row has a value in {some([rows.names[i] for i in sorted(empty)])}, so all are 0."
            )
        return labels

    def _keep(self, key: str, reader: _Reader) -> None:
        """Make a field of a column that was read. Labels and targets without any value give none."""
        kind, log = self._kinds[key], self._rows.log
        if isinstance(reader, Labels):
            if found := list(reader.names):
                self._columns[key] = Stack(np.array(reader.ids, np.int64))
                self.fields[key] = {"kind": kind, "classes": found}
                self._renumber_column(key, sorted_classes(found))
                self._review_classes(reader)
        elif isinstance(reader, Targets):
            if targets := reader.finished():
                self._columns[key], self.fields[key] = targets, kind
                gaps = np.flatnonzero(np.isnan(targets.values).reshape(len(targets.values), -1).any(1))
                if len(gaps):
                    message = (
                        f"gaps in the target {key!r} are NaN. Mask them in the loss, or remove the rows."
                    )
                    log.note(message, f"for '{self._paths.values[int(gaps[0])]}'", len(gaps))
        else:
            self._columns[key], self.fields[key] = reader, "keep" if kind in _KEPT_KINDS else kind

    def _number_classes(self, labels: Labels, classes: list[str] | None) -> None:
        self.classes = found = list(labels.names)
        self._renumber = np.arange(len(found))
        if not labels.several:
            self.labels = None if self._boxes else np.array(labels.ids, np.int64)
            self._labels = None
        if classes is not None or labels.flags:
            self._adopt(found if classes is None else classes)
        else:
            self._adopt(sorted_classes(found))
            self._review_classes(labels)

    def _review_classes(self, labels: Labels) -> None:
        found, log = list(labels.names), self._rows.log
        log.compare(found, Decimal if are_numbers(found) else str.casefold)
        review_names(found, log)
        if labels.several:
            review_lists(labels.columns[0], found, np.diff(labels.offsets), log)
        else:
            review_numbers(labels.columns[0], found, log)

    def _renumber_column(self, key: str, names: list[str]) -> None:
        """Make a further label index `names`, in new containers: copies share the old ones."""
        ids = {name: label for label, name in enumerate(names)}
        new_ids = np.array([ids[name] for name in self.fields[key]["classes"]], np.int64)
        self._columns = self._columns | {key: Stack(new_ids[np.asarray(self._columns[key].values)])}
        self.fields = self.fields | {key: {"kind": "label", "classes": names}}

    def _with_column_classes(self, classes: Mapping[str, list[str]]) -> Self:
        """Return this table, or a shallow copy, with each further label indexing its list in `classes`."""
        other = self
        for key in self._columns:
            if self._kinds[key] == "label" and self.fields[key]["classes"] != classes[key]:
                other = copy.copy(other)
                other._renumber_column(key, classes[key])
        return other

    def _relabel(self, new_ids: np.ndarray) -> None:
        super()._relabel(new_ids)
        self._renumber = new_ids[self._renumber]

    def __len__(self) -> int:
        return len(self._paths.values)

    def _image_paths(self, indices: np.ndarray) -> tuple[str, list[str]]:
        return self.root, self._paths.values.take(indices)

    def _label_sets(self) -> np.ndarray | None:
        return (
            None if self._labels is None else self._vectors(self._labels, np.arange(len(self._paths.values)))
        )

    def _vectors(self, labels: Labels, indices: np.ndarray) -> np.ndarray:
        return labels.vectors(indices, self._renumber, len(self.classes or ()))

    def _list_files(self, indices: np.ndarray) -> dict[str, FileList]:
        files = {"image": FileList.of_images(self._paths.take(indices), self.mode, self._bands.get("image"))}
        for key, column in self._columns.items():
            if isinstance(column, Paths):
                paths, kind = column.take(indices), self._kinds[key]
                how = (self.mode, self._bands.get(key)) if kind == "image" else (None, None)
                files[key] = self._remap.files(paths) if kind == "mask" else FileList.of_images(paths, *how)
        return files

    def _describe(self, indices: np.ndarray, files: dict[str, Images]) -> dict[str, Any]:
        columns: dict[str, Any] = {"image": files["image"]}
        if self.labels is not None:
            columns["label"] = np.asarray(self.labels)[indices]
        elif self._labels is not None:
            columns["label"] = self._vectors(self._labels, indices)
        elif self._boxes:
            columns |= self._boxes.take(indices, files["image"], self._renumber)
        columns["path"] = self._paths.take(indices)
        return columns | {key: files.get(key) or cells.take(indices) for key, cells in self._columns.items()}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._rows.name if self.file is None else repr(self.file)})"


def _is_list(example: Any) -> bool:
    return is_sequence(example) or isinstance(example, set)


def _open(file: Any, wanted: list[str], header: Any, delimiter: str | None, encoding: str | None) -> Rows:
    if header is not None and not (is_sequence(header) and len(header)):
        raise TypeError(f"header={header!r} must be the columns' names, such as ['image', 'label'].")
    if isinstance(file, str):
        with storage.open_file(file) as opened:
            is_parquet = opened.read(4) == b"PAR1" or file.lower().endswith(".parquet")
        if not is_parquet:
            return CsvRows(
                file, wanted, None if header is None else list(map(str, header)), delimiter, encoding
            )
    rows = ParquetRows(file) if isinstance(file, str) else FrameRows(file)
    if header is not None:
        raise ValueError(f"header= is for a text file without one, but '{rows.name}' names its columns.")
    return rows


def _column_kinds(columns: Any, reserved: Sequence[str]) -> tuple[dict[str, str], dict[str, list[str]]]:
    """Return each key's kind, and the columns of those that are vectors."""
    if columns is None or is_sequence(columns):
        columns = dict.fromkeys(() if columns is None else columns, "text")
    if not isinstance(columns, Mapping):
        raise TypeError(f"columns={columns!r} must be a list of names, or a mapping like {{'age': 'int'}}.")
    if taken := [key for key in columns if key in ("image", "label", "path", "tvdata", *reserved)]:
        raise ValueError(
            f"columns= names {some(taken)}, which samples use already. Spell it in another case, such as "
            f"{taken[0].title()!r}: it matches the same column."
        )
    vectors = {str(key): list(map(str, own)) for key, own in columns.items() if is_sequence(own) and len(own)}
    valid = (*_KEPT_KINDS, "target", "label", *_FILE_KINDS)
    return {
        str(key): "target" if str(key) in vectors else one_of(f"columns[{key!r}]", kind, valid)
        for key, kind in columns.items()
    }, vectors
