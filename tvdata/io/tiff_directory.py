"""Cutting a window out of a TIFF file without decoding it.

The tiles, strips or rows that the window touches become a small TIFF of their own, with the same tags. Any
decoder then gives that the same pixels as the whole file. tifffile would read the position of every tile
first, which takes longer the larger a scene is, so the directory is read here.
"""

import struct
from collections.abc import Callable
from typing import IO, NamedTuple

import numpy as np

from tvdata.io import jpeg
from tvdata.io.lazy import Area
from tvdata.io.ranges import read_ranges

WIDTH, HEIGHT, BITS, COMPRESSION, PHOTOMETRIC, SAMPLES, PLANAR = 256, 257, 258, 259, 262, 277, 284
STRIP_OFFSETS, STRIP_ROWS, STRIP_BYTES = 273, 278, 279
TILE_WIDTH, TILE_HEIGHT, TILE_OFFSETS, TILE_BYTES = range(322, 326)
PREDICTOR, EXTRA_SAMPLES, SAMPLE_FORMAT, DEPTH = 317, 338, 339, 32997
# All tags that say what the bytes mean. Those given by number: fill order, fax options, palette, inks, JPEG
# tables, YCbCr, GDAL's no-data value and LERC's options.
_COPIED = frozenset(
    (
        *(
            WIDTH,
            HEIGHT,
            BITS,
            COMPRESSION,
            PHOTOMETRIC,
            SAMPLES,
            PLANAR,
            STRIP_ROWS,
            TILE_WIDTH,
            TILE_HEIGHT,
        ),
        *(PREDICTOR, EXTRA_SAMPLES, SAMPLE_FORMAT, DEPTH, jpeg.ORIENTATION_TAG),
        *(266, 292, 293, 320, 332, 347, 529, 530, 531, 532, 42113, 50674),
    )
)
_SHORT, _LONG = 3, 4
_TYPES = {1: "u1", 2: "u1", 3: "u2", 4: "u4", 5: "V8", 6: "i1", 7: "u1", 8: "i2", 9: "i4", 16: "u8"}
_RAW, _OLD_JPEG, _JPEG = 1, 6, 7
_BLACK_IS_ZERO, _RGB, _YCBCR, _PREMULTIPLIED = 1, 2, 6, 1


class _Entry(NamedTuple):
    """A tag's type, how many values it has, and where in the file they are."""

    kind: int
    length: int
    position: int


class Excerpt(NamedTuple):
    """A TIFF file that holds a window.

    Attributes:
        area: The window, in its upright pixels.
        bands: Those of its bands that were asked for, or `None` for all.
    """

    data: bytes
    area: Area
    bands: tuple[int, ...] | None


