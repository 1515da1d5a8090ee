"""A tiny data module, a model that notes what it is given, and a quiet Trainer."""

import inspect

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from PIL import Image
from torch.optim.lr_scheduler import OneCycleLR
from torch.utils.data import TensorDataset

import tvdata
from tvdata import transforms as T

PIXELS = torch.randint(0, 256, (11, 3, 8, 8), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
DATA = TensorDataset(PIXELS, torch.arange(11) % 2)
# Lightning 2.5 has no such argument, and unpickles anything.
WEIGHTS_ONLY = {"weights_only": True} if "weights_only" in inspect.signature(Trainer.fit).parameters else {}


def module(**options):
    defaults = {
        "train": DATA,
        "val": TensorDataset(*DATA[:1]),
        "train_transforms": [T.RandomCrop(4)],
        "batch_size": 4,
    }
    return tvdata.DataModule(**{**defaults, "num_workers": 0, "backend": "torch", **options})


def trainer(**options):
    quiet = dict.fromkeys(
        ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
    )
    return Trainer(**{"accelerator": "cpu", "num_sanity_val_steps": 0, **quiet, **options})


def rows(batch):
    about = batch["tvdata"]
    real = ~about["filler"]
    return sorted(zip(about["index"][real].tolist(), batch["image"][real].flatten(1).tolist(), strict=True))


class Model(LightningModule):
    def __init__(self, one_cycle=False, fail_at=None):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))
        self.one_cycle, self.fail_at = one_cycle, fail_at
        self.steps, self.clock, self.validated = [], [], []

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=0.1)
        if not self.one_cycle:
            return optimizer
        cycle = OneCycleLR(optimizer, 0.1, total_steps=self.trainer.estimated_stepping_batches)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": cycle, "interval": "step"}}

    def training_step(self, batch, batch_idx):
        if len(self.steps) == self.fail_at:
            raise RuntimeError("planned failure")
        self.steps.append(rows(batch))
        rate = self.optimizers().param_groups[0]["lr"]
        self.clock.append((self.current_epoch, batch_idx, self.global_step, rate))
        self.image_dtype = batch["image"].dtype
        return self.weight * batch["image"].mean()

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        self.validated += [(dataloader_idx, index) for index, _ in rows(batch)]

    def predict_step(self, batch):
        return batch["tvdata"]["index"].tolist()


class SaveEverywhere(Callback):
    """Writes a checkpoint at each hook where people do, and notes how many steps had run."""

    def __init__(self, folder):
        self.folder, self.saved = folder, []
        folder.mkdir(exist_ok=True)

    def save(self, trainer, model, *_):
        path = self.folder / f"{len(self.saved)}.ckpt"
        trainer.save_checkpoint(path)
        self.saved.append((path, len(model.steps)))

    on_train_batch_end = on_validation_end = on_train_epoch_end = on_exception = save


class SaveAtStartsToo(SaveEverywhere):
    on_train_epoch_start = on_train_batch_start = on_validation_start = SaveEverywhere.save


def fit(dm, model=None, ckpt_path=None, **options):
    model = Model() if model is None else model
    trainer(**options).fit(model, datamodule=dm, ckpt_path=ckpt_path, **WEIGHTS_ONLY)
    return model


def epochs(dm, count):
    return [rows(batch) for epoch in range(count) for batch in dm.batches("train", epoch=epoch)]


def write_photos(folder):
    """Write `PIXELS` as a class folder, in which sample `i` is the file `i.png`, with two digits."""
    (folder / "a").mkdir(parents=True)
    for index, image in enumerate(PIXELS):
        Image.fromarray(image.permute(1, 2, 0).numpy()).save(folder / "a" / f"{index:02}.png")
    return folder
