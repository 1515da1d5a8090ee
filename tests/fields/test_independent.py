"""Image fields with their own size and their own draws, as the members of a triplet have."""

import numpy as np
import pytest
import torch
from PIL import Image

import tvdata
from tests.helpers import as_float, noise, run
from tvdata import sources
from tvdata import transforms as T
from tvdata.engine import Engine
from tvdata.io.lazy import Region
from tvdata.preview import sheet

OWN = {"kind": "image", "independent": True}
FIELDS = {"positive": OWN, "negative": OWN}
KEYS = ["image", *FIELDS]
SAMPLES = [
    {key: noise(30 + row + 7 * n, 50 - 5 * n, seed=10 * row + n) for n, key in enumerate(KEYS)}
    for row in range(6)
]
CHAIN = [T.RandomResizedCrop(8), T.RandomHorizontalFlip(), T.ColorJitter(0.4), T.GaussianNoise(sigma=0.05)]


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def geometry(batch, key):
    return batch["tvdata"]["independent"].get(key, batch["tvdata"])


def assert_crops_of_the_sources(batch):
    """Each image is the part of its own source that its record names."""
    for key in KEYS:
        record = geometry(batch, key)
        for row, index in enumerate(batch["tvdata"]["index"].tolist()):
            source, (height, width) = SAMPLES[index][key], record["size"][row].tolist()
            left, top = record["to_original"][row, :2, 2].int().tolist()
            assert record["original_size"][row].tolist() == list(source.shape[:2])
            crop = as_float(source[top : top + height, left : left + width])
            torch.testing.assert_close(batch[key][row, :, :height, :width], crop)


@pytest.mark.parametrize("chain", [[T.RandomCrop(8)], [T.PadToLargest()]])
def test_each_field_is_cut_from_its_own_source(chain, backend):
    assert_crops_of_the_sources(run(chain, SAMPLES, backend, fields=FIELDS))


@pytest.mark.parametrize("step", [*CHAIN, T.Batched(lambda images: images * torch.rand_like(images))])
def test_copies_of_one_image_get_other_draws(step):
    samples = [dict.fromkeys(KEYS, noise(16, 16))] * 32
    batch = run([step], samples, fields=FIELDS)
    for first, second in [KEYS[:2], KEYS[1:], KEYS[::2]]:
        assert (batch[first] != batch[second]).flatten(1).any(1).sum() >= 8


def test_draws_depend_on_the_key_and_the_sample_alone():
    whole = run(CHAIN, SAMPLES, fields=FIELDS)
    assert_same(whole["image"], run(CHAIN, [{"image": each["image"]} for each in SAMPLES])["image"])
    pairs = [{key: each[key] for key in ("negative", "image")} for each in SAMPLES[2:4]]
    assert_same(run(CHAIN, pairs, fields=FIELDS, indices=[2, 3])["negative"], whole["negative"][2:4])


def test_the_key_image_takes_the_samples_draws_where_all_are_independent():
    backwards = [dict(reversed(each.items())) for each in SAMPLES]
    assert_same(
        run(CHAIN, backwards, fields=dict.fromkeys(KEYS[::-1], OWN)), run(CHAIN, SAMPLES, fields=FIELDS)
    )


def test_targets_follow_the_image_that_is_not_independent():
    targets = {"mask": noise(30, 50)[..., 0] % 3, "boxes": [[5, 5, 40, 25]]}
    chain, sample = [T.RandomHorizontalFlip(), T.RandomCrop(20), T.PadToLargest()], SAMPLES[0] | targets
    batch = run(chain, [sample] * 4, fields=FIELDS)
    alone = run(chain, [{"image": sample["image"], **targets}] * 4)
    assert_same([batch[key] for key in ("image", *targets)], [alone[key] for key in ("image", *targets)])


def test_predictions_are_mapped_back_onto_the_main_image():
    sample = {"image": noise(8, 8), "scene": noise(20, 30)}
    batch = run([], [sample], fields={"image": OWN, "scene": "image"})
    ids = torch.arange(600).view(20, 30)
    assert_same(tvdata.to_original(batch, [{"mask": ids}])[0]["mask"], ids)


def test_a_step_can_be_limited_to_one_of_them():
    batch = run([T.CenterCrop(8), T.RandomInvert(1, keys=["negative"])], SAMPLES, fields=FIELDS)
    plain = run([T.CenterCrop(8)], SAMPLES, fields=FIELDS)
    torch.testing.assert_close(
        [batch[key] for key in KEYS], [plain["image"], plain["positive"], 1 - plain["negative"]]
    )


