"""A table with one row per object, gathered by image."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tvdata.arguments import flag, is_sequence
from tvdata.errors import one_of
from tvdata.fields import BOX_FORMATS
from tvdata.io.images import Images
from tvdata.io.runs import ranges
from tvdata.samples.values import Ragged
from tvdata.sources._cells import Numbers, Paths, is_list, names_in, read_number
from tvdata.sources._labels import Labels
from tvdata.sources._objects import Objects
from tvdata.sources._rows import Rows

_LARGEST = 1e9
_OVERHANG = 0.5


class BoxFormat:
    """A table's `boxes`, `box_format` and `normalized`."""

    def __init__(self, boxes: Any, form: str | None, normalized: bool) -> None:
        names = list(boxes) if is_sequence(boxes) else [boxes]
        self.names = [str(name) for name in names if isinstance(name, str | int)]
        if len(names) not in (1, 4) or len(set(self.names)) < len(names):
            raise ValueError(
                f"boxes={boxes!r} must name four columns, such as ['xmin', 'ymin', 'xmax', 'ymax'], or one "
                "whose cells are lists of four numbers."
            )
        self.form = None if form is None else one_of("box_format", form, BOX_FORMATS)
        self.normalized = flag("normalized", normalized)

    def read(self, cells: Sequence[str]) -> list[float] | None:
        """Return a row's box as xyxy, or `None` if it has none."""
        names, parts = self.names, list(cells)
        if len(names) == 1:
            parts = names_in(cells[0], ",") if is_list(cells[0]) else [cells[0]]
            parts = " ".join(parts).replace(",", " ").split()
            names = names * len(parts)
        values = [read_number(name, part, remedy="") for name, part in zip(names, parts, strict=True)]
        if all(value != value for value in values):
            return None
        if len(values) != 4 or not all(abs(value) <= _LARGEST for value in values):
            raise ValueError(
                f"{list(cells)} is not a box. Give four numbers, or none for an image without objects."
            )
        if self.normalized and (max(values) > 1 + _OVERHANG or min(values) < -_OVERHANG):
            raise ValueError(f"{values} is far outside 0..1. For boxes in pixels, pass normalized=False.")
        a, b, c, d = values
        if self.form == "cxcywh":
            return [a - c / 2, b - d / 2, a + c / 2, b + d / 2]
        return [a, b, a + c, b + d] if self.form == "xywh" else values


class BoxRows:
    """Reads the object in each row. A row with an empty box names an image, and no object.

    Args:
        labels: Takes the class of each object.
        numbers: Take further values of each object, by key.
        shared: The columns that describe the image, and so must agree between its rows.

    Attributes:
        places: The positions of the columns that `add` reads.
    """

    def __init__(
        self,
        rows: Rows,
        form: BoxFormat,
        paths: Paths,
        labels: Labels | None,
        numbers: Mapping[str, Numbers],
        shared: Sequence[str],
    ) -> None:
        if labels is not None and labels.several:
            raise ValueError("With boxes=, each row has one class. Give label= one column, and no separator.")
        self._form, self._paths, self._labels, self._numbers = form, paths, labels, numbers
        self._image = rows.column(paths.name, "Set image= to the column of paths." + rows.remedy)
        self._box = [rows.column(name, "Correct boxes=.") for name in form.names]
        self._own = {each: rows.column(each.name, "Correct columns=.") for each in numbers.values()}
        self._shared = {name: rows.column(name, "Correct columns=.") for name in shared}
        remedy = "Set label= to the column of classes, or to None."
        self._label = [rows.column(name, remedy) for name in (labels.columns if labels else ())]
        self.places = [*self._box, *self._own.values(), *self._label]
        self._name, self._objects = rows.name, Objects(2**62)
        self._objects.log = rows.log
        self._images: dict[str, tuple[int, tuple[str, ...]]] = {}

    def add(self, cells: Sequence[str] | Mapping[int, str]) -> bool:
        """Read a row, and tell whether it is the first of its image."""
        objects, labels, path = self._objects, self._labels, self._paths.completed(cells[self._image])
        shared = tuple(cells[place] for place in self._shared.values())
        if is_first := path not in self._images:
            self._images[path] = objects.add_image(path), shared
        image, first = self._images[path]
        if shared != first:
            name = next(name for name, a, b in zip(self._shared, shared, first, strict=True) if a != b)
            raise _differ(path, name, "Read a value per object as 'int' or 'float', or leave it out.")
        box, where = self._form.read([cells[place] for place in self._box]), f"for '{path}'"
        name = cells[self._label[0]] if labels else ""
        if box is None:
            if name:
                objects.log.note("rows with a class but no box give no object.", where)
        elif labels and not name:
            raise labels.no_class(name)
        elif (labels is None or labels.keeps(name)) and objects.add(image, 0, box, where):
            if labels:
                labels.add(name)
                objects.labels[-1] = labels.ids[-1]
            for reader, place in self._own.items():
                reader.add(cells[place])
        return is_first

    def finish(self) -> "TableBoxes":
        """Return the objects by image, and tell the table's log what is odd about them."""
        objects, form = self._objects, self._form
        if form.form is None and objects.many_reversed:
            raise ValueError(
                f"Many boxes in '{self._name}' end before they start. If {form.names} hold a width and a "
                "height, pass box_format='xywh' or 'cxcywh'. Corners go in the order x1, y1, x2, y2; if some "
                "were drawn from the far one, pass box_format='xyxy'."
            )
        objects.review()
        if not form.normalized:
            objects.review_pixels(sized=False, remedy=" Then pass normalized=True.")
        columns = {"boxes": np.array(objects.boxes, np.float32).reshape(-1, 4)}
        columns |= {"labels": np.asarray(objects.labels)} if self._labels else {}
        columns |= {key: np.asarray(reader.values) for key, reader in self._numbers.items()}
        order = np.argsort(objects.images, kind="stable")
        return TableBoxes(
            {key: each[order] for key, each in columns.items()}, objects.counts, form.normalized
        )


class TableBoxes:
    """The objects of all samples, one sample after the other, where `counts` says how many each has."""

    def __init__(self, columns: dict[str, np.ndarray], counts: Sequence[int], normalized: bool) -> None:
        self._columns, self._offsets, self._normalized = columns, np.cumsum([0, *counts]), normalized
        self.fields = dict.fromkeys(columns, "per_instance") | {"boxes": "boxes"}

    def take(self, indices: np.ndarray, images: Images, renumber: np.ndarray) -> dict[str, Ragged]:
        """Return the samples' instance fields, in which class `i` is `renumber[i]`."""
        counts = self._offsets[indices + 1] - self._offsets[indices]
        rows = ranges(self._offsets[indices], counts)
        columns = {key: values[rows] for key, values in self._columns.items()}
        if "labels" in columns:
            columns["labels"] = renumber[columns["labels"]]
        if self._normalized:
            columns["boxes"] *= np.tile(images.original_size[:, ::-1], 2).repeat(counts, axis=0)
        return {key: Ragged(values, counts) for key, values in columns.items()}


def per_image(name: str, paths: list[str], cells: list[str]) -> tuple[list[str], list[str]]:
    """Return the distinct `paths`, and the one cell that each has in the column `name`."""
    found: dict[str, str] = {}
    for path, cell in zip(paths, cells, strict=True):
        if found.setdefault(path, cell) != cell:
            raise _differ(path, name, "For a value per object, list it in columns= as 'int' or 'float'.")
    return list(found), list(found.values())


def _differ(path: str, column: str, remedy: str) -> ValueError:
    return ValueError(f"the rows of '{path}' differ in {column!r}, which needs one value per image. {remedy}")
