"""FixMatch, which trains on a few labelled images and many unlabelled ones.

python examples/fixmatch.py [CHECKPOINT]
"""

import sys
from typing import Any

import lightning as L
import torch
from common import Batch, Recipe, backbone, mean_where
from torch import Tensor, nn
from torchmetrics import MeanMetric

import tvdata
from tvdata import transforms as T
from tvdata.cli.shapes import Shapes


class FixMatch(Recipe):
    """Teaches each strongly augmented image the class that the model confidently gives its weak twin."""

    def __init__(self, classes: int, threshold: float = 0.9) -> None:
        super().__init__(lr=0.02)
        pool = [nn.AdaptiveMaxPool2d(1), nn.Flatten()]
        self.network = nn.Sequential(backbone(32, stride=4), *pool, nn.Linear(32, classes))
        self.threshold, self.accuracy = threshold, MeanMetric()

    def training_step(self, batch: Batch) -> Tensor:
        labelled, unlabelled = batch["labelled"], batch["unlabelled"]
        images = [labelled["image"], *(unlabelled["views"][name][0]["image"] for name in ("weak", "strong"))]
        own, weak, strong = self.network(torch.cat(images)).split([len(each) for each in images])
        confidence, guess = weak.detach().softmax(1).max(1)
        losses = nn.functional.cross_entropy(strong, guess, reduction="none") * (confidence >= self.threshold)
        known = nn.functional.cross_entropy(own, labelled["label"], reduction="none")
        return mean_where(known, ~labelled["tvdata"]["filler"]) + mean_where(
            losses, ~unlabelled["tvdata"]["filler"]
        )

    def validation_step(self, batch: Batch) -> None:
        hits = self.network(batch["image"]).argmax(1) == batch["label"]
        self.accuracy.update(hits, weight=~batch["tvdata"]["filler"])
        self.log("val/accuracy", self.accuracy, batch_size=len(hits), prog_bar=True)


def data(labelled: int = 64, unlabelled: int = 1024) -> tvdata.Combined:
    weak = [T.RandomResizedCrop(32, scale=(0.7, 1)), T.RandomHorizontalFlip()]
    strong = [*weak, T.RandomRotation(180), T.ColorJitter(0.4, 0.4, 0.4, 0.5)]
    shared: dict[str, Any] = {"normalize": "imagenet", "num_workers": 0}
    few = tvdata.DataModule(
        train=Shapes(labelled),
        val=Shapes(128, seed=1),
        train_transforms=weak,
        eval_transforms=[T.Resize((32, 32))],
        batch_size=16,
        **shared,
    )
    views = T.Views({"weak": weak, "strong": strong})
    many = tvdata.DataModule(
        train=Shapes(unlabelled, seed=2), train_transforms=[views], batch_size=32, **shared
    )
    return tvdata.Combined({"labelled": few, "unlabelled": many})


if __name__ == "__main__":
    L.seed_everything(0)
    trainer = L.Trainer(max_epochs=5, logger=False)
    trainer.fit(FixMatch(classes=4), datamodule=data(), ckpt_path=sys.argv[1] if sys.argv[1:] else None)
    trainer.print(f"val/accuracy: {trainer.callback_metrics['val/accuracy']:.1%}")
