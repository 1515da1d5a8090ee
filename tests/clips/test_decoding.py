"""Chosen frames of a file are those of a plain decode from its start."""

import re
import struct
import wave

import numpy as np
import pytest
import torch

from tests.clips.videos import B_FRAMES, av, pictures, remux, sequential, write
from tests.helpers import COMPILED, Steps, run
from tvdata import SampleError
from tvdata import transforms as T
from tvdata.io.video import decoding
from tvdata.io.video.file import VideoFile

OPEN_GOP = {"x264-params": B_FRAMES + ":open-gop=1"}
HEVC = {"x265-params": "keyint=12:bframes=3:b-adapt=0:open-gop=1:log-level=none:pools=none"}


def read(source, frames, **options):
    """Those frames of a file as THWC bytes, through a pipeline."""
    steps = [Steps(lambda plan: plan.select_frames(frames))]
    clip = run(steps, [{"clip": source}], fields={"clip": "clip"}, **options)["clip"][0]
    return (clip.movedim(0, 3) * 255).round().byte().numpy()


def shifted(packets):
    """Five frames before time 0, which the muxer hides by an edit list."""
    for packet in packets:
        packet.pts, packet.dts = packet.pts - 5 * packet.duration, packet.dts - 5 * packet.duration
    return packets


def untimed(packets):
    for packet in packets:
        packet.pts = packet.dts = packet.dts - packets[0].dts if packet is not packets[0] else packet.dts
    packets[0].pts = packets[0].dts = 0
    return packets


def from_second_key(packets):
    return packets[[n for n, packet in enumerate(packets) if packet.is_keyframe][1] :]


def all_keys(packets):
    for packet in packets:
        packet.is_keyframe = True
    return packets


def patched(path, tag, offset, value, form=">I"):
    data = bytearray(path.read_bytes())
    struct.pack_into(form, data, data.rindex(tag) + offset, value)
    path.write_bytes(data)
    return path


def two_edits(path):
    """An edit list that shows frames 3 to 9, and then 20 to 29."""
    data = bytearray(write(path).read_bytes())
    at = data.rindex(b"elst")
    (delay,) = struct.unpack_from(">i", data, at + 16)
    edits = [(280, delay + 3 * 512, 1 << 16), (400, delay + 20 * 512, 1 << 16)]
    data[at + 8 : at + 24] = struct.pack(">I", 2) + b"".join(struct.pack(">3I", *each) for each in edits)
    for box in (data.rindex(tag) - 4 for tag in (b"elst", b"edts", b"trak", b"moov")):
        struct.pack_into(">I", data, box, struct.unpack_from(">I", data, box)[0] + 12)
    path.write_bytes(data)
    return path


def ten_bits(stream):
    stream.pix_fmt = "yuv420p10le"


