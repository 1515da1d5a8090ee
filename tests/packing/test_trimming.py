"""A loader holds a few whole images, whatever the batch size, and its batches are none the worse."""

import io
import os
import tracemalloc

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors

import tvdata
import tvdata.datamodule  # Or its import would count as memory that a loader holds.
from tests.helpers import Steps, noise
from tvdata import sources
from tvdata import transforms as T
from tvdata.engine import Engine
from tvdata.io.lazy import Region

HEIGHT, WIDTH, COUNT = 1500, 2000, 24
CHAINS = {
    "crop": [T.RandomCrop(12), T.RandomHorizontalFlip()],
    "resized crop": [T.RandomResizedCrop(8, scale=(0.05, 0.2), interpolation="bicubic"), T.RandomRotate90()],
    "warp": [T.RandomRotation(30), T.CenterCrop(10), T.ColorJitter(0.3)],
    "boxes": [T.CropToBox(8)],
    "choice": [T.RandomChoice([T.RandomCrop(9), T.CenterCrop(9)]), T.MixUp(num_classes=3)],
    "mosaic": [T.RandomCrop(14), T.Mosaic(20, num_classes=3)],
    "views": [T.RandomCrop(20), T.Views({"a": [T.RandomCrop(8)], "b": [T.Resize(6)]})],
    "own name": [type("Own", (T.Compose,), {"__module__": __name__})([T.RandomCrop(12)])],
    "own step later": [T.RandomCrop(12), Steps(lambda plan: plan.scale_values(0.5))],
}


def sample(index):
    image = noise(60 + index, 80 - index, seed=index)
    return {
        "image": Image.fromarray(image),
        "other": tv_tensors.Image(image.transpose(2, 0, 1)),
        "mask": image[..., 0].astype(np.int64),
        "flow": image[..., :2].astype(np.float32),
        "boxes": [[20, 20, 30, 30]],
        "masks": image[None, ..., 1] > 99,
        "label": index % 3,
    }


def batch(engine, samples):
    return engine.finish(engine.pack(samples, indices=range(4, 10), epoch=2, occurrences=[1] * 6))


def trimmed(engine, samples):
    pairs = [(samples[n : n + 2], [n + 4, n + 5]) for n in (0, 2, 4)]
    return [
        each
        for some, indices in pairs
        for each in engine.trim(some, indices=indices, epoch=2, occurrences=[1, 1])
    ]


@pytest.mark.parametrize("name", CHAINS)
def test_trimmed_samples_give_the_same_batch(name):
    engine, samples = Engine(CHAINS[name], fields={"flow": "dense"}), list(map(sample, range(6)))
    small = trimmed(engine, samples)
    for key in ("image", "other", "mask", "flow", "masks"):
        assert all(isinstance(each[key], Region) and each[key].pixels.shape[0] < 60 for each in small)
    torch.testing.assert_close(batch(engine, small), batch(engine, samples), rtol=0, atol=0)


@pytest.mark.parametrize(
    "first", [T.PadToLargest(), Steps(lambda plan: plan.crop(0, 0, plan.height.min(), plan.width.min()))]
)
def test_nothing_is_trimmed_where_a_crop_can_depend_on_the_batch(first):
    engine, samples = Engine([first, T.CenterCrop(9)], fields={"flow": "dense"}), list(map(sample, range(6)))
    assert not any(isinstance(each["image"], Region) for each in trimmed(engine, samples))


class Photos(torch.utils.data.Dataset):
    def __init__(self, root):
        self.paths = sorted(root.glob("*/*"))

    def __len__(self):
        return COUNT

    def __getitem__(self, index):
        return np.array(Image.open(self.paths[index])), 0


class Decoding(sources.ImageFolder):
    def __getitem__(self, index):
        return super().__getitem__(index)


class Streamed(torch.utils.data.IterableDataset):
    def __init__(self, root):
        self.photos = Photos(root)

    def __iter__(self):
        return map(self.photos.__getitem__, range(COUNT))


def photos_held(root, run, suffix="jpg"):
    """Return the most memory that `run` holds, in decoded photos."""
    (root / "a").mkdir(parents=True)
    Image.new("RGB", (WIDTH, HEIGHT)).save(root / "a" / f"0.{suffix}")
    for index in range(1, COUNT):
        os.link(root / "a" / f"0.{suffix}", root / "a" / f"{index}.{suffix}")
    tvdata.io.native.compile()
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1] / (HEIGHT * WIDTH * 3)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("kind", "suffix", "most"),
    [
        (sources.ImageFolder, "jpg", 2),
        (sources.ImageFolder, "bmp", 6),
        (Photos, "jpg", 8),
        (Decoding, "jpg", 8),
        (Streamed, "jpg", 8),
    ],
)
def test_a_batch_of_small_crops_holds_few_whole_photos(tmp_path, kind, suffix, most):
    def run():
        data = tvdata.DataModule(
            train=kind(tmp_path), train_transforms=[T.RandomCrop(64)], batch_size=COUNT, num_workers=0
        )
        assert len(next(iter(data.train_dataloader()))) == COUNT

    assert photos_held(tmp_path, run, suffix) < most


@pytest.mark.parametrize(("kind", "most"), [(sources.ImageFolder, 4), (Photos, 12)])
def test_building_a_shrunk_cache_holds_few_whole_photos(tmp_path, kind, most):
    def run():
        cache = tvdata.Cache(tmp_path / "cache", max_side=32)
        tvdata.DataModule(train=kind(tmp_path / "photos"), cache=cache, num_workers=0).train_dataloader()

    assert photos_held(tmp_path / "photos", run) < most


class Damaged(torch.utils.data.Dataset):
    """Images that are only opened. Pillow raises for the second one's first `load()`, and never again."""

    def __init__(self, side):
        file = io.BytesIO()
        Image.fromarray(np.tile(noise(50, 50) // 2 + 100, (side // 50, side // 50, 1))).save(file, "PNG")
        self.sound, self.damaged = file.getvalue(), bytearray(file.getvalue())
        self.damaged[200:240] = b"\xff" * 40

    def __len__(self):
        return 6

    def __getitem__(self, index):
        return Image.open(io.BytesIO(self.damaged if index == 1 else self.sound)), index


class DamagedStream(torch.utils.data.IterableDataset):
    def __init__(self, side):
        self.samples = Damaged(side)

    def __iter__(self):
        return map(self.samples.__getitem__, range(6))


@pytest.mark.filterwarnings("ignore:.*[Ss]kipp")
@pytest.mark.parametrize("side", [100, 2000])
@pytest.mark.parametrize("kind", [Damaged, DamagedStream])
def test_a_damaged_image_is_never_taken_for_black(kind, side):
    options = {"val": kind(side), "eval_transforms": [T.CenterCrop(8)], "num_workers": 0}
    with pytest.raises(tvdata.SampleError, match="sample 1"):
        next(tvdata.DataModule(**options).batches("val"))
    found = next(tvdata.DataModule(**options, on_error="skip", max_skipped=0.5).batches("val"))
    assert found["tvdata"]["filler"].nonzero().tolist() == [[1]]
    assert found["image"].min() >= 100 / 255 - 1e-6
