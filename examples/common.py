"""What the recipes share: a small network, an optimiser and the call to fit."""

from typing import Any

import lightning as L
import torch
from hydra.utils import instantiate
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from omegaconf import DictConfig
from torch import Tensor, nn

import tvdata

Batch = dict[str, Any]


def convolution(inputs: int, outputs: int, *, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, 3, stride, padding=dilation, dilation=dilation, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU())


def backbone(width: int, stride: int) -> nn.Sequential:
    """Return a network from RGB to `width` channels, at a `stride` of 4 or 8."""
    return nn.Sequential(
        convolution(3, width // 2, stride=2),
        convolution(width // 2, width, stride=2),
        convolution(width, width, stride=stride // 4),
        convolution(width, width, dilation=8 // stride),
    )


def mean_where(values: Tensor, counts: Tensor) -> Tensor:
    """Average the values that count. If none does, the result is a zero that still has a gradient."""
    return (values * counts).sum() / counts.sum().clamp(min=1)


class Recipe(L.LightningModule):
    """Trains with AdamW, under one cycle of the learning rate."""

    def __init__(self, lr: float) -> None:
        super().__init__()
        self.lr = lr

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = torch.optim.AdamW(self.parameters(), self.lr)
        steps = int(self.trainer.estimated_stepping_batches)
        cycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, self.lr, total_steps=steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": cycle, "interval": "step"}}


def fit(cfg: DictConfig, model: Recipe, data: tvdata.DataModule) -> None:
    """Train, and print the last validation's scores."""
    trainer = instantiate(cfg.trainer)
    trainer.fit(model, datamodule=data)
    for name, score in trainer.callback_metrics.items():
        trainer.print(f"{name}: {score:.1%}")