UNEVEN = np.cumsum(np.random.default_rng(0).integers(1, 30, 40)).tolist()
# How each is made, how many frames it shows if that is known, and whether its key frames can be trusted.
FILES = {
    "b-frames.mp4": (write, 40, True),
    "b-frames.mkv": (write, 40, True),
    "b-frames.avi": (write, 40, True),
    "b-frames.ts": (write, 40, True),
    "raw.h264": (write, 40, True),
    "one frame.mp4": (lambda p: write(p, 1), 1, True),
    "odd size.mp4": (lambda p: write(p, pictures(14, 34, 50)), 14, True),
    "open.mp4": (lambda p: write(p, options=OPEN_GOP), 40, True),
    "open.mkv": (lambda p: write(p, options=OPEN_GOP), 40, True),
    "refresh.mp4": (lambda p: write(p, options={"x264-params": "keyint=8:intra-refresh=1"}), 40, False),
    "interlaced.mp4": (lambda p: write(p, options={"x264-params": B_FRAMES + ":tff=1"}), 40, True),
    "fragments.mp4": (lambda p: write(p, container={"movflags": "frag_keyframe+empty_moov"}), 40, True),
    "variable.mp4": (lambda p: write(p, times=UNEVEN), None, True),
    "variable.mkv": (lambda p: write(p, times=UNEVEN), 40, True),
    "ten bits.mp4": (lambda p: write(p, prepare=ten_bits), 40, True),
    "hevc.mp4": (lambda p: write(p, 40, "libx265", HEVC), 40, True),
    "vp9.webm": (lambda p: write(p, 40, "libvpx-vp9", {"g": "12", "cpu-used": "8"}), 40, True),
    "vp8.webm": (lambda p: write(p, 40, "libvpx"), 40, True),
    "mpeg4.avi": (lambda p: write(p, 40, "mpeg4", {"g": "12", "bf": "2"}), 40, True),
    "mpeg4.mp4": (lambda p: write(p, 40, "mpeg4", {"g": "12", "bf": "2"}), 40, True),
    "mpeg2.mpg": (lambda p: write(p, 40, "mpeg2video", {"g": "12", "bf": "2"}), 40, True),
    "mjpeg.mov": (lambda p: write(p, 40, "mjpeg"), 40, True),
    "edit.mp4": (lambda p: remux(write(p.with_stem("a")), p, shifted), 35, True),
    "two edits.mp4": (two_edits, 17, True),
    "untimed.mp4": (lambda p: remux(write(p.with_stem("a")), p, untimed), 40, True),
    "cut open.mkv": (
        lambda p: remux(write(p.with_stem("a"), options=OPEN_GOP), p, from_second_key),
        28,
        True,
    ),
    "cut inside.mkv": (lambda p: remux(write(p.with_stem("a")), p, lambda each: each[5:]), 28, True),
    "false keys.mp4": (lambda p: remux(write(p.with_stem("a")), p, all_keys), 40, False),
    "false keys.mkv": (lambda p: remux(write(p.with_stem("a"), 40, "mpeg4"), p, all_keys), 40, False),
    "count too high.avi": (lambda p: patched(write(p, 40, "mpeg4"), b"strh", 40, 900, "<I"), 40, True),
    "count too low.avi": (lambda p: patched(write(p, 40, "mpeg4"), b"strh", 40, 7, "<I"), 40, True),
}


@pytest.mark.parametrize("name", FILES)
def test_any_frames_equal_a_sequential_decode(name, tmp_path, monkeypatch):
    make, length, has_keys = FILES[name]
    expected, file = sequential(path := make(tmp_path / name)), VideoFile(path)
    assert file.shape == expected.shape and length in (None, len(expected))
    if has_keys:
        monkeypatch.delattr(decoding, "_from_start")
    rng, length = np.random.default_rng(0), len(expected)
    choices = [np.unique(rng.integers(0, length, size)) for size in (2, 2, 3, 3, 5, 9)]
    for frames in [*np.arange(length)[:, None], np.arange(length), *choices]:
        np.testing.assert_array_equal(list(file.frames(frames)), expected[frames], str(frames))


def test_only_what_a_frame_depends_on_is_decoded(tmp_path, monkeypatch):
    file, decoded, real = VideoFile(write(tmp_path / "a.mp4", 120)), [], decoding._run

    class Spy:
        def __init__(self, decoder):
            vars(self).update(name=decoder.name, real=decoder)

        def __setattr__(self, name, value):
            setattr(self.real, name, value)

        def decode(self, packet):
            decoded.extend(frames := self.real.decode(packet))
            return frames

    monkeypatch.setattr(decoding, "_run", lambda decoder, *rest: real(Spy(decoder), *rest))
    assert len(list(file.frames(np.array([32, 100])))) == 2
    # Each group is I b B b P b B b P ..., in which no frame depends on a b.
    order = file._indexed().packets.tolist()
    assert [order.index(frame.pts) for frame in decoded] == [24, 26, 28, 32, 96, 100]


@pytest.mark.parametrize("backend", [COMPILED, "torch"])
def test_files_bytes_and_arrays_give_the_same_batch(tmp_path, backend):
    paths = [write(tmp_path / f"{n}.mp4", pictures(9 + 14 * n, 32 + 8 * n, seed=n)) for n in range(3)]
    steps = [T.RandomClip(4, 3), T.RandomResizedCrop(16), T.RandomHorizontalFlip()]

    def batch(clips):
        samples = [{"clip": each} for each in clips]
        return run(steps, samples, backend, fields={"clip": "clip"}, indices=range(3))["clip"]

    expected = batch(map(sequential, paths))
    assert torch.equal(batch([str(paths[0]), paths[1], paths[2].read_bytes()]), expected)
    assert torch.equal(batch([paths[0], sequential(paths[1]), paths[2]]), expected)


