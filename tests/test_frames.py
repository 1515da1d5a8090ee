import re
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.profiler import ProfilerActivity, profile
from torch.testing import assert_close
from torchvision.transforms.v2 import functional as F

import tvdata
from tvdata import transforms as T
from tvdata.frames import to_tensor, yuv420_to_tensor

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
ROTATIONS = [0, 90, 180, 270]
LEVEL = 1 / 255


def noise(*shape, low=0, high=256, seed=0):
    return np.random.default_rng(seed).integers(low, high, shape, np.uint8)


def planes(height=48, width=80, seed=0):
    """Noisy luma and wavy chroma, inside the RGB gamut."""
    rows, columns = np.mgrid[: (height + 1) // 2, : (width + 1) // 2]
    u, v = (np.rint(128 + 20 * np.sin(rows / a + columns / b)).astype(np.uint8) for a, b in [(5, 4), (4, -5)])
    return noise(height, width, low=70, high=180, seed=seed), u, v


def opencv_rgb(y, u, v, full_range=False):
    cv2 = pytest.importorskip("cv2")
    height, width = y.shape
    if full_range:
        v, u = (each.repeat(2, 0).repeat(2, 1)[:height, :width] for each in (v, u))
        return cv2.cvtColor(np.dstack([y, v, u]), cv2.COLOR_YCrCb2RGB)
    even = np.pad(y, [(0, height % 2), (0, width % 2)])
    packed = np.concatenate([even.ravel(), u.ravel(), v.ravel()]).reshape(-1, even.shape[1])
    return cv2.cvtColor(packed, cv2.COLOR_YUV2RGB_I420)[:height, :width]


def batch(array):
    return torch.from_numpy(array / 255).permute(2, 0, 1)[None].float()


def upright(rgb, rotation):
    cv2 = pytest.importorskip("cv2")
    codes = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}
    return cv2.rotate(rgb, codes[rotation]) if rotation else rgb


def near(actual, expected, levels):
    assert_close(actual, expected, atol=levels * LEVEL, rtol=0)


@pytest.mark.parametrize("padding", [0, 13])
@pytest.mark.parametrize("layout", ["I420", "YV12", "NV12", "NV21"])
def test_camera_buffers_convert_as_in_opencv(layout, padding):
    cv2 = pytest.importorskip("cv2")
    frame = noise(72, 80, low=16)
    expected = batch(cv2.cvtColor(frame, getattr(cv2, f"COLOR_YUV2RGB_{layout}")))

    def padded(plane):
        return np.pad(plane, [(0, 0), (0, padding)])[:, : plane.shape[1]]

    if layout.startswith("NV"):
        first, second = padded(frame[48:]).reshape(24, 40, 2).transpose(2, 0, 1)
    else:
        first, second = map(padded, frame[48:].reshape(2, 24, 40))
    u, v = (first, second) if layout in ("I420", "NV12") else (second, first)
    near(yuv420_to_tensor(padded(frame[:48]), u, v, size=(48, 80)), expected, 1)


