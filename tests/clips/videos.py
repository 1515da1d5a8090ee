"""Writing small videos, and reading them in the plainest way."""

from fractions import Fraction

import numpy as np
import pytest

av = pytest.importorskip("av")
B_FRAMES = "keyint=12:min-keyint=12:scenecut=0:bframes=3:b-adapt=0"


def pictures(length, height=48, width=64, seed=0):
    """Smooth moving colours, so that no two frames are alike and each is cheap to predict."""
    t, y, x = np.ogrid[:length, :height, :width]
    waves = [
        np.sin((x + 3 * t) / 7 + seed) + 0 * y,
        np.cos((y - 2 * t) / 5) + 0 * x,
        np.sin((x + y + t) / 11),
    ]
    return (127 + 100 * np.stack(waves, -1)).astype(np.uint8)


def write(path, frames=40, codec="libx264", options=None, *, times=None, prepare=None, container=None):
    """Encode frames, or so many `pictures`. `times` are in 1/25 s, and `prepare` is given the stream."""
    frames = pictures(frames) if isinstance(frames, int) else frames
    if options is None:
        options = {"x264-params": B_FRAMES} if codec == "libx264" else {"g": "12"}
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=container or {}) as file:
        stream = file.add_stream(codec, 25, options)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt, stream.thread_count = "yuvj420p" if codec == "mjpeg" else "yuv420p", 1
        if prepare:
            prepare(stream)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels) if isinstance(pixels, np.ndarray) else pixels
            frame.pts, frame.time_base = number if times is None else times[number], Fraction(1, 25)
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return path


def remux(source, path, change):
    """Copy the packets that `change` returns, given all of them."""
    with av.open(str(source)) as old, av.open(str(path), "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in change([packet for packet in old.demux(video=0) if packet.size]):
            packet.stream = stream
            new.mux(packet)
    return path


def sequential(path):
    """All frames, decoded from the first to the last."""
    with av.open(str(path)) as file:
        file.streams.video[0].thread_count = 1
        return np.stack([frame.to_ndarray(format="rgb24", threads=1) for frame in file.decode(video=0)])
