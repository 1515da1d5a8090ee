"""Reading annotation files as people save them."""

import json
import math
import re
import reprlib
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from tvdata.io import storage
from tvdata.sources._warnings import WarningLog

MAX_DEPTH = 64
# A declaration that can be read as ASCII is in no wide form, although .NET declares UTF-16 and writes UTF-8.
_XML_ENCODING = re.compile(rb"""\s*<\?xml[^>]{1,80}encoding\s*=\s*["'](?!(?i:utf))([\w.-]+)""")
_LARGEST = 1e9

brief = reprlib.repr


def read_text(path: str, log: WarningLog) -> str:
    """Return a file's text, with plain line ends."""
    if not storage.may_be_file(path):
        problem = "is not a file" if storage.exists(path) else "does not exist"
        raise FileNotFoundError(f"'{path}' {problem}. Correct the path, or restore the file.")
    with storage.open_file(path) as file:
        data = file.read()
    declared = _XML_ENCODING.match(data)
    encoding = declared[1].decode() if declared else json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except (LookupError, UnicodeError) as error:
        if encoding != "utf-8":
            raise ValueError(f"'{path}' is not {encoding} text ({error}). Save it as UTF-8.") from None
        log.note("files that are not UTF-8 are read as Windows-1252. Check their names.", f"'{path}'")
        text = data.decode("cp1252", "replace")
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def read_lines(path: str, log: WarningLog) -> Iterator[tuple[str, str]]:
    """Yield each line that is neither blank nor a comment, as a pair of its location and its text."""
    for count, line in enumerate(read_text(path, log).split("\n"), 1):
        if (line := line.strip()) and not line.startswith("#"):
            yield f"'{path}' line {count}", line


def coordinate(name: str, value: object) -> float:
    """Return a number, or text that spells one, as a float that an image could hold."""
    try:
        number = float(value) if type(value) in (int, float, str) else math.nan  # type: ignore[arg-type]
    except (ValueError, OverflowError):
        number = math.nan
    if not abs(number) <= _LARGEST:
        raise ValueError(f"{name} is {brief(value)}, but must be a number such as 12 or 0.5, within 1e9.")
    return number


def class_name(text: str) -> str:
    """Return a name in one spelling: macOS stores accents apart from their letters."""
    if not (name := unicodedata.normalize("NFC", text).strip()):
        raise ValueError("a class has an empty name. Give it one.")
    return name


def distinct(names: Mapping[Any, str]) -> list[str]:
    """Return the names of ids in order, each with its id added if another has the same name."""
    uses = Counter(names.values())
    return [name if uses[name] == 1 else f"{name} ({key})" for key, name in names.items()]


def too_deep(where: str, max_depth: int) -> ValueError:
    """Return the error for a file that is nested beyond the limit."""
    return ValueError(f"{where}: nested more than {max_depth} levels deep. Raise max_depth= to allow it.")
