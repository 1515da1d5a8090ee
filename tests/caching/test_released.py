"""Caches that the first release wrote open as they are."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import interpolate

import tvdata
from tests.caching.released import Shapes
from tests.caching.test_cache import assert_same
from tests.helpers import noise
from tvdata.caching import datasets, fingerprints, shrinking
from tvdata.caching.compaction import compact
from tvdata.fields import Field
from tvdata.sources import ImageFile, MaskFile
from tvdata.sources._annotated import _CheckedImage
from tvdata.sources._remap import _RemappedMask


def batches(cache):
    made = list(tvdata.DataModule(val=Shapes(), cache=cache, batch_size=8, num_workers=0).batches("val"))
    assert [name for batch in made for name in batch.pop("name")] == [f"n{index}" for index in range(20)]
    return made


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.*")}


def test_a_dataset_s_cache_is_read_and_not_changed(released):
    before = contents(released)
    for _ in range(2):
        assert_same(batches(released), batches(None))
    assert contents(released) == before


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(Path(__file__).parent / "format-1-dataset", tmp_path / "cache")


def relabel(monkeypatch):
    """Change the dataset's code so that one label differs, which the released digest does not show."""
    read = Shapes.__getitem__
    monkeypatch.setattr(Shapes, "__getitem__", lambda own, i: read(own, i) | ({"label": 4} if i == 1 else {}))


def test_released_entries_are_compared_with_the_dataset(released, monkeypatch):
    relabel(monkeypatch)
    with pytest.warns(UserWarning, match="Sample 1 of Shapes is not what the cache"):
        assert_same(batches(released), batches(None))


@pytest.mark.usefixtures("no_comparison")
def test_released_entries_serve_only_the_version_that_first_found_them(released, monkeypatch):
    batches(released)
    relabel(monkeypatch)
    assert_same(batches(released), batches(None))


def test_released_pixels_are_not_stored_again(released):
    def starts(cache):
        data = tvdata.DataModule(val=Shapes(), cache=cache, num_workers=0)
        return data.val_dataloader().batch_reader.part.whole._batch(np.arange(20))["image"].starts.tolist()

    assert starts(tvdata.Cache(released, key="new")) == starts(released)


def test_compacting_keeps_released_entries_that_no_run_has_opened(released, monkeypatch):
    for key in (1, 2):
        samples = [(noise(30, 30, seed=key), 0)]
        tvdata.DataModule(val=samples, cache=released, num_workers=0).val_dataloader()
        shutil.rmtree(released / "full-size" / "uses")
    compact(released / "full-size")
    assert not list(released.rglob("pixels-a86c*"))  # The tables of those two were dropped.
    monkeypatch.delattr(datasets, "DataLoader")
    assert_same(batches(released), batches(None))


def test_a_new_cache_spares_later_runs_reading_every_record(tmp_path, monkeypatch):
    expected = batches(tmp_path)
    monkeypatch.delattr(datasets.table, "build")
    monkeypatch.delattr(datasets.CachedDataset, "_gathered")
    assert_same(batches(tmp_path), expected)


@pytest.mark.parametrize(
    ("file", "kind", "digest"),
    [
        (ImageFile("/a.jpg"), "image", "8985c0a339a573ccb36c4e6eb1900e8e"),
        (ImageFile("/a.jpg", None), "dense", "5b783d941cccebe6ced734fde0e50ea9"),
        (MaskFile("/a.png"), "mask", "c877dfed1db3b462d0528ea098ee449c"),
        (_CheckedImage("/a.jpg", "L", (3, 4)), "image", "e5bdbe0ab19fa6dcc9c3aac4c90006e9"),
        (_RemappedMask("/a.png", ((255, 1),)), "mask", "544745ccd13bc8e14843b54a301cc33b"),
    ],
)
def test_files_keep_their_digests(monkeypatch, file, kind, digest):
    monkeypatch.setattr("tvdata.io.storage.local_stamp", lambda path: (10, 20, 30))
    assert fingerprints.of_file(file, Field(kind)).hex() == digest


def test_shrinking_in_bands_gives_the_pixels_of_one_resize():
    image = noise(900, 1000)
    whole = interpolate(
        torch.from_numpy(image).permute(2, 0, 1)[None].float(), (90, 100), mode="bilinear", antialias=True
    )
    assert torch.equal(
        torch.from_numpy(shrinking.shrink(image, Field("image"), 100)),
        whole[0].permute(1, 2, 0).round().byte(),
    )
