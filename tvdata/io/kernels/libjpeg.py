"""Reading JPEG files, and decoding one window of each.

A file that draws any error or warning from libjpeg is left for Python, which judges it and says why.
"""

import os

from numba.extending import register_jitable

from tvdata.compiled.jit import F, kernel, part
from tvdata.compiled.simd import bytes_at, ints_at, longs_at
from tvdata.io import jpeg
from tvdata.io import tables as t
from tvdata.io.kernels import c

for _function in (jpeg.number, jpeg.exif_orientation, jpeg.parse):
    register_jitable(_nrt=False)(_function)

# In a 64-bit `jpeg_decompress_struct`, counted in ints. These come before all that depends on the version.
_IMAGE_WIDTH, _IMAGE_HEIGHT, _OUT_COLOR_SPACE, _SCALE_NUM, _SCALE_DENOM = 12, 13, 16, 17, 18
_OUTPUT_HEIGHT, _OUTPUT_COMPONENTS = 35, 37
_ERROR_EXIT, _OUTPUT_MESSAGE = 0, 2  # In a `jpeg_error_mgr`, counted in addresses.
_GRAYSCALE, _RGB, _EXT_RGBA = 1, 2, 12

# A thread's scratch memory starts with that struct. These parts follow, at so many bytes.
_ERRORS, _JUMP, _ARGUMENTS, _LINE = 1024, 1536, 2560, 2624
SCRATCH = _LINE + 4 * 65536

_READ_ONLY, _FROM_START, _FROM_END = os.O_RDONLY | os.O_CLOEXEC, os.SEEK_SET, os.SEEK_END
# Pixels beside a window that its own depend on: by upsampled colour, and by a progressive file's smoothing.
_MARGIN, _PROGRESSIVE_MARGIN = 8, 64
_BUCKET = 8
_ODD = 0x2545F4914F6CDD1D


def _entry(function: F) -> F:
    return kernel(function, jpeg, t)


@part
def _read_file(path: int, data: int, room: int) -> int:
    """Read as much of a file as there is room for, and return its whole length, or -1."""
    descriptor = c.open_file(path, _READ_ONLY)
    if descriptor < 0:
        return -1
    length: int = c.lseek(descriptor, 0, _FROM_END)
    c.lseek(descriptor, 0, _FROM_START)
    done = 0
    while done < length and done < room:
        count = c.read(descriptor, data + done, (length if length < room else room) - done)
        if count <= 0:
            length = -1
        done += count
    c.close(descriptor)
    return length


@_entry
def read_headers(table: int, start: int, stop: int) -> None:
    """Read the files in some rows of a table, as far as they have room, and fill in their headers."""
    while start < stop:
        row = longs_at(table + 8 * t.COLUMNS * start)
        if row[t.PATH]:
            row[t.LENGTH] = _read_file(row[t.PATH], row[t.DATA], row[t.ROOM])
        held = row[t.LENGTH] if row[t.LENGTH] < row[t.ROOM] else row[t.ROOM]
        row[t.HEIGHT], row[t.WIDTH], row[t.CHANNELS], row[t.ORIENTATION] = jpeg.parse(
            bytes_at(row[t.DATA]), held
        )
        start += 1


@part
def _stirred(state: int, word: int) -> int:
    state = (state ^ word) * _ODD
    return state ^ (state >> 32 & 0xFFFFFFFF)


@part
def _checksum(data: int, length: int) -> int:
    """Hash a file's bytes, in four chains that the processor overlaps."""
    a, b, c, d, at = length, 1, 2, 3, 0
    while at + 32 <= length:
        words = longs_at(data + at)
        a, b = _stirred(a, words[0]), _stirred(b, words[1])
        c, d = _stirred(c, words[2]), _stirred(d, words[3])
        at += 32
    while at < length:
        a, at = _stirred(a, bytes_at(data)[at] + 0), at + 1
    return _stirred(_stirred(_stirred(_stirred(0, a), b), c), d)


