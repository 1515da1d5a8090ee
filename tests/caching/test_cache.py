"""The cache, through the data module: the same batches, fewer decodes, and never a wrong pixel."""

import errno
import multiprocessing
import os
import shutil
import signal
from collections import namedtuple
from pathlib import Path

import lightning as L
import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms.v2 import functional as F

import tvdata
from tests.helpers import as_float, assert_within, noise
from tvdata import sources
from tvdata import transforms as T
from tvdata.caching import store
from tvdata.cli import main
from tvdata.io import files as decode

CHAIN = [T.RandomResizedCrop(12), T.RandomHorizontalFlip()]


@pytest.fixture
def photos(tmp_path):
    for number in range(20):
        path = tmp_path / "photos" / "ab"[number % 2] / f"{number:02}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise(20 + number, 40 - number, seed=number)).save(path)
    return tmp_path / "photos"


@pytest.fixture
def decodes(monkeypatch):
    """The files decoded so far."""
    paths, load = [], decode.File.load
    monkeypatch.setattr(decode.File, "load", lambda file, *a: paths.append(file.path) or load(file, *a))
    return paths


def epoch(dataset, cache=None, transforms=CHAIN, **options):
    options = {"batch_size": 7, "num_workers": 0, "shuffle": False} | options
    return list(
        tvdata.DataModule(train=dataset, cache=cache, train_transforms=transforms, **options).batches("train")
    )


def assert_same(actual, expected):
    assert [batch.pop("path", None) for batch in actual] == [batch.get("path") for batch in expected]
    torch.testing.assert_close(
        actual, [{k: v for k, v in b.items() if k != "path"} for b in expected], atol=0, rtol=0
    )


@pytest.mark.parametrize("on_device", [False, True])
def test_batches_are_identical_and_files_are_decoded_once(photos, tmp_path, decodes, backend, on_device):
    expected = epoch(sources.ImageFolder(photos), backend=backend, val_fraction=0.5)
    decodes.clear()
    for workers in (2, 0):
        cache = tvdata.Cache(tmp_path / "cache", on_device=on_device)
        options = {"backend": backend, "val_fraction": 0.5, "num_workers": workers}
        assert_same(epoch(sources.ImageFolder(photos), cache, **options), expected)
        assert len(decodes) == 20


def test_only_plans_travel_from_a_cache_on_the_device(photos, tmp_path):
    def packed_bytes(on_device):
        cache = tvdata.Cache(tmp_path / "cache", on_device=on_device)
        data = tvdata.DataModule(
            train=sources.ImageFolder(photos), cache=cache, train_transforms=[T.Resize((9, 9))]
        )
        return next(iter(data.train_dataloader())).buffer.numel()

    assert packed_bytes(False) - packed_bytes(True) >= sum(3 * (20 + n) * (40 - n) for n in range(20))


def test_changed_added_and_removed_files_are_noticed(photos, tmp_path, decodes):
    epoch(sources.ImageFolder(photos), tmp_path / "cache")
    changed = photos / "a" / "00.png"
    before = changed.stat()
    Image.fromarray(noise(20, 40, seed=99)).save(changed)
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    Image.fromarray(noise(9, 9)).save(photos / "a" / "new.png")
    (photos / "b" / "01.png").unlink()
    decodes.clear()
    actual = epoch(sources.ImageFolder(photos), tmp_path / "cache")
    assert sorted(Path(path).name for path in decodes) == ["00.png", "new.png"]
    assert_same(actual, epoch(sources.ImageFolder(photos)))
    grey = sources.ImageFolder(photos, mode="L")
    assert_same(epoch(grey, tmp_path / "cache"), epoch(grey))


def test_masks_are_cached(tmp_path, decodes):
    for folder, pixels in (("images", noise(20, 30)), ("masks", noise(20, 30)[..., 0] % 5)):
        (tmp_path / folder).mkdir()
        Image.fromarray(pixels).save(tmp_path / folder / "x.png")
    source = sources.MaskFolder(tmp_path / "images", tmp_path / "masks")
    decodes.clear()  # The source looks at a few masks as it is built.
    expected = epoch(source)
    for _ in range(2):
        assert_same(epoch(source, tvdata.Cache(tmp_path / "cache", on_device=True)), expected)
    assert len(decodes) == 4


def test_a_file_is_stored_again_for_another_layout(tmp_path):
    (tmp_path / "arrays").mkdir()
    np.save(tmp_path / "arrays" / "x.npy", values := noise(3, 5, 4))
    source = sources.ImageFolder(tmp_path / "arrays", mode=None)
    for layout, axes in (("hwc", (2, 0, 1)), ("chw", (0, 1, 2))):
        fields = {"image": {"kind": "image", "layout": layout}}
        data = tvdata.DataModule(train=source, fields=fields, cache=tmp_path / "cache")
        image = next(data.batches("train"))["image"][0]
        np.testing.assert_allclose(image * 255, values.transpose(axes), atol=1e-3)


