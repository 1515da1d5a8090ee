"""Paths that may be local or the URLs of fsspec."""

from typing import BinaryIO


def is_remote(path: str) -> bool:
    """Tell whether a path is a URL, which only this module can open."""
    return "://" in path and not path.startswith("/")


def open_file(path: str) -> BinaryIO:
    """Open a local or remote file for reading and seeking."""
    if not is_remote(path):
        return open(path, "rb")
    import fsspec  # type: ignore[import-untyped]

    file: BinaryIO = fsspec.open(path).open()
    return file