@part
def _write_window(info: int, address: int, to_the_end: bool) -> bool:
    row, fields, arguments = longs_at(address), ints_at(info), ints_at(info + _ARGUMENTS)
    depth, reduction, left, right = row[t.DEPTH], row[t.REDUCTION], row[t.LEFT], row[t.RIGHT]
    c.read_header(info, 1)
    if fields[_IMAGE_HEIGHT] != row[t.HEIGHT] or fields[_IMAGE_WIDTH] != row[t.WIDTH]:
        return False
    fields[_OUT_COLOR_SPACE] = _GRAYSCALE if depth == 1 else _RGB if depth == 3 else _EXT_RGBA
    fields[_SCALE_NUM], fields[_SCALE_DENOM] = 1, reduction
    margin = _PROGRESSIVE_MARGIN if c.has_multiple_scans(info) else _MARGIN
    c.start(info)
    if fields[_OUTPUT_COMPONENTS] != depth:
        return False

    width = (row[t.WIDTH] + reduction - 1) // reduction
    arguments[0] = left - margin if left > margin else 0
    arguments[1] = (right + margin if right + margin < width else width) - arguments[0]
    c.crop_scanline(info, info + _ARGUMENTS, info + _ARGUMENTS + 4)  # This moves the left edge to a block's.
    lines, first = info + _ARGUMENTS + 8, info + _LINE + (left - arguments[0]) * depth
    longs_at(lines)[0] = info + _LINE

    y, target, step, size = row[t.TOP], row[t.TARGET], row[t.TARGET_X], (right - left) * depth
    c.skip_scanlines(info, y)
    while y < row[t.BOTTOM]:
        if c.read_scanlines(info, lines, 1) != 1:
            return False
        if step == depth:
            c.memcpy(target, first, size)
        else:
            at, place = 0, target
            while at < size:
                for n in range(depth):
                    bytes_at(place)[n] = bytes_at(first)[at + n]
                at, place = at + depth, place + step
        y, target = y + 1, target + row[t.TARGET_Y]

    if to_the_end:
        if y < fields[_OUTPUT_HEIGHT]:  # Skipping the last line too would skip the data unread.
            c.skip_scanlines(info, fields[_OUTPUT_HEIGHT] - 1 - y)
            c.read_scanlines(info, lines, 1)
        c.finish(info)
    return True


@part
def _attempt(info: int, version: int, size: int, address: int, data: int, to_the_end: bool) -> bool:
    if c.set_jump(info + _JUMP):
        return False
    c.create(info, version, size)
    c.mem_src(info, data, longs_at(address)[t.LENGTH])
    return _write_window(info, address, to_the_end)


@_entry
def decode_windows(table: int, start: int, stop: int, info: int, sound: int, version: int, size: int) -> None:
    """Write the windows of some rows of a table, and mark those that are done.

    Damage often shows only at a file's end. So a file is scanned to its end until it has passed once, and
    its checksum is then entered in `sound`.

    Args:
        info: `SCRATCH` bytes, followed by room for any file that is not wholly in memory.
        sound: `SOUND_FILES` ints. Threads may race for an entry, which only costs the loser another scan.
        version, size: Of libjpeg's interface, and of its `jpeg_decompress_struct`.
    """
    longs_at(info)[0], longs_at(info + c.CLIENT_DATA)[0] = c.std_error(info + _ERRORS), info + _JUMP
    longs_at(info + _ERRORS)[_ERROR_EXIT] = longs_at(info + _ERRORS)[_OUTPUT_MESSAGE] = c.give_up()
    for number in range(start, stop):
        address = table + 8 * t.COLUMNS * number
        row = longs_at(address)
        data, length = row[t.DATA], row[t.LENGTH]
        if row[t.DONE] or not row[t.HEIGHT]:
            continue
        if length > row[t.ROOM]:
            data = info + SCRATCH
            if _read_file(row[t.PATH], data, length) != length:
                continue
        checksum = _checksum(data, length)
        bucket, tag = ints_at(sound + 4 * (checksum & (t.SOUND_FILES - _BUCKET))), checksum >> 32 | 1
        place = 0
        while place < _BUCKET - 1 and bucket[place] != tag and bucket[place] != 0:
            place += 1
        if _attempt(info, version, size, address, data, bucket[place] != tag):
            row[t.DONE], bucket[place] = 1, tag
        c.destroy(info)