class Scenes(torch.utils.data.Dataset):
    reads = 0

    def __init__(self, count=12, seed=0):
        self.count, self.seed = count, seed

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        Scenes.reads += 1
        ids = np.zeros((40, 60), np.uint8)
        ids[8:24, 12:48] = 1 + index % 3
        return Image.fromarray(noise(40, 60, seed=self.seed + index)), {
            "seg": tv_tensors.Mask(ids),
            "boxes": tv_tensors.BoundingBoxes([[12, 8, 36, 16]], format="XYWH", canvas_size=(40, 60)),
            "masks": ids[None] > 0,
            "flow": np.full((40, 60, 2), 4.0, np.float32),
            "extra": {"number": index},
        }


FIELDS = {"image": "image", "flow": {"kind": "dense", "vectors": "xy"}}


@pytest.mark.parametrize(("count", "workers"), [(12, 0), (300, 2)])
def test_a_user_s_dataset_is_cached_whole(tmp_path, count, workers):
    options = {"fields": FIELDS, "num_workers": workers, "batch_size": 50}
    expected = epoch(Scenes(count), **options)
    assert_same(epoch(Scenes(count), tmp_path, **options), expected)
    Scenes.reads = 0
    assert_same(epoch(Scenes(count), tmp_path, **options), expected)
    assert Scenes.reads == 16 + min(count, 64)  # Eight samples twice, and those that are compared.
    assert_same(epoch(Scenes(count, seed=5), tmp_path, **options), epoch(Scenes(count, seed=5), **options))


def test_a_change_under_a_user_s_dataset_is_noticed(photos, tmp_path):
    dataset = torchvision.datasets.ImageFolder(photos)
    epoch(dataset, tmp_path / "cache")
    Image.fromarray(noise(15, 15)).save(dataset.samples[1][0])
    assert_same(epoch(dataset, tmp_path / "cache"), epoch(dataset))


def test_a_random_dataset_is_refused(tmp_path):
    class Random(Scenes):
        def __getitem__(self, index):
            return {"image": torch.rand(3, 9, 9)}

    with pytest.raises(ValueError, match="Random returns another sample each time"):
        epoch(Random(), tmp_path)


def test_max_side_keeps_targets_in_step(tmp_path):
    batch = epoch(Scenes(1), tvdata.Cache(tmp_path, max_side=30), [], fields=FIELDS)[0]
    assert_within(batch["image"][0], F.resize(as_float(noise(40, 60)), [20, 30]), 0.51)
    assert batch["boxes"].tolist() == [[[6, 4, 24, 12]]]
    assert batch["seg"][0, 4:12, 6:24].sum() == batch["seg"].sum() == batch["masks"].sum() == 8 * 18
    assert batch["flow"].unique().tolist() == [2]
    assert batch["tvdata"]["original_size"].tolist() == [[40, 60]]
    assert tvdata.to_original(batch, [{"boxes": batch["boxes"][0]}])[0]["boxes"].tolist() == [[12, 8, 48, 24]]


def test_max_side_with_coco(test_data, tmp_path):
    coco = test_data / "coco"
    source = sources.Coco(coco / "val2017", coco / "annotations" / "instances_val2017.json", masks=True)
    caches = None, tvdata.Cache(tmp_path, max_side=320)
    whole, small = (epoch(source, cache, [T.Resize((96, 96))], batch_size=15)[0] for cache in caches)
    torch.testing.assert_close(small["boxes"], whole["boxes"])
    assert (small["masks"] & whole["masks"]).sum() > 0.9 * (small["masks"] | whole["masks"]).sum()


@pytest.mark.parametrize("make", [sources.ImageFolder, torchvision.datasets.ImageFolder])
def test_an_unreadable_file_is_left_to_on_error(photos, tmp_path, make):
    (photos / "a" / "00.png").write_bytes(b"no image")
    with pytest.raises(tvdata.SampleError, match=r"00\.png"):
        epoch(make(photos), tmp_path / "cache")
    with pytest.warns(UserWarning, match=r"00\.png"):
        batches = epoch(make(photos), tmp_path / "cache", on_error="skip", max_skipped=0.5)
    assert batches[0]["tvdata"]["filler"].tolist() == [True] + [False] * 6


def build(photos, folder, killed_after=None):
    """Fill a cache in a forked process, which is killed in the middle of a write if asked."""
    if killed_after is not None:
        store._COMMIT_SECONDS, add, left = 0, store.Writer.add, iter(range(killed_after, -1, -1))

        def dying(writer, *arguments):
            if not next(left):
                writer._file.write(b"half an image")
                os.kill(os.getpid(), signal.SIGKILL)
            return add(writer, *arguments)

        store.Writer.add = dying
    tvdata.DataModule(train=sources.ImageFolder(photos), cache=folder, num_workers=0).train_dataloader()


