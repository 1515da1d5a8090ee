"""Moves a project from torchvision's transforms and DataLoader to tvdata. Needs torchvision.

python examples/from_torchvision.py [FOLDER]
"""

import sys

import lightning as L
import torch
from generated import Single
from own_app.classification import Classifier
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import tvdata
from tvdata import transforms as T

# The project's pipelines stay as they were.
TO_TENSOR = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5] * 3, [0.25] * 3)]
TRAIN = v2.Compose([v2.RandomResizedCrop(32, scale=(0.5, 1)), v2.RandomHorizontalFlip(), *TO_TENSOR])
EVAL = v2.Compose([v2.Resize(36), v2.CenterCrop(32), *TO_TENSOR])


def main(folder: str | None = None) -> None:
    L.seed_everything(0)
    train_transforms, normalize = T.from_torchvision(TRAIN)
    eval_transforms, _ = T.from_torchvision(EVAL)

    # Before: DataLoader(ImageFolder(folder, transform=TRAIN), batch_size=32, shuffle=True)
    data = tvdata.DataModule(
        train=ImageFolder(folder) if folder else Single(count=640, size=32),  # no transform= any more
        val_fraction=0.2,
        train_transforms=train_transforms,
        eval_transforms=eval_transforms,
        normalize=normalize,
        batch_size=32,
        num_workers="auto" if folder else 0,
    )

    # Before: images, labels = batch. The model now reads batch["image"] and batch["label"].
    model = Classifier(len(data.classes or ()), widths=[16, 32, 64], lr=0.003)
    trainer = L.Trainer(max_epochs=3, devices=1, callbacks=[tvdata.ChannelsLast()])
    trainer.fit(model, datamodule=data)
    trainer.print(f"val/accuracy: {trainer.callback_metrics['val/accuracy']:.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
