"""Tiny datasets and Trainer runs, in a module that spawned processes can import."""

import numpy as np
from lightning.pytorch import LightningModule, Trainer
from PIL import Image
from torch import nn, ones, optim
from torch.utils.data import Dataset, IterableDataset

import tvdata
from tests.helpers import noise


def sample(number):
    return {"image": noise(8, 8, seed=number), "label": number}


class Numbered(Dataset):
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return sample(index)


class Naive(IterableDataset):
    """Knows nothing of workers or ranks."""

    def __init__(self, count):
        self.count = count

    def __iter__(self):
        return map(sample, range(self.count))


def photos(root, count, suffix="jpg"):
    """Write `count` files of one class, and return their paths in the order of their indices."""
    (root / "cats").mkdir(parents=True)
    paths = [root / "cats" / f"{number:03}.{suffix}" for number in range(count)]
    for number, path in enumerate(paths):
        Image.fromarray(noise(24, 24, seed=number)).save(path)
    return paths


def module(train=None, **options):
    return tvdata.DataModule(
        train=train, **{"batch_size": 4, "num_workers": 0, "backend": "torch", **options}
    )


def trainer(**options):
    quiet = ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"]
    defaults = {"accelerator": "cpu", "max_epochs": 1, "num_sanity_val_steps": 0}
    return Trainer(**{**defaults, **dict.fromkeys(quiet, False), **options})


class Model(LightningModule):
    """Notes each training batch as plain values, and then calls `then` with itself."""

    def __init__(self, then=None, estimate=False):
        super().__init__()
        self.weight = nn.Parameter(ones(()))
        self.then, self.estimate, self.steps, self.validated = then, estimate, [], []

    def configure_optimizers(self):
        if self.estimate:
            assert self.trainer.estimated_stepping_batches
        return optim.SGD(self.parameters(), lr=0.1)

    def training_step(self, batch):
        image = batch["img" if "img" in batch else "image"]
        about = {key: batch["tvdata"][key].tolist() for key in ("index", "filler")}
        pixels = image.flatten(1).tolist()
        self.steps.append(
            {"epoch": self.current_epoch, "label": batch["label"].tolist(), "image": pixels, **about}
        )
        if self.then:
            self.then(self)
        return self.weight * image.mean()

    def validation_step(self, batch):
        self.validated += self.predict_step(batch)

    def predict_step(self, batch):
        return batch["label"][~batch["tvdata"]["filler"]].tolist()


def fit(datamodule, model=None, ckpt_path=None, **options):
    model = model or Model()
    trainer(**options).fit(model, datamodule=datamodule, ckpt_path=ckpt_path)
    return model.steps


def real(steps, key="label", epoch=0):
    """The values of `key` in the rows of `epoch` that are not filler."""
    rows = [np.array(step[key])[~np.array(step["filler"])] for step in steps if step["epoch"] == epoch]
    return np.concatenate(rows).tolist()


def starting_by(method, datamodule):
    """Make `datamodule` start its training workers by `method`."""
    make = datamodule.train_dataloader

    def train_dataloader():
        loader = make()
        loader.multiprocessing_context = method
        return loader

    datamodule.train_dataloader = train_dataloader
    return datamodule