class Directory:
    """The tags of a TIFF file's first image.

    Attributes:
        size, bands: Its height and width when upright, and its samples per pixel.

    Raises:
        Exception: Of any type, if the file is irregular and has to be read whole.
    """

    def __init__(self, file: IO[bytes]) -> None:
        file.seek(0)
        start = file.read(16)
        self._order, big = "<" if start[:1] == b"I" else ">", b"+" in start[2:4]
        self._magic = start[: 8 if big else 4]
        self._count, self._word = (struct.Struct(self._order + code) for code in ("QQ" if big else "HI"))
        entries, following = self._entries(file, self._word.unpack_from(start, len(self._magic))[0])
        self._tags = {tag: self._values(file, entries[tag]) for tag in sorted(entries.keys() & _COPIED)}
        self._tiled = TILE_WIDTH in entries
        self._listed = (TILE_OFFSETS, TILE_BYTES) if self._tiled else (STRIP_OFFSETS, STRIP_BYTES)
        self._lists = [entries[tag] for tag in self._listed]
        height, width = self._stored = self._number(HEIGHT, 0), self._number(WIDTH, 0)
        self._block = min(self._number(STRIP_ROWS, height), height), width
        if self._tiled:
            self._block = self._number(TILE_HEIGHT, 0), self._number(TILE_WIDTH, 0)
        self.bands = self._number(SAMPLES, 1)
        self._planes = self.bands if self._number(PLANAR, 1) == 2 else 1
        self._down, self._across = -(-height // self._block[0]), -(-width // self._block[1])
        orientation = self._number(jpeg.ORIENTATION_TAG, 1)
        self._turn = jpeg.TURNS[orientation if orientation in range(1, 9) else 1].tolist()
        self.size = (width, height) if self._turn[2] else (height, width)
        blocks = self._planes * self._down * self._across
        complete = blocks > 0 and all(each.length == blocks and each.kind in _TYPES for each in self._lists)
        if not complete or self._number(COMPRESSION, _RAW) == _OLD_JPEG or self._number(DEPTH, 1) > 1:
            raise ValueError("Its blocks are not one image.")
        if following and self._is_like(file, self._entries(file, following)[0]):
            raise ValueError("It is a stack of pages.")

    def _entries(self, file: IO[bytes], position: int) -> tuple[dict[int, _Entry], int]:
        """Return the directory at `position` by tag, and the position of the next one."""
        word, entry = self._word.size, struct.Struct(f"{self._order}HH2{self._word.format[1]}")
        file.seek(position)
        count = min(self._count.unpack(file.read(self._count.size))[0], 4096)
        table, entries = file.read(count * entry.size + word), {}
        for number, (tag, kind, length, offset) in enumerate(entry.iter_unpack(table[: count * entry.size])):
            inline = length * int(_TYPES.get(kind, "V8")[1]) <= word
            own = position + self._count.size + (number + 1) * entry.size - word
            entries[tag] = _Entry(kind, length, own if inline else offset)
        return entries, self._word.unpack(table[count * entry.size :])[0]

    def _dtype(self, kind: int) -> np.dtype[np.generic]:
        return np.dtype(self._order + _TYPES[kind])

    def _values(self, file: IO[bytes], entry: _Entry) -> tuple[int, np.ndarray]:
        dtype = self._dtype(entry.kind)
        file.seek(entry.position)
        data = file.read(min(entry.length * dtype.itemsize, 1 << 20))
        return entry.kind, np.frombuffer(data, dtype, entry.length)

    def _number(self, tag: int, default: int) -> int:
        return int(self._tags[tag][1][0]) if tag in self._tags else default

    def _is_like(self, file: IO[bytes], other: dict[int, _Entry]) -> bool:
        return all(
            (int(self._values(file, other[tag])[1][0]) if tag in other else 1) == self._number(tag, 1)
            for tag in (WIDTH, HEIGHT, SAMPLES, BITS)
        )

    def excerpt(
        self,
        file: IO[bytes],
        area: Area,
        bands: tuple[int, ...] | None,
        check: Callable[[int, int, int], None],
    ) -> Excerpt:
        """Return a file that holds some `bands` of an upright area, or all of them.

        Args:
            check: Is given that file's height, width and number of bands before its pixels are read.
        """
        wanted = _mirrored(area.transposed if self._turn[2] else area, self._turn, self._stored)
        planes, changes = np.arange(self._planes), {}
        if bands is not None and self._has_plain_planes and max(bands) < self.bands:
            planes, changes, bands = np.array(bands), self._tags_of_bands(len(bands)), None
        (block_height, block_width), (height, width) = self._block, self._stored
        rows = np.arange(wanted.top // block_height, -(-wanted.bottom // block_height))
        left, right = wanted.left // block_width, -(-wanted.right // block_width)
        firsts = (planes[:, None] * self._down + rows) * self._across + left
        starts, lengths = (self._listing(file, entry, firsts, right - left) for entry in self._lists)
        lengths = counts = lengths * (starts != 0)  # A sparse file leaves blocks out.
        top, bottom = int(rows[0]) * block_height, min(int(rows[-1] + 1) * block_height, height)
        held = Area(top, left * block_width, bottom, min(right * block_width, width))
        if self._has_plain_rows and lengths.all():
            held, starts, lengths = self._rows(wanted, starts.reshape(len(planes), -1))
            counts, changes[STRIP_ROWS] = lengths.sum(1), [held.size[0]]
        check(*held.size, len(planes) * self.bands // self._planes)
        changes |= {HEIGHT: [held.size[0]], WIDTH: [held.size[1]]}
        data = self._written(changes, counts, read_ranges(file, starts, lengths))
        inside = _mirrored(wanted.moved(-held.top, -held.left), self._turn, held.size)
        return Excerpt(data, inside.transposed if self._turn[2] else inside, bands)

    def _listing(self, file: IO[bytes], entry: _Entry, firsts: np.ndarray, count: int) -> np.ndarray:
        """Return `count` of a tag's values from each of `firsts` on."""
        size = (dtype := self._dtype(entry.kind)).itemsize
        data = read_ranges(file, entry.position + firsts * size, count * size)
        return np.frombuffer(data, dtype).astype(np.int64)

    @property
    def _has_plain_rows(self) -> bool:
        """Whether the place of each pixel in its strip is known."""
        raw = self._number(COMPRESSION, _RAW) == _RAW and self._number(PREDICTOR, 1) == 1
        alike = BITS not in self._tags or np.ptp(self._tags[BITS][1]) == 0
        return bool(raw and alike) and not self._tiled and self._number(PHOTOMETRIC, 1) != _YCBCR

    def _rows(self, wanted: Area, strips: np.ndarray) -> tuple[Area, np.ndarray, np.ndarray]:
        """Return the area of the whole bytes around a window, and their ranges by plane and row."""
        bits, (rows, width) = self._number(BITS, 1) * self.bands // self._planes, self._block
        held = wanted._replace(left=wanted.left // 8 * 8) if bits % 8 else wanted
        y, line, skipped = np.arange(held.top, held.bottom), -(-width * bits // 8), held.left * bits // 8
        starts = strips[:, y // rows - held.top // rows] + y % rows * line + skipped
        return held, starts, np.full_like(starts, -(-held.right * bits // 8) - skipped)

    @property
    def _has_plain_planes(self) -> bool:
        """Whether each band lies apart, and has the same values without the others."""
        return (
            self._planes > 1
            and self._number(PHOTOMETRIC, 1) in (_BLACK_IS_ZERO, _RGB)
            and self._number(COMPRESSION, _RAW) != _JPEG
            and _PREMULTIPLIED not in self._tags.get(EXTRA_SAMPLES, (0, ()))[1]
        )

    def _tags_of_bands(self, count: int) -> dict[int, list[int]]:
        each = {tag: [self._number(tag, 1)] * count for tag in (BITS, SAMPLE_FORMAT)}
        kind = {PHOTOMETRIC: [_BLACK_IS_ZERO], EXTRA_SAMPLES: [0] * (count - 1), PLANAR: [min(count, 2)]}
        return each | kind | {SAMPLES: [count]}

    def _written(self, changes: dict[int, list[int]], counts: np.ndarray, blocks: bytearray) -> bytes:
        """Return a file of `blocks` of `counts` bytes, with this one's tags but for `changes`."""
        word, start = self._word, len(self._magic) + self._word.size
        lists = (start + np.cumsum(counts) - counts) * (counts > 0), counts
        tags = dict(self._tags)
        for tag, numbers in (changes | dict(zip(self._listed, lists, strict=True))).items():
            kind = _LONG if tag in (WIDTH, HEIGHT, STRIP_ROWS, *self._listed) else _SHORT
            tags[tag] = kind, np.array(numbers, self._dtype(kind))
        values, table = bytearray(len(blocks) % 2), []
        for tag, (kind, own) in sorted(tags.items()):
            if len(data := own.tobytes()) > word.size:
                position = word.pack(start + len(blocks) + len(values))
                values += data + bytes(len(data) % 2)
                data = position
            if data:
                head = struct.pack(f"{self._order}HH", tag, kind) + word.pack(len(own))
                table.append(head + data.ljust(word.size, b"\0"))
        directory = self._count.pack(len(table)), *table, word.pack(0)
        return b"".join(
            (self._magic, word.pack(start + len(blocks) + len(values)), blocks, values, *directory)
        )


def _mirrored(area: Area, turn: list[bool], size: tuple[int, int]) -> Area:
    """Return where an area of an image of `size` lies once the axes that `turn` names are reversed."""
    top, bottom = (size[0] - area.bottom, size[0] - area.top) if turn[0] else (area.top, area.bottom)
    left, right = (size[1] - area.right, size[1] - area.left) if turn[1] else (area.left, area.right)
    return Area(top, left, bottom, right)