def test_frames_in_any_order(tmp_path):
    path, frames = write(tmp_path / "a:b.mp4"), [30, 2, 2, 39, 13]
    np.testing.assert_array_equal(read(path, frames), sequential(path)[frames])


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_rotated_video_comes_upright(tmp_path, turns, mirrored):
    path = write(tmp_path / "a.mp4", 3, prepare=lambda s: s.set_display_rotation(90 * turns, hflip=mirrored))
    expected = np.rot90(sequential(path), turns, (1, 2))  # Both count anticlockwise, and mirror afterwards.
    np.testing.assert_array_equal(read(path, [0, 1, 2]), expected[:, :, ::-1] if mirrored else expected)


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize(
    "codec, tag, red, blue",
    [
        ("libx264", 1, 0.2126, 0.0722),
        ("libx264", 6, 0.299, 0.114),
        ("libx264", 9, 0.2627, 0.0593),
        ("libx264", 2, 0.299, 0.114),  # Untagged.
        ("libvpx-vp9", 1, 0.2126, 0.0722),
    ],
)
def test_colours_follow_the_tagged_matrix_and_range(tmp_path, codec, tag, red, blue, full):
    colour = np.array([200, 60, 30]) / 255
    luma = colour @ (red, 1 - red - blue, blue)
    chroma = (colour[[2, 0]] - luma) / (2 - 2 * np.array([blue, red]))
    y, u, v = np.rint(
        [255 * luma, *(128 + 255 * chroma)] if full else [16 + 219 * luma, *(128 + 224 * chroma)]
    )

    def frame():
        planes = np.repeat([y, u, v], [1024, 256, 256]).astype(np.uint8).reshape(48, 32)
        return av.VideoFrame.from_ndarray(planes, "yuv420p")

    with av.open(str(path := tmp_path / "a.mp4"), "w") as file:
        stream = file.add_stream(codec, 25, {"qp": "0", "lossless": "1"}, width=32, height=32)
        stream.codec_context.colorspace, stream.codec_context.color_range = tag, 1 + full
        file.mux(stream.encode(frame()) + stream.encode(None))
    assert np.abs(read(path, [0]) - 255 * colour).max() <= 2


def sound(path):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(1600))


def cut(path, share=0.8, **options):
    data = write(path, **options).read_bytes()
    path.write_bytes(data[: int(share * len(data))])


def places(path):
    with av.open(str(path)) as file:
        return [(packet.pos, packet.size) for packet in file.demux(video=0) if packet.size]


def cut_between_packets(path):
    write(path, container=FAST_START).write_bytes(path.read_bytes()[: places(path)[30][0]])


def resized(path):
    parts = [write(path.with_name(f"{side}.h264"), pictures(12, side, side)) for side in (32, 48)]
    path.write_bytes(b"".join(part.read_bytes() for part in parts))


