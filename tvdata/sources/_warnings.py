"""Collecting a source's warnings about its dataset."""

import sys
import warnings
from collections.abc import Callable, Hashable, Iterable

from tvdata.io import storage
from tvdata.samples.findings import DataWarning as DataWarning
from tvdata.sources._base import some

_CONSTRUCTORS = ("tvdata.sources.", storage.__name__)


class WarningLog:
    """Gathers oddities, so that each kind is one warning however often it occurs."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, type[Warning]], tuple[int, str]] = {}

    def fault(self, message: str, where: str = "", count: int = 1) -> None:
        """Count something that loses or mislabels data."""
        self._add((message, DataWarning), where, count)

    def note(self, message: str, where: str = "", count: int = 1) -> None:
        """Count something that may well be meant."""
        self._add((message, UserWarning), where, count)

    def _add(self, kind: tuple[str, type[Warning]], where: str, count: int) -> None:
        before, first = self._found.get(kind, (0, where))
        self._found[kind] = before + count, first

    def compare(self, classes: Iterable[str], key: Callable[[str], Hashable] = str.casefold) -> None:
        """Warn of classes that have the same `key`, and so may be spellings of one."""
        alike: dict[Hashable, list[str]] = {}
        for name in classes:
            alike.setdefault(key(name), []).append(name)
        if doubtful := [name for group in alike.values() if len(group) > 1 for name in group]:
            self.fault(
                f"{some(doubtful)} are separate classes. Spell each class one way, or list them in classes= "
                "if they do differ."
            )

    def warn(self, source: object) -> None:
        """Warn the caller of a source's constructor."""
        frame, level = sys._getframe(), 1
        while frame.f_back and frame.f_globals.get("__name__", "").startswith(_CONSTRUCTORS):
            frame, level = frame.f_back, level + 1
        for (message, category), (count, first) in self._found.items():
            found = f" Found {count}, first {first}." if first else ""
            warnings.warn(storage.redact(f"{source!r}: {message}{found}"), category, stacklevel=level)