def in_processes(count, *arguments):
    processes = [
        multiprocessing.get_context("fork").Process(target=build, args=arguments) for _ in range(count)
    ]
    for process in processes:
        process.start()
    return [process.join(60) or process.exitcode for process in processes]


def test_a_killed_build_goes_on_from_what_it_committed(photos, tmp_path, decodes):
    assert in_processes(1, photos, tmp_path / "cache", 6) == [-signal.SIGKILL]
    actual = epoch(sources.ImageFolder(photos), tmp_path / "cache")
    assert len(decodes) == 14
    assert_same(actual, epoch(sources.ImageFolder(photos)))


def test_processes_that_build_at_once_store_each_file_once(photos, tmp_path, decodes):
    assert (
        in_processes(3, photos, tmp_path / "shared") + in_processes(1, photos, tmp_path / "alone") == [0] * 4
    )
    shared, alone = (next((tmp_path / name).rglob("*.bin")).stat().st_size for name in ("shared", "alone"))
    actual = epoch(sources.ImageFolder(photos), tmp_path / "shared")
    assert (shared, decodes) == (alone, [])
    assert_same(actual, epoch(sources.ImageFolder(photos)))


def test_a_disk_that_fills_up(photos, tmp_path, monkeypatch, decodes):
    class Full:
        def __init__(self, file):
            self.file, self.fileno = file, file.fileno

        def write(self, data):
            if self.file.tell() > 20_000:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return self.file.write(data[:1000])

    with monkeypatch.context() as patch:
        start = store.Writer.__init__
        patch.setattr(store.Writer, "__init__", lambda writer, own, file: start(writer, own, Full(file)))
        with pytest.raises(OSError, match=r"Cannot write the cache .*No space left.*Free some space"):
            epoch(sources.ImageFolder(photos), tmp_path / "cache")
    decodes.clear()
    actual = epoch(sources.ImageFolder(photos), tmp_path / "cache")
    assert 0 < len(decodes) < 20
    assert_same(actual, epoch(sources.ImageFolder(photos)))


def test_free_space_is_checked_early(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(5000))
    with pytest.raises(OSError, match=r"needs about .* GB more.*max_side"):
        epoch(sources.ImageFolder(photos), tmp_path / "cache")


@pytest.mark.parametrize("name", ["index.npz", "pixels-*.bin"])
@pytest.mark.parametrize("keep", [None, 0, 700])
def test_a_damaged_cache_is_built_again(photos, tmp_path, name, keep):
    expected = epoch(sources.ImageFolder(photos), tmp_path / "cache")
    path = next((tmp_path / "cache").rglob(name))
    path.unlink() if keep is None else path.write_bytes(path.read_bytes()[:keep])
    assert_same(epoch(sources.ImageFolder(photos), tmp_path / "cache"), expected)


def test_a_newer_format_is_refused_and_left_alone(photos, tmp_path):
    (tmp_path / "full-size").mkdir()
    np.savez(tmp_path / "full-size" / "index.npz", version=2)
    with pytest.raises(ValueError, match="has format 2, and this tvdata reads format 1"):
        epoch(sources.ImageFolder(photos), tmp_path)
    assert os.listdir(tmp_path / "full-size") == ["index.npz"]


def test_a_store_of_format_1_opens():
    opened = store.Store(Path(__file__).parent / "format-1")
    start, *shape, height, width, dtype = opened.find(np.array([b"second"], store.DIGEST))[0].tolist()
    array = np.ndarray(shape, dtype.decode(), opened.pixels.mapped(), start)
    assert (array.tolist(), height, width) == ([[[300], [301], [302]]], 2, 6)


def test_a_trainer_reads_from_the_cache(photos, tmp_path, decodes):
    class Model(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), 0

        def training_step(self, batch):
            self.seen += len(batch["image"])
            return (batch["image"] * self.weight).mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    data = tvdata.DataModule(
        train=sources.ImageFolder(photos), cache=tmp_path / "cache", train_transforms=CHAIN
    )
    model = Model()
    L.Trainer(max_epochs=3, accelerator="cpu", barebones=True).fit(model, datamodule=data)
    assert (model.seen, len(decodes)) == (60, 20)


@pytest.mark.parametrize("setting", ["cache", "{folder:cache}", "{_target_:tvdata.Cache,folder:cache}"])
def test_the_command_fills_the_cache(photos, tmp_path, monkeypatch, capsys, decodes, setting):
    monkeypatch.chdir(tmp_path)
    main(["cache", "data=folder", "data.train.root=photos", f"data.cache={setting}"])
    assert "train: 18 samples" in capsys.readouterr().out
    epoch(sources.ImageFolder(photos), "cache")
    assert len(decodes) == 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folder": 3}, "cache must be a folder"),
        ({"folder": "x", "max_side": 0}, "max_side must be"),
        ({"folder": "x", "key": object()}, "key must be a string or a number"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tvdata.Cache(**options)
