"""Predictions on tiles become whole scenes again."""

import sys
from pathlib import Path

import lightning as L
import numpy as np
import pytest
import torch
from torch.nn.functional import avg_pool2d

import tvdata
from tests.trainer.test_devices import LOOPBACK, free_port, run_together
from tvdata import transforms as T
from tvdata.sources import Arrays, Tiles

SIZES = [(70, 90), (20, 45), (33, 64), (32, 32), (50, 41)]
SCENES = [torch.rand(2, *size, generator=torch.Generator().manual_seed(size[0])) for size in SIZES]
PADDED = (T.PadToLargest(32),)
QUIET = {"accelerator": "cpu", "logger": False, "enable_progress_bar": False}


def module(transforms=PADDED, scenes=SCENES, overlap=9, **options):
    tiles = Tiles(Arrays({"image": scenes}), 32, overlap=overlap)
    options = {"batch_size": 3, "num_workers": 0} | options
    return tvdata.DataModule(predict=tiles, eval_transforms=list(transforms), **options)


def stitched(data, predict=lambda batch: batch["image"]):
    stitcher = tvdata.Stitcher()
    found = [each for batch in data.batches("predict") for each in stitcher.add(batch, predict(batch))]
    assert ([index for index, _ in found], stitcher.unfinished) == (list(range(len(found))), [])
    return [scene for _, scene in found]


class Identity(L.LightningModule):
    def on_predict_start(self):
        self.stitcher, self.most = tvdata.Stitcher(), 0

    def predict_step(self, batch):
        finished = self.stitcher.add(batch, batch["image"])
        self.most = max(self.most, len(self.stitcher.unfinished))
        return finished


def test_the_identity_returns_each_scene_exactly_through_a_trainer():
    model = Identity()
    found = [each for step in L.Trainer(**QUIET).predict(model, datamodule=module()) for each in step]
    assert [index for index, _ in found] == list(range(len(SCENES)))
    assert all(torch.equal(scene, SCENES[index]) for index, scene in found)
    assert model.most == 1


@pytest.mark.slow
def test_each_scene_comes_out_on_one_rank(tmp_path, monkeypatch):
    for name, value in (LOOPBACK | {"MASTER_PORT": str(free_port())}).items():
        monkeypatch.setenv(name, value)
    run_together([[sys.executable, "-m", "tests.scenes.test_stitcher", tmp_path]], tmp_path / "log")
    for rank in range(3):
        found = torch.load(tmp_path / f"{rank}.pt")
        assert [index for index, _ in found] == list(range(rank, len(SCENES), 3))
        assert all(torch.equal(scene, SCENES[index]) for index, scene in found)


def test_flips_turns_and_padding_are_undone_exactly():
    steps = [T.RandomHorizontalFlip(), T.RandomRotate90(), T.Pad(3, padding_mode="reflect"), T.PadToLargest()]
    assert all(map(torch.equal, stitched(module(steps)), SCENES))


def test_overlaps_fade_from_one_tile_to_the_next():
    data = module(scenes=[torch.zeros(1, 32, 56)], overlap=8)
    (scene,) = stitched(
        data, lambda batch: torch.ones_like(batch["image"]) * batch["tvdata"]["index"].view(-1, 1, 1, 1)
    )
    expected = ((torch.arange(56) + 0.5 - 24) / 8).clamp(0, 1)
    torch.testing.assert_close(scene, expected.expand(1, 32, 56))
    (ids,) = stitched(
        data, lambda batch: (batch["tvdata"]["index"] * 4 + 3).view(-1, 1, 1).expand(-1, 32, 32)
    )
    assert torch.equal(ids, torch.where(expected > 0.5, 7, 3).expand(32, 56))


def test_infinite_and_half_precision_values_survive():
    def predict(batch):
        return batch["image"].masked_fill(batch["image"] < 0.5, -torch.inf).bfloat16()

    for scene, source in zip(stitched(module(), predict), SCENES, strict=True):
        assert torch.equal(scene, predict({"image": source}).float())


def test_larger_predictions_make_a_larger_scene():
    def doubled(pixels):
        return pixels.repeat_interleave(2, -1).repeat_interleave(2, -2)

    found = stitched(
        module([T.RandomVerticalFlip(), T.PadToLargest()]), lambda batch: doubled(batch["image"])
    )
    assert all(map(torch.equal, found, map(doubled, SCENES)))


@pytest.mark.filterwarnings("ignore:The transforms have cropped")
@pytest.mark.parametrize(("transforms", "stride"), [([], 4), ([T.Resize(48)], 1), ([T.CenterCrop(28)], 1)])
def test_other_resolutions_and_crops_land_in_place(transforms, stride):
    ramp = torch.from_numpy(np.indices((70, 90), np.float32)) / 100
    (scene,) = stitched(module(transforms, [ramp], 16), lambda batch: avg_pool2d(batch["image"], stride))
    torch.testing.assert_close(scene[:, 2:-2, 2:-2], ramp[:, 2:-2, 2:-2], atol=0.002, rtol=0)


@pytest.mark.filterwarnings("error:The transforms have cropped")
def test_pixels_that_no_tile_showed_are_reported():
    scenes = [torch.ones(1, 32, 64)]
    with pytest.warns(UserWarning, match="cropped pixels out of all their tiles"):
        (scene,) = stitched(module([T.CenterCrop(28)], scenes, 0))
    assert scene.sum() == 2 * 28 * 28
    assert stitched(module([T.Resize(21), T.Pad(3)], scenes, 0))[0].all()


def test_filler_is_left_out():
    stitcher, batch = tvdata.Stitcher(), next(module(scenes=SCENES[3:4] * 3).batches("predict"))
    batch["tvdata"]["filler"][1] = True
    assert [index for index, _ in stitcher.add(batch, batch["image"])] == [0, 2]


def test_misuse_is_refused():
    stitcher, (first, second, *_) = tvdata.Stitcher(), module().batches("predict")
    stitcher.add(first, first["image"])
    for batch, values, message in [
        (first, first["image"], "was added before"),
        (second, second["image"][:, :1], r"earlier ones made it \(2, 70, 90\)"),
        (second, second["image"][:2], "with B = 3, not shape"),
        (second, second["image"][..., 2:-2, 2:-2], "28x28, which is neither"),
        ((second["image"],), second["image"], "Predict on sources.Tiles"),
    ]:
        with pytest.raises(ValueError, match=message):
            stitcher.add(batch, values)


if __name__ == "__main__":
    trainer = L.Trainer(devices=3, strategy="ddp", **QUIET)
    steps = trainer.predict(Identity(), datamodule=module([T.PadToLargest()], backend="torch", batch_size=2))
    torch.save([each for step in steps for each in step], Path(sys.argv[1], f"{trainer.global_rank}.pt"))
