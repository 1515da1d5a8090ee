"""`VideoFolder`, from folders and URLs, through the data module and its cache."""

import pickle
import shutil
from pathlib import Path

import fsspec
import numpy as np
import pytest
import torch
from lightning.pytorch import LightningModule, Trainer
from torch import nn
from torchvision import tv_tensors

import tvdata
from tests.clips.videos import pictures, sequential, write
from tvdata import transforms as T
from tvdata.caching import clips
from tvdata.sources import VideoFolder

NAMES = ["jump/0.mp4", "jump/more/1.MKV", "run/2.mp4", "run/3.avi"]
STEPS = [T.RandomClip(4, 2), T.RandomResizedCrop(8), T.RandomHorizontalFlip()]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    root = tmp_path_factory.mktemp("videos")
    for n, name in enumerate(NAMES):
        write(root / name, pictures(3 + 9 * n, 16 + 8 * n, 32, n))
    return root


@pytest.fixture
def root(written, tmp_path):
    return Path(shutil.copytree(written, tmp_path / "videos"))


@pytest.fixture
def url(root):
    (files := fsspec.filesystem("memory")).put(
        str(root), url := f"memory://{root.parent.name}", recursive=True
    )
    yield url
    files.rm(url, recursive=True)


def module(train, **options):
    options = {"train_transforms": STEPS, "batch_size": 4, "num_workers": 0, "seed": 0} | options
    return tvdata.DataModule(train=train, **options)


def first(data, epoch=0):
    return next(iter(data.batches("train", epoch=epoch)))["clip"]


def decoded(root):
    return [{"clip": sequential(root / name)} for name in NAMES]


@pytest.fixture(scope="module")
def expected(written):
    return first(module(decoded(written), fields={"clip": "clip"}))


def test_samples_and_classes(root):
    for stray in ["run/notes.txt", "run/._2.mp4", "run/cover.jpg"]:
        (root / stray).touch()
    source = pickle.loads(pickle.dumps(VideoFolder(root)))
    assert (source.classes, source.labels.tolist()) == (["jump", "run"], [0, 0, 1, 1])
    assert [source.record(n)["path"] for n in range(4)] == [str(root / name) for name in NAMES]
    np.testing.assert_array_equal(source[1]["clip"], sequential(root / NAMES[1]))
    assert VideoFolder(root, only=["run"]).labels.tolist() == [0, 0]
    assert VideoFolder(root, classes=["run", "sit", "jump"]).labels.tolist() == [2, 2, 0, 0]
    assert VideoFolder(root / "run")[0].keys() == {"clip", "path"}


def test_messages_speak_of_videos(root):
    (root / "sit").mkdir()
    with pytest.raises(FileNotFoundError, match=r"No videos in .*sit.* \.mp4"):
        VideoFolder(root / "sit")
    with pytest.warns(UserWarning, match="folders without a video are not classes: 'sit'"):
        VideoFolder(root)


@pytest.mark.parametrize("workers", [0, 2])
def test_batches_equal_those_of_decoded_frames(root, expected, workers):
    assert torch.equal(first(module(VideoFolder(root), num_workers=workers)), expected)


def test_urls_give_the_same_batches(root, url, expected):
    archive = shutil.make_archive(str(root), "zip", root)
    for each in (url, f"zip://::{archive}"):
        assert torch.equal(first(module(VideoFolder(each))), expected)


@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.filterwarnings("ignore:.*2.mp4")
def test_a_broken_video_is_named_or_skipped(root, tmp_path, cached):
    (root / NAMES[2]).write_bytes(b"not a video")
    cache = tmp_path / "cache" if cached else None
    with pytest.raises(tvdata.SampleError, match=r"Cannot read the video '.*run/2\.mp4'"):
        first(module(VideoFolder(root), cache=cache))
    data = module(VideoFolder(root), cache=cache, on_error="skip", max_skipped=0.5)
    assert first(data).shape == (4, 3, 4, 8, 8)
    assert len(data.skipped["train"]) == 1 and "2.mp4" in data.skipped["train"][0]


def stored_bytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("pixels-*.bin"))


def test_a_cache_keeps_remote_videos_encoded_and_reads_them_no_more(
    root, url, tmp_path, expected, monkeypatch
):
    assert torch.equal(first(module(VideoFolder(url), cache=tmp_path / "cache")), expected)
    assert (
        0 <= stored_bytes(tmp_path / "cache") - sum((root / name).stat().st_size for name in NAMES) < 4 * 64
    )
    for name in ("_open", "cat_file"):
        monkeypatch.setattr(
            type(fsspec.filesystem("memory")), name, lambda *_, **__: pytest.fail("read again")
        )
    assert torch.equal(first(module(VideoFolder(url), cache=tmp_path / "cache")), expected)