@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize("rotation", ROTATIONS)
@pytest.mark.parametrize("shape", [(36, 50), (35, 50), (36, 35), (1, 1)])
def test_a_crop_takes_the_pixels_of_center_crop(shape, rotation, full_range):
    half = [(side + 1) // 2 for side in shape]
    frame = noise(*shape, low=16), noise(*half, seed=1), noise(*half, seed=2)
    side = max(min(shape) - 3, 1)
    actual = yuv420_to_tensor(
        *frame, size=side, crop_fraction=side / min(shape), rotation=rotation, full_range=full_range
    )
    near(actual, F.center_crop(batch(upright(opencv_rgb(*frame, full_range), rotation)), [side, side]), 1)


@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize("rotation", ROTATIONS)
@pytest.mark.parametrize(
    ("shape", "resized", "size", "fraction"),
    [
        ((48, 80), (12, 20), (12, 12), 1),
        ((48, 80), (18, 30), (18, 10), 1),
        ((48, 80), (24, 40), (6, 20), 0.5),
        ((45, 75), (15, 25), (13, 13), 13 / 15),
        ((45, 75), (15, 25), (15, 25), 1),
        ((24, 40), (36, 60), (36, 48), 1),
    ],
)
def test_it_matches_opencv_and_torchvision(shape, resized, size, fraction, rotation, full_range):
    frame = planes(*shape)
    if rotation % 180:
        resized, size = resized[::-1], size[::-1]
    rgb = batch(upright(opencv_rgb(*frame, full_range), rotation))
    expected = F.center_crop(F.resize(rgb, resized), size)
    actual = yuv420_to_tensor(
        *frame, size=size, rotation=rotation, crop_fraction=fraction, full_range=full_range
    )
    # When enlarging, chroma is interpolated where OpenCV repeats it.
    near(actual, expected, 2 if min(resized) < min(shape) else 7)


def test_it_matches_validation():
    frame = planes(64, 96)
    pipeline = tvdata.Pipeline([T.Resize(16), T.CenterCrop(14)], normalize="imagenet")
    expected = pipeline([{"image": opencv_rgb(*frame)}])["image"]
    near(yuv420_to_tensor(*frame, size=14, crop_fraction=14 / 16, mean=MEAN, std=STD), expected, 2 / min(STD))


@pytest.mark.parametrize("shape", [(40, 60), (41, 61)])
def test_chroma_sits_amid_its_luma_pixels(shape):
    rows, columns = np.mgrid[: (shape[0] + 1) // 2, : (shape[1] + 1) // 2]
    frame = (
        np.full(shape, 128, np.uint8),
        (88 + 4 * rows).astype(np.uint8),
        (68 + 4 * columns).astype(np.uint8),
    )
    red, _, blue = yuv420_to_tensor(*frame, size=15, crop_fraction=0.5, full_range=True)[0] * 255
    y, x = (side / 2 + (torch.arange(15) - 7) * shape[0] / 30 for side in shape)
    assert_close(blue[:, 0], 128 + 1.772 * (4 * (y / 2 - 0.5) - 40), atol=0.01, rtol=0)
    assert_close(red[0], 128 + 1.402 * (4 * (x / 2 - 0.5) - 60), atol=0.01, rtol=0)


STORAGES = {
    "NV12": lambda y, u, v: (y, *np.dstack([u, v]).transpose(2, 0, 1)),
    "NV21": lambda y, u, v: (y, *np.dstack([v, u]).transpose(2, 0, 1)[::-1]),
    "apart with gaps": lambda *frame: [each.repeat(2, 1)[:, ::2] for each in frame],
    "unlike strides": lambda y, u, v: (y, np.asfortranarray(u), v),
    "columns first": lambda *frame: map(np.asfortranarray, frame),
    "backwards": lambda *frame: [each[::-1, ::-1].copy()[::-1, ::-1] for each in frame],
    "read-only": lambda *frame: [np.frombuffer(p.tobytes(), np.uint8).reshape(p.shape) for p in frame],
    "tensors": lambda *frame: map(torch.from_numpy, frame),
}


@pytest.mark.parametrize("storage", STORAGES)
def test_strides_do_not_matter(storage):
    frame = planes(45, 83)
    actual = yuv420_to_tensor(*STORAGES[storage](*frame), size=(19, 11), rotation=-90)
    assert_close(actual, yuv420_to_tensor(*frame, size=(19, 11), rotation=270))


@pytest.mark.parametrize("order", ["RGB", "BGR", "RGBA", "BGRA", "ARGB", "ABGR"])
@pytest.mark.parametrize("memory_format", ["channels_last", "contiguous", torch.contiguous_format])
def test_bitmaps_become_normalised_rgb(order, memory_format):
    rgba = noise(9, 21, 4)
    bitmap = np.ascontiguousarray(rgba[..., ["RGBA".index(letter) for letter in order]])
    actual = to_tensor(bitmap, order=order, mean=MEAN, std=STD, memory_format=memory_format)
    assert_close(actual, F.normalize(batch(rgba[..., :3]), MEAN, STD))
    assert (actual.permute(0, 2, 3, 1) if memory_format == "channels_last" else actual).is_contiguous()


FORMS = {
    "PIL": lambda a: Image.fromarray(a.squeeze()),
    "squeezed": np.squeeze,
    "CHW tensor": lambda a: torch.from_numpy(a).permute(2, 0, 1).contiguous(),
    "HWC tensor": torch.from_numpy,
    "CHW array": lambda a: a.transpose(2, 0, 1).copy(),
    "backwards": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "uint16": lambda a: a.astype(np.uint16) * 257,
    "float64": lambda a: a / 255,
}


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_bitmap(form, channels):
    array = noise(7, 37, channels)
    assert_close(to_tensor(FORMS[form](array)), batch(array[..., : 1 if channels < 3 else 3]))


CALLS = {
    "bitmap": lambda **options: to_tensor(noise(5, 11, 4), **options),
    "yuv": lambda **options: yuv420_to_tensor(*planes(), **{"size": (5, 11), "rotation": 90} | options),
}
BUFFERS = {
    "contiguous": lambda whole: whole.view(-1)[3:498].view(3, 3, 5, 11),
    "channels_last": lambda whole: whole.view(-1)[3:498].view(3, 5, 11, 3).permute(0, 3, 1, 2),
    "with gaps": lambda whole: whole[..., 1:12],
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("buffer", BUFFERS)
@pytest.mark.parametrize("call", CALLS)
def test_out_is_written_in_its_slot_alone(call, buffer, dtype):
    whole, expected = (torch.full((3, 3, 5, 13), 7, dtype=dtype) for _ in range(2))
    BUFFERS[buffer](expected)[1:2] = CALLS[call](mean=MEAN, std=STD)
    out = BUFFERS[buffer](whole)
    result = CALLS[call](mean=MEAN, std=STD, out=out, offset=1)
    assert_close(whole, expected)
    assert result.is_set_to(out[1:2])


@pytest.mark.cuda
@pytest.mark.parametrize("call", CALLS)
def test_out_on_a_gpu(call):
    out = torch.zeros(2, 3, 5, 11, device="cuda")
    CALLS[call](out=out, offset=1)
    assert_close(out.cpu(), torch.cat([torch.zeros(1, 3, 5, 11), CALLS[call]()]))


def test_floats_take_a_mean_in_their_own_units():
    assert to_tensor(np.full((2, 2), 200.0), mean=100, std=50).flatten().tolist() == pytest.approx([2] * 4)


def test_autograd_notices_a_rewritten_buffer():
    out, weight = torch.zeros(1, 3, 5, 11), torch.ones(1, requires_grad=True)
    loss = (CALLS["bitmap"](out=out) * weight).sum()
    CALLS["yuv"](out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_inference_mode():
    with torch.inference_mode():
        actual = CALLS["yuv"](out=torch.empty(1, 3, 5, 11))
    assert_close(actual, CALLS["yuv"]())


def test_threads_fill_one_buffer():
    frames, out = [planes(seed=seed) for seed in range(32)], torch.empty(32, 3, 24, 24)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: yuv420_to_tensor(*frames[n], size=24, out=out, offset=n), range(32)))
    assert_close(out, torch.cat([yuv420_to_tensor(*frame, size=24) for frame in frames]))


def allocated(call):
    """Return the peak of a warm call's bytes from numpy, plus the most that an operation takes from torch."""
    call()
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        call()
    tracemalloc.start()
    try:
        call()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    return peak + max(event.cpu_memory_usage for event in profiler.events())


def test_nothing_of_a_frames_size_is_allocated():
    frame, bitmap = STORAGES["NV21"](*planes(1080, 1920)), noise(1080, 1920, 4)
    small, large = torch.empty(2, 3, 224, 224), torch.empty(1, 3, 1080, 1920)
    chroma = frame[1].size
    assert allocated(lambda: yuv420_to_tensor(*frame, size=224, rotation=90, out=small)) < chroma
    assert allocated(lambda: to_tensor(bitmap, order="BGRA", out=large)) < chroma
    assert allocated(lambda: (torch.empty(chroma, dtype=torch.uint8), frame[1].copy())) >= 2 * chroma


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"std": (1, 0, 1)}, ValueError, "std must be above 0"),
        ({"mean": 127.5, "std": 127.5}, ValueError, "scaled to 0..1 first. Divide"),
        ({"mean": (0, 0)}, ValueError, "mean has 2 values.*3 channel"),
        ({"mean": float("nan")}, ValueError, "mean must be a finite number"),
        ({"memory_format": "nhwc"}, ValueError, "memory_format='nhwc'.*channels_last"),
        ({"offset": 1}, ValueError, "offset=1 .* there is no out"),
        ({"out": torch.empty(2, 3, 5, 11), "offset": 2}, ValueError, "offset=2 is outside out"),
        ({"out": torch.empty(2, 3, 5, 11), "offset": -1}, ValueError, "offset=-1 is outside out"),
        ({"out": torch.empty(2, 3, 11, 5)}, ValueError, r"needs \(N, 3, 5, 11\)"),
        ({"out": torch.empty(3, 5, 11)}, ValueError, r"needs \(N, 3, 5, 11\)"),
        ({"out": torch.empty(1, 3, 5, 11, dtype=torch.uint8)}, TypeError, "floating-point tensor, not torch"),
        ({"out": np.empty((1, 3, 5, 11))}, TypeError, "floating-point tensor, not ndarray"),
        ({"out": torch.empty(1, 3, 5, 11, requires_grad=True)}, ValueError, "out requires grad"),
    ],
)
def test_bad_output_options(call, options, error, message):
    with pytest.raises(error, match=message):
        CALLS[call](**options)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"rotation": 45}, ValueError, "multiple of 90"),
        ({"size": (0, 4)}, ValueError, "size must be an integer of at least 1"),
        ({"crop_fraction": 0}, ValueError, "crop_fraction must be above 0"),
        ({"crop_fraction": 1.1}, ValueError, "crop_fraction .* at most 1"),
        ({"full_range": "no"}, TypeError, "full_range must be True or False"),
        ({"u": noise(24, 80)}, ValueError, r"u and v must be \(24, 40\), not \(24, 80\)"),
        ({"v": noise(23, 40)}, ValueError, r"u and v must be \(24, 40\)"),
        ({"y": noise(3840)}, ValueError, "y must be a 2-D plane"),
        ({"y": np.zeros((48, 80))}, TypeError, "y must be uint8"),
        ({"v": b"bytes"}, TypeError, "v must be an array or a tensor.*frombuffer"),
        ({"y": torch.empty(48, 80, device="meta")}, ValueError, "y is on meta"),
    ],
)
def test_bad_frames(options, error, message):
    with pytest.raises(error, match=message):
        yuv420_to_tensor(**dict(zip("yuv", planes(), strict=True), size=8) | options)


