"""What is odd about the class names that a table's cells gave."""

import re
from collections.abc import Container

import numpy as np

from tvdata.sources._base import some
from tvdata.sources._cells import is_list
from tvdata.sources._warnings import WarningLog

_ANY_NUMBER = re.compile(r"[-+\u2212]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?\s?%?", re.IGNORECASE)
_WHOLE = re.compile(r"-?[0-9]{1,30}(\.0*)?")
_SHARE = re.compile(r"0(\.[0-9]*)?|1(\.0*)?|[0-9.]+e-[0-9]+|true|false", re.IGNORECASE)
_NO_VALUE = re.compile(r"[-+]?(nan|inf|infinity)|n/?a|null|none|[-?]", re.IGNORECASE)
_REMEDY = "If they are classes, list them in classes=."


def review_names(names: list[str], log: WarningLog) -> None:
    """Warn of names that look like several classes, or like pieces of a printed list."""
    printed = [name for name in names if is_list(name)]
    known = set(names).difference(printed)
    joined = [name for name in names if name in known and _joins(name, known)]
    for found, say in ((printed, log.fault), (joined, log.note)):
        if found:
            say(f"{some(found)} count as one class each. If they are lists, set label_separator=. {_REMEDY}")
    if torn := [name for name in names if _is_torn(name)]:
        log.fault(
            f"the classes {some(torn)} have a stray bracket or quote. Write several as a,b or ['a', 'b'], "
            f"and set label_separator=. {_REMEDY}"
        )


def review_lists(column: str, names: list[str], lengths: np.ndarray, log: WarningLog) -> None:
    """Warn of cells that hold each class's share, where the names of classes are expected."""
    alike = lengths.min() == lengths.max() > 1
    if alike and all(_SHARE.fullmatch(name) for name in names):
        log.fault(
            f"the lists in {column!r} look like vectors with one entry per class, but {some(names)} are read "
            f"as the names of classes. List each row's classes, or give label= a column per class. {_REMEDY}"
        )


def _joins(name: str, classes: Container[str]) -> bool:
    splits = ([part.strip() for part in name.split(separator)] for separator in ",;| ")
    return any(len(parts) > 1 and all(part in classes for part in parts) for parts in splits)


def _is_torn(name: str) -> bool:
    unbalanced = sum(map(name.count, "[({")) != sum(map(name.count, "])}"))
    return unbalanced or (
        not is_list(name) and bool(re.search(r"""^(['"]).*\1$|[\[(]['"].*['"][])]""", name))
    )


def review_numbers(column: str, names: list[str], log: WarningLog) -> None:
    """Warn of a column of scores, whose ranks become labels, and of text among a column's class ids."""
    numbers = [name for name in names if _ANY_NUMBER.fullmatch(name)]
    words = [name for name in names if not _ANY_NUMBER.fullmatch(name)]
    gaps = [name for name in words if _NO_VALUE.fullmatch(name)]
    if len(numbers) < 2 or len(words) - len(gaps) > 1:
        return
    key = column.title() if column == "label" else column  # Samples use that key already.
    ranks = (
        f"the numbers in {column!r}, such as {some(numbers, 3)}, are read as {len(names)} classes, so a "
        f"label is a rank and not the number. For a score, pass label=None and "
        f"columns={{{key!r}: 'target'}}. {_REMEDY}"
    )
    if any(name.isascii() and not _WHOLE.fullmatch(name) for name in numbers):
        log.fault(ranks)
    elif odd := words + [name for name in numbers if not name.isascii()]:
        (log.fault if gaps else log.note)(
            f"{some(odd)} among the numbers in {column!r} count as classes, and all are sorted as text. "
            f"Correct or remove those rows. {_REMEDY}"
        )
    elif len(values := {float(name) for name in numbers}) > 2 and (
        min(values) > 1 or max(values) - min(values) >= 2 * len(values)
    ):
        log.note(ranks)
