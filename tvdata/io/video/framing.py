"""Whether a video file is whole, by the lengths that its container states.

FFmpeg takes a file that is cut short for a shorter video, and skips the parts of one that it cannot parse.
The frames that remain may then have gaps, even at the end, since they are not stored in the order of showing.
"""

import os
import struct
from collections.abc import Callable
from typing import IO

_HEAD = 282  # The most bytes that are needed to tell a part's length.
_SEGMENT, _CLUSTER = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"
_ASF_HEADER = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")
_ASF_DATA = bytes.fromhex("3626b2758e66cf11a6d900aa0062ce6c")
_BOXES = (b"ftyp", b"styp", b"moov", b"sidx", b"free", b"moof", b"mdat")
_UNSTATED = (0, 0xFFFFFFFF)
_REMEDY = "Get the whole file, or keep what is left of it with: ffmpeg -i OLD -c copy NEW"


def check_whole(file: IO[bytes], form: str) -> None:
    """Raise `ValueError` if a file, in the format that FFmpeg calls `form`, lacks some of its bytes."""
    size = file.seek(0, os.SEEK_END)
    if form == "mpegts":
        _check_last_packets(file, size)
    elif form.startswith("matroska"):
        _check_elements(file, size)
    elif measure := _MEASURES.get(form.partition(",")[0]):
        place = 0
        while place < size and (length := measure(_read(file, place, _HEAD))):
            _check_end(place := place + length, size)


def _read(file: IO[bytes], place: int, count: int) -> bytes:
    file.seek(place)
    return file.read(count).ljust(count, b"\xff")


def _check_end(end: int, size: int) -> None:
    if end > size:
        raise ValueError(f"it is cut short, after {size:,} bytes. {_REMEDY}")


def _check_last_packets(file: IO[bytes], size: int) -> None:
    """A transport stream states no length. Its packets start with a mark, and have one of three sizes."""
    tail = _read(file, max(size - 3 * 204, 0), min(size, 3 * 204))
    for own, pitch in ((188, 188), (188, 192), (204, 204)):
        if set(tail[-own::-pitch]) == {0x47}:
            return
    _check_end(size + 1, size)


def _check_elements(file: IO[bytes], size: int) -> None:
    """Follow Matroska's elements down to its blocks. One that was recorded live states only their lengths."""
    place, end = 0, size
    while place < end:
        head = _read(file, place, 12)
        # A name and then a length, each with a zero bit in front for each byte after its first.
        named = 9 - head[0].bit_length()
        if named > 4 or not head[named]:
            raise ValueError(f"it is damaged at byte {place:,}. {_REMEDY}")
        width = 9 - head[named].bit_length()
        unstated = (1 << 7 * width) - 1
        length, place = int.from_bytes(head[named : named + width]) & unstated, place + named + width
        if length == unstated:
            _check_end(place, size)
            continue
        _check_end(place + length, size)
        if head.startswith(_SEGMENT):
            end = place + length
        elif not head.startswith(_CLUSTER):
            place += length


def _box(head: bytes) -> int:
    """Phones append data to an MP4 file that is not made of boxes."""
    length, name, longer = struct.unpack_from(">I4sQ", head)
    return (longer if length == 1 else length) if name in _BOXES else 0


def _chunk(head: bytes) -> int:
    """Writers of AVI are careless with the outermost length, so the lists inside it are measured."""
    name, length = struct.unpack_from("<4sI", head)
    if name == b"RIFF":
        return 12
    return 8 + length + length % 2 if name in (b"LIST", b"JUNK", b"idx1") and length not in _UNSTATED else 0


def _object(head: bytes) -> int:
    return int.from_bytes(head[16:24], "little") if head.startswith((_ASF_HEADER, _ASF_DATA)) else 0


def _page(head: bytes) -> int:
    return 27 + head[26] + sum(head[27 : 27 + head[26]]) if head.startswith(b"OggS") else 0


# Each gives the length of the part that begins with some bytes, or 0 where the rest cannot be judged.
_MEASURES: dict[str, Callable[[bytes], int]] = {"mov": _box, "avi": _chunk, "asf": _object, "ogg": _page}
