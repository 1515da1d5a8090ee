"""Finding files and folders, and the images in them."""

import os
import unicodedata
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import chain

from tvdata.io import storage
from tvdata.sources._base import some

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".heic", ".heif", ".jp2"),
    *(".bmp", ".gif", ".tif", ".tiff", ".tga", ".ppm", ".pgm", ".pbm", ".pnm", ".pfm"),
)
_TARS = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_SYSTEM_FOLDERS = frozenset({"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "lost+found"})


def image_suffixes(mode: str | None) -> tuple[str, ...]:
    """Return the suffixes that count as images. Beside 8-bit photos, a `.npy` file is something else."""
    return (*IMAGE_SUFFIXES, ".npy") if mode is None else IMAGE_SUFFIXES


def existing_folder(argument: str, given: str | os.PathLike[str]) -> str:
    """Return a folder's absolute path, so that a later change of directory does no harm."""
    if not isinstance(given, str | os.PathLike):
        remedy = f" For a folder of that name, write ./{given}." if type(given) in (int, float) else ""
        raise TypeError(f"{argument}={given!r} must be the path of a folder.{remedy}")
    path = storage.absolute(os.fspath(given), is_folder=True)
    if storage.may_be_folder(path):
        return path
    named = f"{argument}='{storage.redact(os.fspath(given))}'"
    if storage.exists(path):
        raise NotADirectoryError(f"{named} is a file. Give the folder that holds the images{_inside(path)}.")
    if (nearest := next(filter(storage.isdir, storage.parents(path)), None)) is None:
        raise FileNotFoundError(f"{named} does not exist, and neither does '{storage.parts(path)[0]}'.")
    missing, *rest = storage.parts(path)[len(storage.parts(nearest)) :]
    folders = _visible(*storage.glance(nearest), ())[0]
    by_lower_case = {name.lower(): name for name in folders}
    message = f"{named} does not exist. The nearest existing folder is '{nearest}'"
    if close := get_close_matches(missing.lower(), by_lower_case, n=1):
        meant = os.path.join(nearest, by_lower_case[close[0]], *rest)
        raise FileNotFoundError(f"{message}. Did you mean '{meant}'?")
    raise FileNotFoundError(f"{message}, which holds {some(folders) if folders else 'no folder'}.")


def _inside(path: str) -> str:
    """Return the end of a sentence that says how to read a file as a folder, if it is an archive."""
    kind = "zip" if path.lower().endswith(".zip") else "tar" if path.lower().endswith(_TARS) else None
    return f", or '{kind}://::{path}' for what is inside this archive" if kind else ""


def existing_file(argument: str, given: str | os.PathLike[str]) -> str:
    """Return a file's absolute path."""
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"{argument}={given!r} must be the path of a file.")
    path = storage.absolute(os.fspath(given), is_folder=False)
    if storage.may_be_file(path):
        return path
    named, (folder, name) = f"{argument}='{storage.redact(os.fspath(given))}'", os.path.split(path)
    if storage.isdir(path):
        raise IsADirectoryError(f"{named} is a folder. Give the file itself.")
    close = get_close_matches(name, chain(*storage.glance(folder)), n=1)
    hint = f"Did you mean '{os.path.join(folder, close[0])}'?" if close else f"There is no file at '{path}'."
    raise FileNotFoundError(f"{named} does not exist. {hint}")


def located(root: str, path: str) -> str:
    """Return a full path, with accents encoded as on disk: macOS and other systems differ in that."""
    written = storage.join(root, path)
    if path.isascii() or storage.is_remote(path):
        return written
    forms = [os.path.join(root, unicodedata.normalize(form, path)) for form in ("NFC", "NFD")]
    return next(filter(storage.exists, [written, *forms]), written)


def all_located(root: str, paths: list[str]) -> list[str]:
    """Return `located` of each path."""
    if os.sep != "/" or not (text := "".join(paths)).isascii() or "://" in text:
        return [located(root, path) for path in paths]
    prefix = os.path.join(root, "")
    return [path if path[:1] == "/" else prefix + path for path in paths]


def listing(folder: str, suffixes: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Return the sorted names of a folder's subfolders, and of its files with one of `suffixes`.

    Hidden and system entries are left out. A broken link counts as a file, so that reading reports it.
    """
    return _visible(*storage.children(folder), suffixes)


def _visible(folders: list[str], files: list[str], suffixes: tuple[str, ...]) -> tuple[list[str], list[str]]:
    return (
        sorted(name for name in folders if name[0] != "." and name not in _SYSTEM_FOLDERS),
        sorted(name for name in files if name[0] != "." and name.lower().endswith(suffixes)),
    )


def walk(root: str, suffixes: tuple[str, ...], start: str = "") -> Iterator[str]:
    """Yield the files under `root/start` in a fixed order, as paths from `root`.

    Links are followed, except to a folder that the link itself is in.
    """
    pending: list[tuple[str, tuple[str, ...]]] = [(start, (storage.real(root),) if start else ())]
    while pending:
        relative, above = pending.pop()
        real = storage.real(os.path.join(root, relative))
        if any(os.path.join(path, "").startswith(os.path.join(real, "")) for path in above):
            continue
        folders, files = listing(real, suffixes)
        prefix = os.path.join(relative, "")
        yield from (prefix + name for name in files)
        pending += [(prefix + name, (*above, real)) for name in reversed(folders)]


def by_stem(root: str, mode: str | None, ending: str, other_root: str, other_ending: str) -> dict[str, str]:
    """Return the files whose stem ends in `ending`, by the rest of the stem, to pair with `other_root`.

    Files that belong to the other side, by their folder or by `other_ending`, are left out.
    """
    found: dict[str, str] = {}
    nested = other_root.removeprefix(os.path.join(root, ""))
    for path in walk(root, image_suffixes(mode)):
        stem = os.path.splitext(path)[0]
        foreign = len(other_ending) > len(ending) and stem.endswith(other_ending)
        if foreign or not stem.endswith(ending) or path.startswith(nested + os.sep):
            continue
        if (first := found.setdefault(stem.removesuffix(ending), path)) != path:
            raise ValueError(f"{first!r} and {path!r} in '{root}' share a stem. Remove or rename one.")
    if not found:
        named = f" whose stem ends in {ending!r}" if ending else ""
        raise FileNotFoundError(f"No image files{named} in '{root}' or its subfolders. Check the folder.")
    return found
