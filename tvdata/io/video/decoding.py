"""Decoding chosen frames of a video, and no others than they depend on."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import av
import numpy as np

from tvdata.io.video.index import Index, Opener, numbered_frames
from tvdata.io.video.stream import Converter, packets


class _Missed(Exception):
    """A short cut did not lead to the frame."""


def decode(opener: Opener, index: Index, frames: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the pixels of `frames`, which ascend and do not repeat."""
    convert, done = Converter(index.size, index.turn), 0
    # A packet may be marked as a key although it is none. The stream's start is the judge of such faults.
    with suppress(_Missed, av.FFmpegError), opener(index.probe if index.timed else None) as stream:
        for frame in _from_keys(stream, index, frames):
            yield convert(frame)
            done += 1
    if done < len(frames):
        with opener() as stream:
            yield from map(convert, _from_start(stream, index, frames[done:]))


def _from_keys(stream: Any, index: Index, frames: np.ndarray) -> Iterator[Any]:
    starts, holders = index.starts(frames), index.packets[frames]
    if starts[0] < 0:
        raise _Missed
    # A run of packets ends where the next frame's key lies beyond everything that has been decoded.
    gaps = np.flatnonzero(index.keys[starts[1:], 0] > np.maximum.accumulate(holders)[:-1] + 1) + 1
    numbered: Iterator[tuple[int, Any]] = enumerate(packets(stream))
    for start, run in zip(starts[np.r_[0, gaps]], np.split(holders, gaps), strict=True):
        key, first, time, byte = index.keys[start].tolist()
        if key and byte >= 0:
            numbered = enumerate(_sought(stream, time, byte), key)
        stream.codec_context.flush_buffers()
        # Packets that are stored after the key and shown before it need what lies before it.
        leading = set(index.packets[:first][index.packets[:first] > key].tolist())
        yield from _run(stream.codec_context, numbered, key, run.tolist(), leading, index.timed)


def _sought(stream: Any, time: int, byte: int) -> Iterator[Any]:
    """Return the packets from the one that starts at `byte`."""
    stream.container.seek(time, stream=stream)
    for packet in (rest := packets(stream)):
        if packet.pos == byte:
            return chain([packet], rest)
    raise _Missed


def _run(
    decoder: Any,
    numbered: Iterator[tuple[int, Any]],
    key: int,
    wanted: list[int],
    leading: set[int],
    timed: bool,
) -> Iterator[Any]:
    """Yield the frames of the `wanted` packets in that order, decoding from packet `key` on."""
    # Only H.264 says for certain that no frame depends on a frame.
    skips, chosen, last = timed and decoder.name == "h264", set(wanted), max(wanted)

    def decoded() -> Iterator[Any]:
        for number, packet in numbered:
            if number >= key:
                packet.pts = number
                if skips:
                    decoder.skip_frame = "DEFAULT" if number in chosen else "NONREF"
                yield from decoder.decode(packet)
            if number == last:
                break
        yield from decoder.decode(None)

    given = 0
    for frame in decoded():
        if frame.is_corrupt and frame.pts not in leading:
            raise _Missed
        if frame.pts in chosen:
            if given == len(wanted) or frame.pts != wanted[given]:
                raise _Missed
            yield frame
            given += 1
    if given < len(wanted):
        raise _Missed


def _from_start(stream: Any, index: Index, frames: np.ndarray) -> Iterator[Any]:
    """Yield `frames` by counting all that come before them."""
    wanted, damaged, number = set(frames.tolist()), None, -1
    for number, frame in enumerate(islice(numbered_frames(stream, packets(stream)), int(frames[-1]) + 1)):
        if frame.pts != index.packets[number]:
            raise ValueError(f"frame {number} is damaged or missing, or the timestamps are wrong")
        damaged = number if frame.is_corrupt else None if frame.key_frame else damaged
        if number in wanted:
            if damaged is not None:
                raise ValueError(f"frame {damaged} is damaged")
            yield frame
    if number < frames[-1]:
        raise ValueError(f"only {number + 1} of its {len(index.packets)} frames can be decoded")
