import random
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.loggers import CSVLogger, MLFlowLogger, TensorBoardLogger, WandbLogger
from PIL import Image
from torch.utils.data import IterableDataset

import tvdata
from tvdata import transforms as T
from tvdata.preview import overlays, sheet


def noise(count=6, channels=3, **extra):
    pixels = np.random.default_rng(0).integers(0, 256, (count, 64, 64, channels), np.uint8)
    return [{"image": image, "label": index % 2, **extra} for index, image in enumerate(pixels)]


def module(train, *transforms, **options):
    options = {"num_workers": 0, "backend": "torch", "batch_size": 6} | options
    return tvdata.DataModule(train=train, train_transforms=transforms, **options)


@pytest.fixture
def tiles(monkeypatch):
    """Previews a data module, and returns the rows of tiles that went on the sheet."""
    seen, arrange = [], sheet.arrange
    monkeypatch.setattr(sheet, "arrange", lambda rows: seen.append(rows) or arrange(rows))

    def preview(data, **options):
        data.preview(**{"size": 64} | options)
        return seen[-1]

    return preview


@pytest.mark.parametrize("channels, planes", [(1, [0, 0, 0]), (3, [0, 1, 2]), (6, [0, 1, 2])])
@pytest.mark.parametrize("own", [False, True])
def test_the_sheet_shows_pixels_with_normalisation_undone(tmp_path, channels, planes, own):
    samples, normalize = noise(channels=channels), {"mean": [0.4] * channels, "std": 0.2}
    options = {"fields": {"image": {"normalize": normalize}}} if own else {"normalize": normalize}
    data = module(samples, T.RandomHorizontalFlip(1), dtype="bfloat16", **options)
    picture = data.preview(samples=[3], draws=1, size=64, path=tmp_path / "new" / "sheet.png")
    assert picture._repr_png_()
    row = np.array(Image.open(tmp_path / "new" / "sheet.png"))[25:89]
    np.testing.assert_array_equal(row[:, 8:72], samples[3]["image"][..., planes])
    np.testing.assert_array_equal(row[:, 96:160], samples[3]["image"][:, ::-1, planes])


def test_the_first_draw_is_the_one_that_training_sees(tiles):
    data = module(noise(), T.RandomResizedCrop(64), shuffle=False)
    (row,) = tiles(data, samples=[2], epoch=3)
    trained = next(data.batches("train", epoch=3))["image"][2].permute(1, 2, 0) * 255
    np.testing.assert_allclose(np.array(row[1].picture), trained, atol=0.51)
    assert len({tile.picture.tobytes() for tile in row}) == 6


def test_targets_are_drawn_where_the_flip_took_them(tiles):
    masks, mask = np.zeros((1, 64, 64), bool), np.zeros((64, 64), np.uint8)
    masks[0, 30:40, 8:18], mask[56:, :4] = True, 2
    targets = {
        "boxes": [[4, 24, 24, 44]],
        "labels": [1],
        "masks": masks,
        "keypoints": [[[40, 8, 1], [9, 2, 0]]],
    }
    sample = {"image": np.zeros((64, 64, 2), np.uint8), "mask": mask, **targets}
    (row,) = tiles(module([sample], T.RandomHorizontalFlip(1)), draws=1)
    for pixels in (np.array(row[0].picture), np.array(row[1].picture)[:, ::-1]):
        assert tuple(pixels[35, 4]) == tuple(pixels[35, 23]) == overlays.colour(1)
        np.testing.assert_allclose(pixels[35, 12], np.multiply(overlays.colour(1), 0.35), atol=1)
        assert pixels[63, 0].any() and pixels[8, 40].any()
        assert not pixels[35, 21].any() and not pixels[2, 9].any()


def test_captions_name_classes_and_their_shares(tiles):
    class Pets(list):
        classes = ("cat", "dog")

    rows = tiles(module(Pets(noise()), T.MixUp(alpha=20.0)), samples=[1, 0])
    assert [row[0].caption for row in rows] == [["#1  64x64  dog"], ["#0  64x64  cat"]]
    mixed = [dict(map(str.split, tile.caption)) for row in rows for tile in row[1:] if len(tile.caption) == 2]
    assert mixed
    assert all(int(shares["cat"][:-1]) + int(shares["dog"][:-1]) == 100 for shares in mixed)


