"""Fields at a fraction of the image's size show the same place as the image."""

import io

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.functional import avg_pool2d, interpolate

import tvdata
from tests.helpers import Steps, assert_within, noise, run
from tvdata import transforms as T

LOW = {"low": {"kind": "image", "stride": 4}}
TURNS = [T.RandomHorizontalFlip(), T.RandomVerticalFlip(), T.RandomRotate90(p=0.7)]


def enlarged(pixels, times=4):
    return pixels.repeat(times, 0).repeat(times, 1)


def pairs(count=12, height=13, width=17):
    """Samples whose image repeats each pixel of `low`, and has up to three further rows and columns."""
    lows = [noise(height + n % 3, width, seed=n) for n in range(count)]
    extra = [((0, n % 4), (0, n // 4 % 4), (0, 0)) for n in range(count)]
    return [
        {"image": np.pad(enlarged(low), pad), "low": low, "label": n % 2}
        for n, (low, pad) in enumerate(zip(lows, extra, strict=True))
    ]


def assert_match(batch, key="low", times=4):
    repeated = batch[key].repeat_interleave(times, -2).repeat_interleave(times, -1)
    assert torch.equal(repeated, batch["image"])


@pytest.mark.parametrize(
    "transforms",
    [
        [T.RandomCrop(24), *TURNS],
        [*TURNS, T.RandomCrop((16, 28))],
        [T.RandomCrop(37), *TURNS, T.CenterCrop(20)],
        [T.RandomCrop(80, pad_if_needed=True, fill=0.5), T.RandomHorizontalFlip()],
        [T.RandomCrop(48, padding=7, padding_mode="symmetric")],
        [T.RandomZoomOut(), T.PadToLargest()],
        [T.RandomCrop(32), T.RandomErasing(1), T.CoarseDropout(p=1), T.RandomInvert()],
        [T.RandomCrop(32), T.CutMix(num_classes=2), T.RandomHorizontalFlip(), T.MixUp(num_classes=2)],
    ],
    ids=lambda transforms: "-".join(type(each).__name__ for each in transforms),
)
def test_a_coarse_field_keeps_exactly_the_matching_pixels(transforms):
    assert_match(run(transforms, pairs(), fields=LOW))


def test_on_every_backend_and_in_every_view(backend):
    batch = run(
        [T.Views({"a": [T.RandomCrop(8), *TURNS], "b": [T.RandomCrop(12)]})], pairs(3), backend, fields=LOW
    )
    for (view,) in batch["views"].values():
        assert_match(view)


def test_the_crop_is_where_the_batch_says_and_reaches_every_place():
    (sample,) = pairs(1, 5, 6)
    batch = run([T.RandomCrop(12)], [sample] * 200, fields=LOW, indices=range(200))
    places = batch["tvdata"]["to_original"][:, [1, 0], 2].long().tolist()
    assert set(map(tuple, places)) == {(4 * y, 4 * x) for y in range(3) for x in range(4)}
    for (top, left), low in zip(places, batch["low"], strict=True):
        expected = sample["low"][top // 4 : top // 4 + 3, left // 4 : left // 4 + 3]
        np.testing.assert_array_equal((low * 255).round().permute(1, 2, 0), expected)


def test_bands_of_several_strides_with_masks_boxes_and_flow():
    ids = noise(7, 9)[..., 0]
    image = enlarged(np.stack([ids] * 3, 2), 6)
    sample = {
        "image": image[:-1],  # The coarser fields' sizes are rounded up.
        "middle": enlarged(ids, 3),
        "mask": ids,
        "flow": np.ones((7, 9, 2), np.float32) * (2, 0),
        "boxes": [[18, 12, 24, 18]],
    }
    fields = {
        "middle": {"kind": "dense", "stride": 2},
        "mask": {"stride": 6},
        "flow": {"kind": "dense", "vectors": "xy", "stride": 6},
    }
    batch = run(
        [T.RandomCrop((30, 48)), T.RandomHorizontalFlip(1)], [sample] * 8, fields=fields, indices=range(8)
    )
    grey = (batch["image"][:, 0] * 255).round()
    assert torch.equal(batch["middle"][:, 0], grey[:, ::2, ::2])
    assert torch.equal(batch["mask"], grey[:, ::6, ::6].long())
    assert batch["flow"].mean((0, 2, 3)).tolist() == [-2, 0]
    for mask, (box,) in zip(batch["mask"], batch["boxes"].long(), strict=True):
        assert mask[box[1] // 6, box[0] // 6] == ids[2, 3]


@pytest.mark.parametrize(
    "transforms",
    [
        [T.RandomResizedCrop(64)],
        [T.Resize(90), T.CenterCrop(64)],
        [T.Letterbox(96)],
        [T.RandomAffine(30, (0.1, 0.1), (0.8, 1.2)), T.CenterCrop(48)],
        [T.RandomPerspective(0.3, p=1), T.CenterCrop(48)],
        [T.RandomRotation(40, expand=True), T.CenterCrop(48)],
        [T.GridDistortion(p=1), T.CenterCrop(64)],
        [T.ElasticTransform(200, 12), T.CenterCrop(64)],
        [T.Resize((64, 64)), T.Mosaic(64, num_classes=2), T.Resize((64, 64))],
    ],
    ids=lambda transforms: "-".join(type(each).__name__ for each in transforms),
)
def test_resampling_keeps_a_coarse_field_in_place(transforms):
    def ramp(stride):  # Each pixel holds its centre's position.
        return (np.moveaxis(np.indices((104 // stride, 128 // stride)), 0, 2) + 0.5) * stride

    fields = {"fine": "dense", "coarse": {"kind": "dense", "stride": 4}}
    sample = {"image": noise(104, 128), "fine": ramp(1), "coarse": ramp(4), "label": 0}
    batch = run(transforms, [sample] * 6, fields=fields, indices=range(6))
    error = (avg_pool2d(batch["fine"], 4) - batch["coarse"]).abs()
    assert error.flatten(1).quantile(0.8, 1).max() < 0.35  # In fine pixels. The rest lie along borders.


@pytest.mark.parametrize("interpolation", [None, "bicubic"])
def test_a_field_at_full_size_is_shrunk_after_the_steps(interpolation):
    files = [io.BytesIO() for _ in range(4)]
    for seed, file in enumerate(files):
        Image.fromarray(noise(70, 90, seed=seed)).save(file, "JPEG")
    samples = [{"image": each.getvalue(), "low": each.getvalue()} for each in files]
    fields = {"low": LOW["low"] | {"interpolation": interpolation}}
    batch = run([T.RandomCrop(48), *TURNS], samples, fields=fields)
    expected = interpolate(batch["image"], 12, mode=interpolation or "bilinear", antialias=True)
    assert_within(batch["low"], expected.clamp(0, 1), 0.01)
    assert torch.equal(
        batch["image"], run([T.RandomCrop(48), *TURNS], samples, fields={"low": "keep"})["image"]
    )


def test_a_mask_at_full_size_takes_the_nearest_pixel():
    samples = [{"image": noise(40, 50), "mask": noise(40, 50, 1, seed)} for seed in range(4)]
    steps = [T.RandomCrop(24), *TURNS]
    full = run(steps, samples)["mask"]
    assert torch.equal(run(steps, samples, fields={"mask": {"stride": 3}})["mask"], full[:, 1::3, 1::3])


def test_large_arrays_are_trimmed_to_the_same_crops():
    low = noise(700, 700)
    data = tvdata.DataModule(
        train=[{"image": enlarged(low, 2), "low": low}] * 8,
        fields={"low": {"kind": "image", "stride": 2}},
        train_transforms=[T.RandomCrop(16)],
        num_workers=0,
    )
    assert_match(next(data.batches("train")), times=2)


def test_inputs_alone_stay_as_they_are_and_map_back_to_the_full_size():
    low = noise(6, 5)
    batch = run(
        [T.RandomHorizontalFlip(1)], [{"image": low}], fields={"image": {"stride": 4}, "mask": "mask"}
    )
    np.testing.assert_array_equal((batch["image"][0] * 255).round().permute(1, 2, 0), low[:, ::-1])
    (back,) = tvdata.to_original(batch, [{"mask": (batch["image"][0, 0] * 255).round().long()}])
    np.testing.assert_array_equal(back["mask"], enlarged(low[..., 0]))
    assert tvdata.to_pixel_mask(batch).shape == (1, 24, 20)


@pytest.mark.parametrize("given_at", [1, 4])
@pytest.mark.parametrize(
    "transforms",
    [[T.RandomCrop((24, 32)), *TURNS[:2]], [T.Resize((72, 132)), *TURNS[:2]]],
    ids=["crop", "resize"],
)
def test_to_original_counts_vectors_in_the_pixels_of_the_image(transforms, given_at):
    flow = np.ones((36 // given_at, 44 // given_at, 2), np.float32) * (8, -4) / given_at
    fields = {"flow": {"kind": "dense", "vectors": "xy", "stride": 4, "fill": 99}}
    batch = run(transforms, [{"image": noise(36, 44), "flow": flow}] * 4, fields=fields, indices=range(4))
    for back in tvdata.to_original(batch, [{"flow": each} for each in batch["flow"]]):
        assert back["flow"].shape == (2, 36, 44)
        seen = back["flow"][:, back["flow"][0] != 99]
        assert seen.shape[1] >= 24 * 32
        torch.testing.assert_close(seen, torch.tensor([[8.0], [-4.0]]).expand_as(seen), atol=1e-4, rtol=0)


def test_to_original_puts_coarse_fields_where_they_lie_in_the_image():
    samples = [each | {"mask": each["low"][..., 0] % 7} for each in pairs()]
    fields = {"low": LOW["low"] | {"interpolation": "nearest"}, "mask": {"stride": 4}}
    batch = run([T.RandomCrop(24), *TURNS], samples, fields=fields)
    predictions = [{"low": low, "mask": mask} for low, mask in zip(batch["low"], batch["mask"], strict=True)]
    for back, sample in zip(tvdata.to_original(batch, predictions), samples, strict=True):
        seen = (back["mask"] != 255).numpy()
        assert seen.shape == sample["image"].shape[:2] and seen.sum() == 24 * 24
        np.testing.assert_array_equal(back["mask"][seen], sample["image"][seen][:, 0] % 7)
        np.testing.assert_array_equal(
            (back["low"] * 255).round().permute(1, 2, 0)[seen], sample["image"][seen]
        )


@pytest.mark.parametrize(
    ("transforms", "samples", "fields", "message"),
    [
        (
            [T.RandomCrop(30)],
            pairs(2),
            LOW,
            "make sample 0 30x30 pixels. Choose sides that are multiples of 4",
        ),
        ([Steps(lambda plan: plan.resize(2, 8))], pairs(1), LOW, "make sample 0 2x8 pixels"),
        ([], [{"image": noise(30, 32), "low": noise(30, 32)}], LOW, r"PadToLargest\(multiple=4\)"),
        ([], [{"image": noise(32, 32), "low": noise(16, 16)}], LOW, "With stride 4 it must be 8x8"),
        ([], pairs(1), {"low": "image"}, "{'kind': 'image', 'stride': 4}"),
        (
            [],
            [*pairs(1), {"image": noise(8, 8), "low": noise(8, 8), "label": 0}],
            LOW,
            "one of the two in all samples",
        ),
        ([], [{"image": noise(8, 8)}], {"image": {"stride": 2}}, "no field has the full size"),
        (
            [T.CopyPaste(1)],
            [{**pairs(1)[0], "label": None, "masks": np.ones((1, 52, 68), bool)}] * 2,
            LOW,
            "cannot be pasted into 'low'",
        ),
    ],
)
def test_what_does_not_fit_is_refused(transforms, samples, fields, message):
    with pytest.raises(ValueError, match=message):
        run(transforms, samples, fields=fields)


def test_a_cache_keeps_pairs_but_must_not_shrink_them(tmp_path):
    options = {"train": pairs(), "fields": LOW, "train_transforms": [T.RandomCrop(16)], "num_workers": 0}
    assert_match(next(tvdata.DataModule(**options, cache=tmp_path).batches("train")))
    with pytest.raises(ValueError, match="Leave max_side out"):
        next(tvdata.DataModule(**options, cache=tvdata.Cache(tmp_path, max_side=16)).batches("train"))