def test_a_cache_follows_a_changed_video(root, tmp_path, expected):
    first(module(VideoFolder(root), cache=tmp_path / "cache"))
    write(root / NAMES[2], pictures(20, seed=9))
    changed = first(module(VideoFolder(root), cache=tmp_path / "cache"))
    assert torch.equal(changed, first(module(VideoFolder(root)))) and not torch.equal(changed, expected)


class Numbered(torch.utils.data.Dataset):
    """Videos at paths that are built as they are read."""

    def __init__(self, root):
        self.root = root

    def __len__(self):
        return 10

    def __getitem__(self, index):
        return {"clip": f"{self.root}/{index}.mp4"}


@pytest.mark.filterwarnings("ignore:.*holds earlier versions")
def test_a_cache_follows_a_changed_video_in_a_datasets_folder(written, tmp_path, monkeypatch):
    monkeypatch.setattr("tvdata.loading.caching._MOST", 0)  # No comparison finds it by chance.
    (root := tmp_path / "videos").mkdir()
    for index in range(10):
        shutil.copy(written / NAMES[0], root / f"{index}.mp4")
    options = {"train": Numbered(root), "fields": {"clip": "clip"}, "batch_size": 10}
    before = first(module(**options, cache=tmp_path / "cache"))
    shutil.copy(written / NAMES[2], root / "4.mp4")
    after = first(module(**options, cache=tmp_path / "cache"))
    assert torch.equal(after, first(module(**options))) and not torch.equal(after, before)


def test_a_huge_video_is_read_where_it_is(root, tmp_path, expected, monkeypatch):
    sizes = sorted((root / name).stat().st_size for name in NAMES)
    monkeypatch.setattr(clips, "_LARGEST_FILE", sizes[2])
    assert torch.equal(first(module(VideoFolder(root), cache=tmp_path / "cache")), expected)
    assert 0 <= stored_bytes(tmp_path / "cache") - sum(sizes[:3]) < 3 * 64


@pytest.mark.parametrize(
    "give, field",
    [
        (str, "clip"),
        (Path.read_bytes, "clip"),
        (sequential, "clip"),
        (lambda path: sequential(path).transpose(3, 0, 1, 2), {"kind": "clip", "layout": "cthw"}),
        (lambda path: tv_tensors.Video(sequential(path).transpose(0, 3, 1, 2)), None),
    ],
)
def test_a_cache_holds_the_clips_of_any_dataset(root, tmp_path, expected, give, field):
    samples = [{"clip": give(root / name)} for name in NAMES]
    data = module(samples, fields=field and {"clip": field}, cache=tmp_path / "cache")
    assert torch.equal(first(data), expected)
    assert stored_bytes(tmp_path / "cache") >= sum((root / name).stat().st_size for name in NAMES)


def test_a_cache_does_not_shrink_clips(root, tmp_path):
    with pytest.raises(ValueError, match="max_side cannot shrink those of 'clip'"):
        first(module(VideoFolder(root), cache=tvdata.Cache(tmp_path / "cache", max_side=8)))


class Model(LightningModule):
    def __init__(self):
        super().__init__()
        self.volume, self.plane = nn.Conv3d(3, 4, 2), nn.Conv2d(4, 4, 2)

    def configure_optimizers(self):
        self.strides = self.volume.weight.stride(), self.plane.weight.stride()
        return torch.optim.SGD(self.parameters(), lr=0)

    def training_step(self, batch):
        self.clip = batch.get("videos", batch)["clip"]
        return self.plane(self.volume(self.clip).mean(2)).sum()


@pytest.mark.parametrize("combined", [False, True])
def test_channels_last_gives_a_model_the_layout_of_its_clips(root, combined):
    model, data = Model(), module(VideoFolder(root))
    trainer = Trainer(max_steps=1, accelerator="cpu", barebones=True, callbacks=tvdata.ChannelsLast())
    trainer.fit(model, datamodule=tvdata.Combined({"videos": data}) if combined else data)
    assert model.strides == ((24, 1, 12, 6, 3), (16, 1, 8, 4))
    assert model.clip.stride() == (768, 1, 192, 24, 3)
