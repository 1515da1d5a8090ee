"""Images whose values are measurements: their range, their fill and their previews."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.functional import interpolate

import tvdata
from tests.helpers import assert_within, noise, render, run
from tvdata import transforms as T
from tvdata.sources import Arrays, DataWarning, ImageFolder

WINDOW = {"min_value": -1000, "max_value": 400}
SCAN = np.random.default_rng(0).integers(-1400, 900, (12, 14), np.int16)


def scaled(values):
    return torch.from_numpy((values.astype(np.float64).clip(-1000, 400) + 1000) / 1400).float()


@pytest.mark.parametrize("dtype", ["i2", ">i2", "i8", "u2", "f2", "f8"])
def test_the_window_becomes_0_to_1(dtype):
    values = np.abs(SCAN).astype(dtype) if dtype == "u2" else SCAN.astype(dtype)
    torch.testing.assert_close(render([], values, fields={"image": WINDOW})[0], scaled(values))


def test_values_are_clipped_before_they_are_resampled_and_coloured(backend):
    values = np.where(SCAN < -1200, -np.inf, SCAN).astype(np.float32)
    steps = [T.Resize((20, 20), "bicubic"), T.RandomInvert(1)]
    found = render(steps, values, backend, fields={"image": WINDOW}, normalize={"mean": 0.5, "std": 0.5})
    expected = 1 - interpolate(scaled(values)[None, None], 20, mode="bicubic", antialias=True).clamp(0, 1)
    assert_within(found, expected[0] * 2 - 1, 0.05)


def test_a_window_may_end_at_zero_and_come_from_a_stack_or_a_cache(tmp_path):
    decibels = np.linspace(-40, 5, 128, dtype=np.float32).reshape(2, 8, 8)
    for number, each in enumerate(decibels):
        np.save(tmp_path / f"{number}.npy", each)
    for source, cache in [
        (Arrays({"image": decibels}), None),
        (ImageFolder(tmp_path, mode=None), tmp_path / ".c"),
    ]:
        data = tvdata.DataModule(
            val=source, fields={"image": {"min_value": -25, "max_value": 0}}, cache=cache
        )
        np.testing.assert_allclose(
            next(data.batches("val"))["image"][:, 0], (decibels / 25 + 1).clip(0, 1), atol=1e-6
        )


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (SCAN, WINDOW | {"fill": -300}, [0.5]),
        (SCAN, WINDOW | {"fill": -3024}, [0]),
        (SCAN.astype(np.float32), {"max_value": 1, "fill": -9999}, [-9999]),
        (noise(12, 14), {"fill": [255, 51, 0]}, [1, 0.2, 0]),
    ],
)
def test_a_fill_is_in_the_stored_units_and_replaces_that_of_each_step(values, options, expected):
    sample, fields = {"image": values, "other": noise(12, 14)}, {"image": options, "other": "image"}
    for step in (T.Pad(4, fill=0.25), T.RandomAffine(0, scale=(0.5, 0.5), fill=0.25)):
        batch = run([step], [sample], fields=fields)
        assert batch["image"][0, :, 0, 0].tolist() == pytest.approx(expected)
        assert batch["other"][0, :, 0, 0].tolist() == pytest.approx([0.25] * 3)


def test_a_range_that_cannot_be_meant_is_reported(tmp_path):
    Image.fromarray(noise(8, 8)).save(tmp_path / "a.png")
    data = tvdata.DataModule(val=ImageFolder(tmp_path), fields={"image": {"min_value": -25, "max_value": 0}})
    with pytest.raises(ValueError, match=r"min_value is -25, .* mode=None"):
        next(data.batches("val"))
    with pytest.warns(DataWarning, match="wholly outside its min_value and max_value"):
        render([], np.abs(SCAN) + 500.0, fields={"image": WINDOW})


@pytest.mark.parametrize(("dtype", "stretched"), [(np.uint16, True), (np.uint8, False)])
def test_a_preview_stretches_deep_images_and_all_their_draws_alike(dtype, stretched):
    ramp = np.tile(np.linspace(0.02, 0.06, 64) * np.iinfo(dtype).max, (64, 1)).astype(dtype)
    data = tvdata.DataModule(train=[{"image": ramp}], train_transforms=[T.ColorJitter(brightness=(0.5, 0.5))])
    sheet = np.asarray(data.preview(samples=1, draws=1, size=64).convert("L")).astype(int)
    line = next(
        row for row, below in zip(sheet, sheet[40:], strict=False) if np.ptp(row) and (row == below).all()
    )
    inside = line[line != line[0]]
    assert (inside.max() > 240) == stretched
    assert inside[-5:].max() < 80  # The draw is half as bright as the original.


@pytest.mark.parametrize("as_file", [False, True])
def test_a_cache_clips_to_the_range_before_it_shrinks(tmp_path, as_file):
    values = np.full((64, 64), 2000, np.int16)
    values[:, ::4] = -9999
    np.save(tmp_path / "0.npy", values)
    source = tvdata.sources.ImageFolder(tmp_path, mode=None) if as_file else [{"image": values}]
    for low, level in [(0, 0.5), (-4000, 0.75)]:  # What is stored for one range does not serve another.
        data = tvdata.DataModule(
            val=source,
            fields={"image": {"min_value": low, "max_value": 4000}},
            cache=tvdata.Cache(tmp_path / ".cache", max_side=16),
            num_workers=0,
        )
        inside = next(data.batches("val"))["image"][0, 0, :, 1:-1]
        torch.testing.assert_close(inside, torch.full((16, 14), level * 3 / 4))