def test_views_keep_their_relative_size_and_each_field_has_a_row(tiles):
    views = T.Views({"big": [T.RandomCrop(32)], "small": [T.RandomCrop(16)]}, counts={"big": 1, "small": 2})
    depth = np.linspace(5, 9, 64 * 64, dtype=np.float32).reshape(64, 64)
    images, depths = tiles(module(noise(depth=depth), views, fields={"depth": "dense"}), samples=1, draws=1)
    assert [(tile.title, tile.picture.width) for tile in images[1:]] == [("big", 64), *[("small", 32)] * 2]
    assert depths[0].picture.getextrema() == ((0, 255),) * 3


class Stream(IterableDataset):
    def __iter__(self):
        return (sample | {"luck": random.random() + np.random.rand() + torch.rand(1)} for sample in noise())


def test_generators_and_stateful_transforms_are_left_alone():
    norm = torch.nn.BatchNorm2d(3)
    data = module(Stream(), T.Batched(norm))

    def state():
        return (
            random.getstate(),
            repr(np.random.get_state()),
            torch.get_rng_state().tolist(),
            data.state_dict(),
        )

    before = state()
    assert data.preview(size=32) == data.preview(size=32)
    assert state() == before
    assert norm.num_batches_tracked == 0


def test_unreadable_samples_are_passed_over_only_on_request(tiles, tmp_path):
    samples = [{"image": tmp_path / "gone.png", "label": 0}, *noise(2)]
    assert len(tiles(module(samples, on_error="skip"))) == 2
    with pytest.raises(tvdata.SampleError, match=r"gone\.png"):
        module(samples).preview()


@pytest.mark.parametrize(
    "options, message",
    [
        ({"samples": [9]}, "samples names 9, which is not in this split"),
        ({"samples": []}, "samples is empty"),
        ({"draws": 0}, "draws"),
        ({"split": "val"}, "no val data"),
        ({"path": "sheet"}, "does not name an image file"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        module(noise()).preview(**options)


class Recorder(LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.zeros(1)), []

    def training_step(self, batch):
        self.seen.append(batch["image"] + torch.rand(1))
        return self.weight.sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0)


def fit(folder, logger, *callbacks):
    torch.manual_seed(0)
    model, data = Recorder(), module(noise(), T.RandomResizedCrop(16))
    quiet = dict.fromkeys(("enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    options = {"accelerator": "cpu", "max_epochs": 3, "default_root_dir": folder, **quiet}
    Trainer(logger=logger, callbacks=list(callbacks), **options).fit(model, datamodule=data)
    return torch.stack(model.seen), data


@pytest.mark.parametrize("csv", [False, True])
def test_the_callback_saves_files_and_changes_no_batch(tmp_path, csv):
    logger = csv and CSVLogger(tmp_path, "logs")
    seen, data = fit(tmp_path, logger, tvdata.LogPreview(size=32, every_n_epochs=2))
    assert torch.equal(seen, fit(tmp_path, False)[0])
    files = sorted((tmp_path / ("logs/version_0" if csv else "") / "preview").iterdir())
    assert [file.name for file in files] == ["train-epoch-0.png", "train-epoch-2.png"]
    assert Image.open(files[1]).tobytes() == data.preview(size=32, epoch=2).tobytes()


def test_tensorboard_gets_the_picture(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    logger = TensorBoardLogger(tmp_path)
    _, data = fit(tmp_path, logger, tvdata.LogPreview(size=32))
    (image,) = events.EventAccumulator(logger.log_dir).Reload().Images("preview/train")
    assert (image.width, image.height) == data.preview(size=32).size
    assert not list(tmp_path.rglob("*.png"))


@pytest.mark.parametrize("rank_zero", [True, False])
def test_wandb_and_mlflow_get_the_picture_from_rank_zero_alone(rank_zero):
    wandb, mlflow, data = MagicMock(spec=WandbLogger), MagicMock(spec=MLFlowLogger), module(noise())
    trainer = MagicMock(datamodule=data, loggers=[wandb, mlflow], current_epoch=0, global_step=7)
    trainer.is_global_zero, callback = rank_zero, tvdata.LogPreview(size=32)
    for hook in (callback.on_train_start, callback.on_train_epoch_start):
        hook(trainer, Recorder())
    assert wandb.log_image.call_count == mlflow.experiment.log_image.call_count == rank_zero
    if rank_zero:
        picture = data.preview(size=32)
        wandb.log_image.assert_called_with(key="preview/train", images=[picture], step=7)
        mlflow.experiment.log_image.assert_called_with(mlflow.run_id, picture, "preview/train-epoch-0.png")


def test_the_callback_needs_the_data_module():
    with pytest.raises(TypeError, match="datamodule=dm"):
        tvdata.LogPreview().on_train_start(Trainer(accelerator="cpu", logger=False), Recorder())
