"""Trains your own LightningModule on a folder of photos, one subfolder a class.

python examples/own_model.py photos
"""

import sys
from typing import Any

import lightning as L
import torch
from torch import nn
from torchmetrics import MeanMetric

import tvdata
from tvdata import sources
from tvdata import transforms as T


class Model(L.LightningModule):
    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.network = nn.Sequential(
            *(nn.Conv2d(3, 32, 4, stride=4), nn.ReLU()),
            *(nn.Conv2d(32, 64, 3, stride=2), nn.ReLU()),
            *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, num_classes)),
        )
        self.accuracy = MeanMetric()

    def training_step(self, batch: dict[str, Any]) -> torch.Tensor:
        real: torch.Tensor = ~batch["tvdata"]["filler"]  # Filler rows only even out the devices' shares.
        losses = nn.functional.cross_entropy(self.network(batch["image"]), batch["label"], reduction="none")
        return (losses * real).sum() / real.sum().clamp(min=1)

    def validation_step(self, batch: dict[str, Any]) -> None:
        hits = self.network(batch["image"]).argmax(1) == batch["label"]
        self.accuracy.update(hits, weight=~batch["tvdata"]["filler"])
        self.log("accuracy", self.accuracy, batch_size=len(hits), prog_bar=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=3e-3)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    L.seed_everything(0)
    data = tvdata.DataModule(
        train=sources.ImageFolder(sys.argv[1]),
        val_fraction=0.2,
        train_transforms=[T.RandomResizedCrop(96), T.RandomHorizontalFlip()],
        eval_transforms=[T.Resize(112), T.CenterCrop(96)],
        normalize="imagenet",
        batch_size=16,
    )
    trainer = L.Trainer(max_epochs=5, devices=1, callbacks=[tvdata.ChannelsLast()])
    trainer.fit(Model(len(data.classes or ())), datamodule=data)
    print(f"accuracy: {trainer.callback_metrics['accuracy']:.1%}")