@pytest.mark.parametrize(
    ("image", "order", "error", "message"),
    [
        (noise(6, 7, 3), "BGRA", ValueError, "does not fit an image of 3 channel.*RGB, BGR"),
        (noise(6, 7, 3), "GBR", ValueError, "order='GBR' is not valid"),
        (noise(6, 7, 5), None, ValueError, "1 to 4 channels"),
        (noise(2, 6, 7, 3), None, ValueError, "call once per frame"),
        (noise(0, 7, 3), None, ValueError, "image is empty"),
        (np.zeros((6, 7, 3), np.int64), None, TypeError, "uint8, uint16 or float, not int64"),
        ("photo.jpg", None, TypeError, "open a file with Pillow"),
    ],
)
def test_bad_bitmaps(image, order, error, message):
    with pytest.raises(error, match=message):
        to_tensor(image, order=order)


def test_the_manual_runs():
    text, names = (Path(__file__).parents[1] / "docs/frames.md").read_text(), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    assert names["image"].is_set_to(names["batch"][2:3])


@pytest.mark.parametrize(("layout", "rotation"), [("I420", 0), ("NV21", 90)])
def test_the_benchmark_compares_like_work(layout, rotation):
    pytest.importorskip("cv2")
    from benchmarks import frames as benchmark

    given = benchmark.camera_frame(noise(9, 16, 3), layout), layout, rotation
    ours = benchmark.with_tvdata(*given)()
    for turn_last in (False, True):
        assert (benchmark.with_opencv(*given, "INTER_AREA", turn_last)() - ours).abs().mean() < 0.02
