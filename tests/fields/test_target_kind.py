import numpy as np
import pytest
import torch
from torch.utils.data import TensorDataset

import tvdata
from tests.helpers import DEVICE, run
from tvdata import sources
from tvdata import transforms as T
from tvdata.preview import sheet

FIELDS = {"score": "target", "pair": "target"}
LEVELS = np.arange(8) * 30 + 10
# Each image is flat and its score is its value, so after any mix the score is the image's mean.
SAMPLES = [
    {"image": np.full((12, 16, 3), level, np.uint8), "score": level / 255, "pair": [level / 255, -level]}
    for level in LEVELS.tolist()
]
MIXES = {
    "MixUp": [T.MixUp()],
    "CutMix": [T.CutMix()],
    "Mosaic": [T.Mosaic()],
    "chain": [T.Mosaic(p=0.5), T.RandomChoice([T.MixUp(), T.MixUp(0.2)])],
}


def assert_follows_pixels(batch):
    mean = batch["image"].mean((1, 2, 3))
    torch.testing.assert_close(batch["score"], mean, atol=1e-5, rtol=0)
    torch.testing.assert_close(batch["pair"], torch.stack([mean, -255 * mean], 1), atol=2e-3, rtol=0)


@pytest.mark.parametrize("mix", MIXES)
def test_targets_are_blended_as_the_pixels_are(mix):
    batch = run(MIXES[mix], SAMPLES, fields=FIELDS)
    assert_follows_pixels(batch)
    assert not np.allclose(batch["score"], LEVELS / 255, atol=0.01)


def test_targets_take_the_shares_of_labels():
    samples = [sample | {"label": row} for row, sample in enumerate(SAMPLES)]
    batch = run([T.CutMix(num_classes=8), T.MixUp(p=0.5)], samples, fields=FIELDS)
    torch.testing.assert_close(batch["score"], batch["label"] @ torch.tensor(LEVELS / 255).float())


def test_each_view_has_its_own_blend_and_the_batch_has_none():
    batch = run([T.Views({"mixed": [T.MixUp()], "plain": []}, {"mixed": 2})], SAMPLES, fields=FIELDS)
    for view in batch["views"]["mixed"] + batch["views"]["plain"]:
        assert_follows_pixels(view)
    assert torch.equal(batch["score"], torch.tensor(LEVELS / 255).float())


@pytest.mark.parametrize("value", [3, 3.0, np.uint8(3), np.array(3.0), torch.tensor(3, dtype=torch.bfloat16)])
def test_any_number_becomes_float32(value):
    batch = run([], [(SAMPLES[0]["image"], value)] * 2, fields={"label": "target"}, dtype="float16")
    assert (batch["label"].dtype, batch["label"].tolist()) == (torch.float32, [3, 3])


def test_stacked_tensors_stay_where_they_are():
    levels = torch.tensor(LEVELS / 255, device=DEVICE)
    stacked = {
        "image": levels.float()[:, None, None, None].expand(8, 3, 4, 4).contiguous(),
        "score": levels,
        "pair": torch.stack([levels, -255 * levels], 1),
    }
    assert_follows_pixels(run([T.MixUp()], stacked, fields=FIELDS))


@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize("form", ["list", "arrays", "tensors"])
def test_targets_of_any_dataset(tmp_path, form, cached):
    arrays = {key: np.array([sample[key] for sample in SAMPLES]) for key in SAMPLES[0]}
    images, *others = map(torch.from_numpy, arrays.values())
    tensors = TensorDataset(images.permute(0, 3, 1, 2), *others)
    data = tvdata.DataModule(
        train={"list": SAMPLES, "arrays": sources.Arrays(arrays), "tensors": tensors}[form],
        train_transforms=[T.MixUp()],
        fields={"image": "image", **FIELDS},
        cache=tmp_path if cached else None,
        batch_size=8,
        num_workers=0,
    )
    assert_follows_pixels(next(data.batches("train")))


def test_an_unknown_target_spreads_only_to_the_samples_that_show_its_image():
    samples = [SAMPLES[0] | {"score": float("nan"), "label": 1}] + [s | {"label": 0} for s in SAMPLES[1:]]
    seen = set()
    for epoch in range(8):
        batch = run([T.MixUp(num_classes=2, p=0.5)], samples, fields=FIELDS, epoch=epoch)
        assert torch.equal(batch["score"].isnan(), batch["label"][:, 1] > 0)
        seen.add(int(batch["score"].isnan().sum()))
    assert seen == {1, 2}


def test_the_key_target_is_kept_unless_it_is_declared():
    batch = run([T.MixUp()], [sample | {"target": row} for row, sample in enumerate(SAMPLES)], fields=FIELDS)
    assert (batch["target"].dtype, batch["target"].tolist()) == (torch.int64, list(range(8)))


def test_targets_that_are_all_none_are_left_out():
    assert "score" not in run([T.MixUp()], [sample | {"score": None} for sample in SAMPLES], fields=FIELDS)


@pytest.mark.parametrize(
    "value, message",
    [
        (None, "missing.*Give NaN"),
        ("0.5", "not '0.5'"),
        (np.zeros((2, 2)), r"not shape \(2, 2\)"),
        ([0.5], r"shape \(1,\), but \(\) in sample 0"),
    ],
)
def test_bad_targets_are_named(value, message):
    with pytest.raises((TypeError, ValueError), match=f"Sample 1, key 'score': .*{message}"):
        run([], [SAMPLES[0], SAMPLES[1] | {"score": value}], fields=FIELDS)


def test_a_preview_writes_targets_under_the_picture(monkeypatch):
    rows = []
    monkeypatch.setattr(sheet, "arrange", rows.extend)
    tvdata.DataModule(train=SAMPLES, fields=FIELDS, num_workers=0).preview(samples=[0], draws=1)
    assert rows[0][1].caption == ["score: 0.03922", "pair: 0.03922, -10"]
