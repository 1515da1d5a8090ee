"""Parsing a COCO file, and the values in its records."""

import json
import sys
from array import array
from contextlib import suppress
from typing import Any

from tvdata.sources._annotation_files import brief, coordinate, read_text, too_deep
from tvdata.sources._warnings import WarningLog

_CONTAINERS = frozenset({dict, list, array})
_RECORD_DEPTH = 3


def _deeper(document: Any, depth: int) -> bool:
    """Tell whether a parsed document is nested more than `depth` levels deep."""
    level: list[Any] = [document] if type(document) in _CONTAINERS else []
    while level and depth > 0:
        inside = (each.values() if type(each) is dict else each for each in level if type(each) is not array)
        level = [value for values in inside for value in values if type(value) in _CONTAINERS]
        depth -= 1
    return bool(level)


def load(path: str, *, masks: bool, max_depth: int, log: WarningLog) -> dict[str, list[Any]]:
    """Return the file's `images`, `categories` and `annotations`."""

    def compact(record: dict[str, Any]) -> dict[str, Any]:
        """Pack polygons into arrays while parsing. As Python floats they would take most of the memory."""
        if not (shape := record.get("segmentation")):
            return record
        if isinstance(shape, list):
            with suppress(TypeError, OverflowError):  # another spelling, or a fault that its record reports
                record["segmentation"] = shape = [array("d", polygon) for polygon in shape]
        if not masks and record.get("bbox") and not _deeper(shape, max_depth - _RECORD_DEPTH):
            record["segmentation"] = True  # It is not read, but that there is one matters.
        return record

    if not (text := read_text(path, log)):
        raise ValueError(f"'{path}' is empty. Export the annotations again.")
    try:
        document = json.loads(text, object_hook=compact)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"'{path}' line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). Check that "
            "it is one complete object, without comments, single quotes or trailing commas."
        ) from None
    except (ValueError, RecursionError) as error:
        if isinstance(error, RecursionError) and max_depth < sys.getrecursionlimit():
            raise too_deep(f"'{path}'", max_depth) from None
        raise ValueError(f"'{path}' cannot be parsed as JSON: {error}.") from None
    if _deeper(document, max_depth):
        raise too_deep(f"'{path}'", max_depth)
    if not isinstance(document, dict) or not document.get("images"):
        found = (
            f"its keys are {brief(list(document))}"
            if isinstance(document, dict)
            else "it is not a JSON object"
        )
        raise ValueError(f"'{path}' lists no 'images' ({found}). Give a COCO annotation file, not results.")
    if "annotations" not in document:
        log.note("a file without 'annotations' gives images without objects.", f"'{path}'")
    tables = {key: document.get(key) or [] for key in ("images", "categories", "annotations")}
    for key, table in tables.items():
        if not isinstance(table, list):
            raise ValueError(f"'{path}': {key!r} must be a list of records, not {brief(table)}.")
    return tables


def required(record: Any, key: str) -> Any:
    """Return a value that the record must have."""
    if not isinstance(record, dict):
        raise ValueError(f"a record must be an object, not {brief(record)}.")
    if record.get(key) is None:
        if key in record:
            raise ValueError(f"{key!r} is null. Give it a value, or remove the record.")
        raise ValueError(f"{key!r} is missing. The record has {brief(list(record))}.")
    return record[key]


def identifier(record: Any, key: str) -> int | str:
    """Return an id as the file spells it. Compare ids as text, since files mix 7 and "7"."""
    value = required(record, key)
    if type(value) is float and value.is_integer():
        value = int(value)
    if type(value) is str or (type(value) is int and abs(value) < 2**63):
        return value
    if type(value) is int:
        return str(value)
    raise ValueError(f"{key} is {brief(value)}, but must be an integer or a string.")


def coordinates(name: str, values: Any, count: int | None = None) -> list[float]:
    """Return a list of numbers, which may be grouped into points."""
    if isinstance(values, list) and values and all(isinstance(value, list) for value in values):
        values = [value for point in values for value in point]
    if not isinstance(values, list) or count not in (None, len(values)):
        raise ValueError(f"{name} must be a list of {count or 'several'} numbers, not {brief(values)}.")
    return [coordinate(f"a value of {name}", value) for value in values]


def is_crowd(record: dict[str, Any]) -> bool:
    """Read `iscrowd`, which may be absent."""
    value = record.get("iscrowd") or 0
    if isinstance(value, str):
        value = {"0": 0, "false": 0, "1": 1, "true": 1}.get(value.lower(), value)
    if value not in (0, 1):
        raise ValueError(f"iscrowd is {brief(value)}, but must be 0 or 1.")
    return bool(value)