def test_every_view_has_every_field():
    views = T.Views({"small": [T.RandomCrop(4)], "large": [T.RandomCrop(9)]}, {"small": 2})
    batch = run([T.RandomCrop(20), views], SAMPLES, fields=FIELDS)
    found = batch["views"]["small"] + batch["views"]["large"]
    assert [view["negative"].shape[-1] for view in found] == [4, 4, 9]
    assert not torch.equal(found[0]["negative"], found[1]["negative"])
    for view in found:
        assert_crops_of_the_sources(view)


def test_trimming_keeps_what_each_field_reads():
    engine = Engine([T.RandomCrop(8)], fields=FIELDS)
    small = engine.trim(SAMPLES, indices=range(6), epoch=0)
    assert all(isinstance(each[key], Region) for each in small for key in KEYS)
    assert_crops_of_the_sources(engine.finish(engine.pack(small, indices=range(6))))


@pytest.fixture
def table(tmp_path):
    for row, sample in enumerate(SAMPLES):
        for key in KEYS:
            Image.fromarray(sample[key]).save(tmp_path / f"{key}{row}.png")
    rows = [KEYS, *([f"{key}{row}.png" for key in KEYS] for row in range(6))]
    (tmp_path / "m.csv").write_text("\n".join(map(",".join, rows)))
    return sources.Table(tmp_path / "m.csv", columns=dict.fromkeys(FIELDS, "image"))


def loaded(dataset, transforms, **options):
    data = tvdata.DataModule(
        train=dataset, train_transforms=transforms, fields=FIELDS, batch_size=6, **options
    )
    return next(data.batches("train"))


@pytest.mark.parametrize("cached, workers", [(False, 1), (True, 0)])
@pytest.mark.parametrize("form", ["table", "list"])
def test_loaders_and_caches(table, tmp_path, form, cached, workers):
    cache, dataset = tmp_path / "cache" if cached else None, table if form == "table" else SAMPLES
    assert_crops_of_the_sources(loaded(dataset, [T.RandomCrop(8)], cache=cache, num_workers=workers))


@pytest.mark.parametrize("first", [None, T.PerSample(lambda sample: sample)])
def test_a_cache_shrinks_each_field_by_its_own_factor(table, tmp_path, first):
    cache = tvdata.Cache(tmp_path / "cache", max_side=16)
    batch = loaded(table, [first, T.Resize((8, 8))], cache=cache, num_workers=0)
    for key in KEYS:
        corners = geometry(batch, key)["to_original"] @ torch.tensor([8.0, 8, 1])
        sizes = [SAMPLES[index][key].shape[1::-1] for index in batch["tvdata"]["index"]]
        np.testing.assert_allclose(corners[:, :2], sizes, rtol=1e-5)


def test_a_preview_shows_each_whole_and_without_the_targets_of_another(monkeypatch):
    rows = []
    monkeypatch.setattr(sheet, "arrange", rows.extend)
    sample = {"image": noise(32, 32), "positive": noise(64, 16), "boxes": [[2, 2, 12, 12]]}
    tvdata.DataModule(train=[sample], fields=FIELDS, num_workers=0).preview(samples=1, draws=1, size=64)
    assert [[tile.picture.size for tile in row] for row in rows] == [[(64, 64)] * 2, [(16, 64)] * 2]
    np.testing.assert_array_equal(rows[1][1].picture, sample["positive"])


@pytest.mark.parametrize("mix", [T.MixUp(), T.RandomApply([T.CutMix()]), T.Views({"a": [T.Mosaic()]})])
def test_mixing_is_refused_at_once(mix):
    with pytest.raises(ValueError, match="cannot mix samples with the independent field 'positive'"):
        tvdata.DataModule(train=SAMPLES, train_transforms=[mix], fields=FIELDS)


@pytest.mark.parametrize(
    "chain, extra, fields, message",
    [
        ([], {}, dict.fromkeys(FIELDS, "image"), "unrelated image.*'independent': True"),
        ([], {"boxes": [[1, 1, 5, 5]]}, dict.fromkeys(KEYS, OWN), "'boxes' must move with an image"),
        ([T.RandomCrop(8)], {"negative": noise(4, 4)}, FIELDS, "In the independent field 'negative': "),
        ([], {"image": noise(4, 4)}, FIELDS, "A batch's 'negative' needs images of one size"),
        ([], {}, {"mask": {"independent": True}}, "no option 'independent'"),
    ],
)
def test_what_cannot_be_right_is_refused(chain, extra, fields, message):
    with pytest.raises(ValueError, match=message):
        run(chain, [each | extra for each in SAMPLES], fields=fields)
