"""Classification as a Hydra app of your own. Copy this folder anywhere: it needs only tvdata installed.

python examples/own_app/classification.py
"""

from itertools import pairwise
from typing import Any

import hydra
import lightning as L
import torch
from omegaconf import DictConfig
from torch import Tensor, nn
from torchmetrics import MeanMetric

import tvdata


class Classifier(L.LightningModule):
    def __init__(self, num_classes: int, widths: list[int], lr: float) -> None:
        super().__init__()
        self.lr = lr
        self.network = nn.Sequential()
        for inputs, outputs in pairwise([3, *widths]):
            self.network += nn.Sequential(
                nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2), nn.BatchNorm2d(outputs), nn.ReLU()
            )
        self.network += nn.Sequential(nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(outputs, num_classes))
        self.accuracy = MeanMetric()

    def training_step(self, batch: dict[str, Any]) -> Tensor:
        real: Tensor = ~batch["tvdata"]["filler"]  # Filler rows only even out the devices' shares.
        losses = nn.functional.cross_entropy(self.network(batch["image"]), batch["label"], reduction="none")
        return (losses * real).sum() / real.sum().clamp(min=1)

    def validation_step(self, batch: dict[str, Any]) -> None:
        hits = self.network(batch["image"]).argmax(1) == batch["label"]
        self.accuracy.update(hits, weight=~batch["tvdata"]["filler"])
        self.log("val/accuracy", self.accuracy, batch_size=len(hits), prog_bar=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), self.lr)


@hydra.main(".", "config", version_base="1.3")
def main(cfg: DictConfig) -> None:
    L.seed_everything(cfg.seed)
    data = hydra.utils.instantiate(cfg.data)
    trainer = L.Trainer(**cfg.trainer, callbacks=[tvdata.ChannelsLast()])
    trainer.fit(Classifier(data.num_classes, **cfg.model), datamodule=data)
    trainer.print(f"val/accuracy: {trainer.callback_metrics['val/accuracy']:.1%}")


if __name__ == "__main__":
    main()
