"""Which packet of a video stream holds which frame. Headers may be wrong about that, so they are not asked.

Packets are numbered in the order in which they are stored, and frames in the order in which a decoder gives
them. Each packet is fed with its number as its timestamp, so that a frame says which packet it came from.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import count, islice
from typing import IO, Any

import numpy as np

from tvdata.io.video.framing import check_whole
from tvdata.io.video.stream import Probe, Turn, packets, turn_of

Opener = Callable[..., AbstractContextManager[Any]]
# These containers store when each packet is shown, and there these codecs show one frame per packet.
_TIMED_FORMATS = ("mov", "matroska")
_PLAIN_CODECS = ("h264", "hevc", "vp9", "av1", "mpeg4")
_SEEKABLE_FORMATS = (*_TIMED_FORMATS, "avi")
_NO_TIME = np.iinfo(np.int64).min


@dataclass(frozen=True)
class Index:
    """What decoding needs to know of a stream.

    Attributes:
        size: The height and width of an upright frame.
        packets: For each frame, the number of the packet that holds it.
        keys: (n, 4) for each packet from which decoding can start, in order: its number, the first frame that
            is right from there, and the time and the byte by which a seek finds it again.
        timed: Whether that is known from timestamps, and not from decoding the whole stream.
    """

    size: tuple[int, int]
    turn: Turn
    packets: np.ndarray
    keys: np.ndarray
    timed: bool
    probe: Probe

    @property
    def nbytes(self) -> int:
        return self.packets.nbytes + self.keys.nbytes + 512

    def starts(self, frames: np.ndarray) -> np.ndarray:
        """Return the row in `keys` of the last packet from which each frame can be decoded, or -1."""
        stored = np.searchsorted(self.keys[:, 0], self.packets[frames], "right")
        # In an open group, frames that follow a key in the file are shown before it, and need the last group.
        return np.asarray(np.minimum(stored, np.searchsorted(self.keys[:, 1], frames, "right")) - 1)


def numbered_frames(stream: Any, given: Iterable[Any]) -> Iterator[Any]:
    """Decode packets, which count from the stream's start."""
    for packet, number in zip(given, count(), strict=False):
        packet.pts = number
        yield from stream.codec_context.decode(packet)
    yield from stream.codec_context.decode(None)


def _listed(stream: Any, rows: list[tuple[int, ...]]) -> Iterator[Any]:
    """Yield all packets, and note in `rows` what the container says of each."""
    for packet in packets(stream):
        if packet.is_corrupt:
            raise ValueError(f"it is cut short or damaged, at packet {len(rows)}")
        pts, dts, byte = packet.pts, packet.dts, packet.pos
        shown, stored = _NO_TIME if pts is None else pts, _NO_TIME if dts is None else dts
        rows.append((shown, stored, byte or -1, packet.is_keyframe, packet.is_discard))
        yield packet


def _is_timed(stream: Any, times: np.ndarray, is_key: np.ndarray, hidden: np.ndarray) -> bool:
    """Tell whether the packets' times give the frames that a decoder would, and in its order."""
    codec = stream.codec_context.codec
    plain = codec.canonical_name in _PLAIN_CODECS or codec.intra_only
    if not (plain and stream.container.format.name.startswith(_TIMED_FORMATS)):
        return False
    shown = times[~hidden]
    # A stream that was cut by copying may start with frames that need what was cut off.
    whole = is_key[0] and _NO_TIME < times[0] <= shown.min() and len(np.unique(shown)) == len(shown)
    # One that was wrapped without its times has them in the order of storage, whatever the decoder does.
    return bool(whole and not (stream.codec_context.has_b_frames and (np.diff(times) > 0).all()))


def read_index(opener: Opener, open_file: Callable[[], IO[bytes]]) -> Index:
    """Read all packets of a stream. Where their timestamps tell enough, only the first frame is decoded."""
    rows: list[tuple[int, ...]] = []
    with opener() as stream:
        listed = _listed(stream, rows)
        for first in islice(numbered_frames(stream, listed), 1):
            turn, size = turn_of(first), (first.height, first.width)
            break
        else:
            raise ValueError("it has no frame that can be decoded")
        for _ in listed:
            pass
        probe = Probe(stream.index, stream.codec_context.reorder_depth)
        form = stream.container.format.name
        if form.startswith("mov") and len(rows) < (stored := len(stream.index_entries)):
            raise ValueError(f"it is cut short, after {len(rows)} of {stored} packets")
        with open_file() as file:
            check_whole(file, form)
        times, stored_times, places, is_key, hidden = np.array(rows, np.int64).T
        keys = np.flatnonzero(is_key)
        if timed := _is_timed(stream, times, is_key, hidden != 0):
            order = np.flatnonzero(hidden == 0)
            order = order[np.argsort(times[order])]
            firsts = np.searchsorted(times[order], times[keys])
    if not timed:
        order, keys, firsts = _by_decoding(opener, keys)
    seek_times = times if form.startswith(_TIMED_FORMATS) else stored_times
    table = np.column_stack([keys, np.maximum.accumulate(firsts), seek_times[keys], places[keys]])
    if not form.startswith(_SEEKABLE_FORMATS) or len(np.unique(places)) < len(places):
        table[:, 3] = -1
    return Index(size[::-1] if turn[0] else size, turn, order.astype(np.int32), table, timed, probe)


def _by_decoding(opener: Opener, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each frame's packet, those of `keys` that give a frame, and the numbers of their frames."""
    with opener() as stream:
        order = [frame.pts for frame in numbered_frames(stream, packets(stream))]
    places = {packet: frame for frame, packet in enumerate(order)}
    if None in places:
        raise ValueError("its decoder does not say which packet a frame came from. Encode it as H.264")
    # Frames that share a packet are told apart by counting, which takes decoding from the start.
    kept = [key for key in keys.tolist() if key in places] if len(places) == len(order) else []
    return np.array(order), np.array(kept, np.int64), np.array([places[key] for key in kept], np.int64)