FAST_START = {"movflags": "faststart"}
BROKEN = {
    "missing.mp4": (lambda path: None, "No such file"),
    "empty.mp4": (lambda path: path.touch(), "Invalid data"),
    "text.mp4": (lambda path: path.write_text("<html>Not found</html>"), "Invalid data"),
    "sound.mp4": (sound, "it has no video stream"),
    "no header.mp4": (lambda path: cut(path, 0.5), "Invalid data"),
    "cut.mp4": (lambda path: cut(path, container=FAST_START), "it is cut short"),
    "cut evenly.mp4": (cut_between_packets, "it is cut short, after 30 of 40 packets"),
    "tilted.mp4": (lambda p: write(p, prepare=lambda s: s.set_display_rotation(30)), "not a right angle"),
    "resized.h264": (resized, "its frames change from 32x32 to 48x48 pixels"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_named_with_the_cause(name, tmp_path):
    make, cause = BROKEN[name]
    make(path := tmp_path / name)
    with pytest.raises(SampleError, match=f"Cannot read the video '{re.escape(str(path))}': .*{cause}"):
        read(path, [0, 20])


CONTAINERS = {
    "a.mkv": ("libx264", None),
    "a.webm": ("libvpx", None),
    "live.webm": ("libvpx", {"live": "1"}),
    "a.ts": ("libx264", None),
    "a.m2ts": ("libx264", None),
    "fragments.mp4": ("libx264", {"movflags": "frag_keyframe+empty_moov"}),
    "a.avi": ("mpeg4", None),
    "a.wmv": ("wmv2", None),
    "a.ogv": ("libvpx", None),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_file_that_is_cut_short_is_not_taken_for_a_shorter_video(name, tmp_path):
    codec, container = CONTAINERS[name]
    frames = np.random.default_rng(0).integers(0, 256, (30, 48, 64, 3), np.uint8)
    data = (path := write(tmp_path / name, frames, codec, container=container)).read_bytes()
    np.testing.assert_array_equal(VideoFile(data).load(), sequential(path))
    ends = [len(data) * tenths // 10 | 1 for tenths in (6, 7, 8)]
    if name == "fragments.mp4":
        ends.append(data.rindex(b"moof") + 20)
    for end in ends:
        with pytest.raises(SampleError, match="it is cut short"):
            VideoFile(data[:end]).load()


@pytest.mark.parametrize("name", ["a.mkv", "a.webm", "live.webm"])
@pytest.mark.parametrize("last", [17, 39])
def test_frames_that_matroska_would_skip_are_missed(name, last, tmp_path):
    codec, container = CONTAINERS[name]
    data = bytearray((path := write(tmp_path / name, 40, codec, container=container)).read_bytes())
    start, end = sum(places(path)[14]) + 4, sum(places(path)[last])  # As an unfinished download leaves it.
    data[start:end] = bytes(end - start)
    with pytest.raises(SampleError, match=f"it is damaged at byte {start:,}"):
        VideoFile(bytes(data)).load()


@pytest.mark.parametrize("name", ["a.mkv", "fragments.mp4", "a.avi", "a.wmv", "a.ogv"])
def test_data_behind_a_whole_video_does_no_harm(name, tmp_path):
    codec, container = CONTAINERS[name]
    path = write(tmp_path / name, 14, codec, container=container)
    np.testing.assert_array_equal(VideoFile(path.read_bytes() + b"TAG, by a phone").load(), sequential(path))


@pytest.mark.parametrize("codec, options", [("libx264", None), ("libx265", HEVC), ("mpeg4", None)])
def test_damage_fails_the_frames_that_depend_on_it_and_no_others(tmp_path, codec, options):
    frames = pictures(40) // 2 + np.random.default_rng(0).integers(0, 100, (40, 48, 64, 3), np.uint8)
    expected = sequential(path := write(tmp_path / "a.mp4", frames, codec, options))
    (start, size), data = places(path)[VideoFile(path)._indexed().packets[16]], bytearray(path.read_bytes())
    kept = 6 if codec == "libx265" else size // 4  # HEVC's decoder notices only a damaged header.
    data[start + kept : start + size] = b"\xff" * (size - kept)
    path.write_bytes(data)
    for frame in (16, 20):
        with pytest.raises(SampleError, match="Cannot read the video"):
            read(path, [frame])
    np.testing.assert_array_equal(read(path, [3, 38]), expected[[3, 38]])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_frames_come_from_the_main_stream_among_several(tmp_path, name, monkeypatch):
    with av.open(str(path := tmp_path / name), "w") as file:
        sound = file.add_stream("aac", 8000, layout="mono")
        streams = [file.add_stream("libx264", 25, width=64, height=48) for _ in range(2)]
        for seed, stream in enumerate(streams):
            for pixels in pictures(2 + 18 * seed, seed=seed):
                file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
            file.mux(stream.encode(None))
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 4096), np.float32), "fltp", "mono")
        silence.sample_rate = 8000
        file.mux(sound.encode(silence) + sound.encode(None))
    with av.open(str(path)) as file:
        expected = np.stack(
            [each.to_ndarray(format="rgb24") for each in file.decode(file.streams.best("video"))]
        )
    monkeypatch.delattr(decoding, "_from_start")
    np.testing.assert_array_equal(VideoFile(path).load(), expected)


def test_a_replaced_file_is_indexed_again(tmp_path):
    assert VideoFile(write(tmp_path / "a.mp4", 9)).shape[0] == 9
    assert VideoFile(write(tmp_path / "a.mp4", 14)).shape[0] == 14
