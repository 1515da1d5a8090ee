"""What the class ids in a YOLO dataset's label files are called."""

import os
from collections import ChainMap
from collections.abc import Iterable

from tvdata.io import storage
from tvdata.sources._annotation_files import class_name, distinct, read_text
from tvdata.sources._warnings import WarningLog
from tvdata.sources._yolo_layout import MAX_CLASSES, Layout

NAME_FILES = ("classes.txt", "obj.names", "classes.names")

Names = dict[int, str]


def _disagree(first: Names, second: Names) -> bool:
    return any(second.get(number, name).casefold() != name.casefold() for number, name in first.items())


def _distinct(names: Names) -> Names:
    return dict(zip(names, distinct(names), strict=True))


class Classes:
    """One list of names for the dataset, or where it has none, the list that lies with each folder of labels.

    Args:
        folders: Those that hold label files, sorted.
        given: The names of the ids, if the dataset has none.
    """

    def __init__(
        self, root: str, layout: Layout, folders: list[str], given: list[str] | None, log: WarningLog
    ) -> None:
        self._log = log
        self._lists: dict[str, Names] = {}
        common = self._find([root, os.path.join(root, "labels")])
        nearest = {folder: next(iter(self._find(_up_to(root, folder))), "") for folder in folders}
        names, count = layout.names(), layout.count()
        is_common = bool(names or common)
        files = common or self._find(folders[:1])
        if names is None and files and not (names := self._lists[files[0]]):
            raise ValueError(f"'{files[0]}' is empty. List one class name per line, or remove the file.")
        lists = {path: own for path, own in self._lists.items() if own}
        first = names or next(iter(lists.values()), {})
        merged = dict(ChainMap(first, *lists.values()))
        odd = [path for path, own in lists.items() if _disagree(own, merged)]
        self._by_folder: dict[str, Names] = {}
        if not is_common and (names or odd):
            for folder, path in nearest.items():
                if own := lists.get(path):
                    self._by_folder[folder] = _distinct(own if path in odd else own | first)
            names = first
        if odd:
            self._report(odd, each_its_own=not is_common and len(self._by_folder) == len(folders))
        if names is None and (given or count is not None):
            names = dict(enumerate(given or map(str, range(count or 0))))
        self._common = None if names is None else _distinct(names)
        self._labels = {name: label for label, name in enumerate((self._common or {}).values())}

    def _find(self, folders: Iterable[str]) -> list[str]:
        """Read the lists of names in some folders, and return their paths."""
        paths = [os.path.join(folder, name) for folder in folders for name in NAME_FILES]
        paths = list(filter(storage.isfile, paths))
        for path in paths:
            if path not in self._lists:
                lines = read_text(path, self._log).strip().split("\n")
                self._lists[path] = dict(enumerate(class_name(line) for line in lines if line.strip()))
                if 0 < len(self._lists[path]) < len(lines):
                    self._log.note("blank lines in a list of classes take no id.", f"'{path}'")
        return paths

    def _report(self, odd: list[str], each_its_own: bool) -> None:
        if each_its_own:
            message = "the lists of classes disagree, so each folder's labels are read by its own."
            self._log.note(message, f"'{odd[0]}'", len(odd))
        else:
            self._log.fault(
                "lists of classes disagree with the dataset's names. If they are out of date, remove them. "
                "If not, put one into each folder of labels, and remove the names above them.",
                f"'{odd[0]}'",
                len(odd),
            )

    def label(self, folder: str, number: float) -> int:
        """Return the label of a class id in one of the folders."""
        names = self._by_folder.get(folder, self._common)
        if names is None and number.is_integer() and 0 <= number < MAX_CLASSES:
            return int(number)
        if names is not None and number in names:
            return self._labels.setdefault(names[int(number)], len(self._labels))
        last = MAX_CLASSES - 1 if names is None else max(names, default=-1)
        if number.is_integer() and 0 <= number < last:
            raise ValueError(f"class {number:g} has no name. Add it to the YAML's names.")
        raise ValueError(f"class {number:g} is not a whole number from 0 to {last}. Check the names.")

    def names(self, labels: Iterable[int]) -> list[str]:
        """Return the names that labels index. Where there are none, they are the ids up to the largest."""
        if self._common is None:
            return [str(label) for label in range(max(labels, default=-1) + 1)]
        return list(self._labels)


def _up_to(root: str, folder: str) -> list[str]:
    """Return a folder and those above it, as far as they are inside `root`."""
    return [folder, *(above for above in storage.parents(folder) if root in storage.parents(above))]
