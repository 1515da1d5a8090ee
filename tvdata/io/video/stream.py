"""An open video stream, and its frames as upright RGB."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter

# Whether the axes are swapped, and then whether rows and columns run backwards.
Turn = tuple[bool, bool, bool]


class Probe(NamedTuple):
    """What opening a file finds out by decoding some of it: its main stream, and that one's reorder depth."""

    stream: int
    depth: int


@contextmanager
def opened(source: str | IO[bytes], probe: Probe | None = None) -> Iterator[Any]:
    """Open the main video stream of a local path or a file object. With a `probe`, nothing is decoded."""
    options = {"protocol_whitelist": "file"}  # A playlist under a video's name must not fetch anything.
    if probe:
        options |= {"codec_whitelist": "none", "probesize": "32"}
    name = f"file:{source}" if isinstance(source, str) else source
    with av.open(name, "r", container_options=options, metadata_errors="ignore") as container:
        stream: Any = container.streams[probe.stream] if probe else container.streams.best("video")
        if stream is None or stream.disposition & av.stream.Disposition.attached_pic:
            raise ValueError("it has no video stream")
        if (decoder := stream.codec_context) is None:
            raise ValueError("PyAV has no decoder for its video stream")
        decoder.thread_count = 1  # The loader's threads take a video each.
        if probe:
            decoder.reorder_depth = probe.depth
        if decoder.name == "hevc":  # Other decoders mark a damaged frame, and this one would hide it.
            decoder.options = {"err_detect": "explode"}
        yield stream


def packets(stream: Any) -> Iterator[Any]:
    """Yield the packets that follow. An empty one would tell the decoder that the stream has ended."""
    return (packet for packet in stream.container.demux(stream) if packet.size)


def turn_of(frame: Any) -> Turn:
    """Return how a player turns and mirrors a frame."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    # It shows the stored pixel (x, y) at (a x + c y, b x + d y).
    a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else struct.unpack_from("=5i", matrix)
    if (a or d) and (b or c):
        raise ValueError(f"it is to be shown turned by {frame.rotation} degrees, which is not a right angle")
    return bool(b or c), b + d < 0, a + c < 0


class Converter:
    """Gives frames as upright 8-bit RGB, by the colour matrix and range that each is tagged with."""

    def __init__(self, size: tuple[int, int], turn: Turn) -> None:
        self._size, self._turn, self._reformatter = size, turn, VideoReformatter()

    def __call__(self, frame: Any) -> np.ndarray:
        swapped, upwards, leftwards = self._turn
        rgb = self._reformatter.reformat(frame, format="rgb24", src_color_range=frame.color_range, threads=1)
        pixels = rgb.to_ndarray().swapaxes(0, 1) if swapped else rgb.to_ndarray()
        if pixels.shape[:2] != self._size:
            before, now = ("x".join(map(str, each)) for each in (self._size, pixels.shape[:2]))
            raise ValueError(f"its frames change from {before} to {now} pixels. Encode it at one size")
        return pixels[:: -1 if upwards else 1, :: -1 if leftwards else 1]
