"""Tiles, pairs and clips from an archive give the mixed batches of their arrays, however they are loaded."""

import lightning as L
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import tvdata
from tests.clips.videos import pictures, sequential, write
from tests.helpers import noise
from tests.remote.stores import files_of, zipped
from tvdata import sources
from tvdata import transforms as T

pytestmark = pytest.mark.slow
TURNS = [T.RandomHorizontalFlip(), T.RandomRotate90()]


def tiles(root):
    scene = np.random.default_rng(0).integers(-2000, 4000, (40, 56, 5), np.int16)
    tifffile.imwrite(
        root / "0.tif",
        scene,
        tile=(16, 16),
        compression="zlib",
        photometric="minisblack",
        planarconfig="contig",
    )
    samples = [{"image": scene[y : y + 32, x : x + 32, [4, 0]]} for y in (0, 8) for x in (0, 24)]
    fields = {"image": {"min_value": -1000, "max_value": 3000}}

    def source(url):
        return sources.Tiles(sources.ImageFolder(url, mode=None, bands=[4, 0]), 32, overlap=8)

    return source, samples, fields, [T.RandomCrop(16), *TURNS, T.CutMix()]


def pairs(root):
    samples = [{"image": noise(32 + n, 40, seed=n), "low": noise(8, 10, seed=n)} for n in range(4)]
    for n, sample in enumerate(samples):
        Image.fromarray(sample["image"]).save(root / f"{n}.tif")
        Image.fromarray(sample["low"]).save(root / f"{n}x4.png")

    def source(url):
        return sources.ImagePairs(url, url, stride=4, low_suffix="x4")

    return source, samples, {"low": {"kind": "image", "stride": 4}}, [T.RandomCrop(16), *TURNS, T.CutMix()]


def clips(root):
    names = ["0.mp4", "1.mkv", "2.ts", "3.avi"]
    paths = [write(root / name, pictures(3 + 9 * n, seed=n)) for n, name in enumerate(names)]
    steps = [T.RandomClip(4, 3), T.RandomCrop(16), T.MixUp()]
    return sources.VideoFolder, [{"clip": sequential(path)} for path in paths], {"clip": "clip"}, steps


class Records(torch.utils.data.Dataset):
    """Not a source, so that worker processes read it."""

    def __init__(self, source):
        self.source = source

    def __len__(self):
        return len(self.source)

    def __getitem__(self, index):
        return self.source.record(index)


class Recorder(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.zeros(1)), []

    def training_step(self, batch):
        self.seen.append({key: each.clone() for key, each in batch.items() if torch.is_tensor(each)})
        return self.weight.sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0)


@pytest.mark.parametrize("way", ["cache", "processes"])
@pytest.mark.parametrize("make", [tiles, pairs, clips])
def test_a_resumed_run_sees_the_batches_of_the_arrays(make, way, tmp_path):
    (root := tmp_path / "data").mkdir()
    source, samples, fields, steps = make(root)
    (tmp_path / "data.zip").write_bytes(zipped(files_of(root)))

    def fit(train, steps_in_all, checkpoint=None, **options):
        data = tvdata.DataModule(
            train=train, fields=fields, train_transforms=steps, batch_size=2, backend="torch", **options
        )
        trainer = L.Trainer(accelerator="cpu", max_steps=steps_in_all, barebones=True)
        trainer.fit(model := Recorder(), datamodule=data, ckpt_path=checkpoint)
        trainer.save_checkpoint(tmp_path / "last.ckpt")
        return model.seen

    expected, remote = fit(samples, 4, num_workers=0), source(f"zip://::{tmp_path}/data.zip")
    train, cache = (remote, tmp_path / "cache") if way == "cache" else (Records(remote), None)
    found = fit(train, 1, num_workers=1) + fit(train, 4, tmp_path / "last.ckpt", num_workers=2, cache=cache)
    assert len(found) == 4
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
