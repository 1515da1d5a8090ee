"""Finding files and folders, and the images in them."""

import os
import unicodedata
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path

from tvdata.sources._base import some

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".heic", ".heif", ".jp2"),
    *(".bmp", ".gif", ".tif", ".tiff", ".tga", ".ppm", ".pgm", ".pbm", ".pnm", ".pfm"),
)
_SYSTEM_FOLDERS = frozenset({"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "lost+found"})


def image_suffixes(mode: str | None) -> tuple[str, ...]:
    """Return the suffixes that count as images. Beside 8-bit photos, a `.npy` file is something else."""
    return (*IMAGE_SUFFIXES, ".npy") if mode is None else IMAGE_SUFFIXES


def existing_folder(argument: str, given: str | os.PathLike[str]) -> str:
    """Return a folder's absolute path, so that a later change of directory does no harm."""
    if not isinstance(given, str | os.PathLike):
        remedy = f" For a folder of that name, write ./{given}." if type(given) in (int, float) else ""
        raise TypeError(f"{argument}={given!r} must be the path of a folder.{remedy}")
    path = Path(given).expanduser().absolute()
    if path.is_dir():
        return str(path)
    named = f"{argument}='{os.fspath(given)}'"
    if path.exists():
        raise NotADirectoryError(f"{named} is a file. Give the folder that holds the images.")
    nearest = next(parent for parent in path.parents if parent.is_dir())
    missing, *rest = path.relative_to(nearest).parts
    folders = listing(str(nearest), ())[0] if os.access(nearest, os.R_OK) else []
    by_lower_case = {name.lower(): name for name in folders}
    message = f"{named} does not exist. The nearest existing folder is '{nearest}'"
    if close := get_close_matches(missing.lower(), by_lower_case, n=1):
        raise FileNotFoundError(f"{message}. Did you mean '{Path(nearest, by_lower_case[close[0]], *rest)}'?")
    raise FileNotFoundError(f"{message}, which holds {some(folders) if folders else 'no folder'}.")


def existing_file(argument: str, given: str | os.PathLike[str]) -> str:
    """Return a file's absolute path."""
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"{argument}={given!r} must be the path of a file.")
    path, named = Path(given).expanduser().absolute(), f"{argument}='{os.fspath(given)}'"
    if path.is_file():
        return str(path)
    if path.is_dir():
        raise IsADirectoryError(f"{named} is a folder. Give the file itself.")
    close = get_close_matches(path.name, os.listdir(path.parent), n=1) if path.parent.is_dir() else []
    hint = f"Did you mean '{path.with_name(close[0])}'?" if close else f"There is no file at '{path}'."
    raise FileNotFoundError(f"{named} does not exist. {hint}")


def located(root: str, path: str) -> str:
    """Return a full path, with accents encoded as on disk: macOS and other systems differ in that."""
    written = os.path.join(root, path)
    if path.isascii():
        return written
    forms = [os.path.join(root, unicodedata.normalize(form, path)) for form in ("NFC", "NFD")]
    return next(filter(os.path.exists, [written, *forms]), written)


def all_located(root: str, paths: list[str]) -> list[str]:
    """Return `located` of each path."""
    if os.sep != "/" or not "".join(paths).isascii():
        return [located(root, path) for path in paths]
    prefix = os.path.join(root, "")
    return [path if path[:1] == "/" else prefix + path for path in paths]


def listing(folder: str, suffixes: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Return the sorted names of a folder's subfolders, and of its files with one of `suffixes`.

    Hidden and system entries are left out. A broken link counts as a file, so that reading reports it.
    """
    folders, files = [], []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
                continue
            link = entry.is_symlink()
            if os.path.isdir(entry) if link else entry.is_dir():
                folders.append(entry.name)
            elif entry.name.lower().endswith(suffixes) and (link or entry.is_file()):
                files.append(entry.name)
    return sorted(folders), sorted(files)


def walk(root: str, suffixes: tuple[str, ...], start: str = "") -> Iterator[str]:
    """Yield the files under `root/start` in a fixed order, as paths from `root`.

    Links are followed, except to a folder that the link itself is in.
    """
    pending: list[tuple[str, tuple[str, ...]]] = [(start, (os.path.realpath(root),) if start else ())]
    while pending:
        relative, above = pending.pop()
        real = os.path.realpath(os.path.join(root, relative))
        if any(os.path.join(path, "").startswith(os.path.join(real, "")) for path in above):
            continue
        folders, files = listing(real, suffixes)
        prefix = os.path.join(relative, "")
        yield from (prefix + name for name in files)
        pending += [(prefix + name, (*above, real)) for name in reversed(folders)]
