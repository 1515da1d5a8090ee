"""From a table with patient ids, through grouped folds, to out-of-fold predictions and a submission file.

python examples/folds.py [FOLDER]

FOLDER holds train.csv, with the columns image, label and patient, and test.csv, with the column image.
Without one, such a folder is generated. The results are out_of_fold.csv and submission.csv.
"""

import sys
from pathlib import Path

import lightning as L
import numpy as np
import pandas as pd
import torch
from common import Batch, Recipe, backbone
from PIL import Image
from torch import Tensor, nn

import tvdata
from tvdata import sources
from tvdata import transforms as T
from tvdata.cli.shapes import Shapes

FOLDS, EPOCHS = 3, 6


class Classifier(Recipe):
    def __init__(self, classes: int) -> None:
        super().__init__(lr=0.02)
        pool = [nn.AdaptiveMaxPool2d(1), nn.Flatten()]
        self.network = nn.Sequential(backbone(32, stride=4), *pool, nn.Linear(32, classes))

    def training_step(self, batch: Batch) -> Tensor:
        return nn.functional.cross_entropy(self.network(batch["image"]), batch["label"])

    def predict_step(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the samples' places in their table, and scores averaged over each image and its mirror."""
        scores = [self.network(each).softmax(1) for each in (batch["image"], batch["image"].flip(-1))]
        return batch["tvdata"]["index"], (scores[0] + scores[1]) / 2


def generate(folder: Path) -> Path:
    """Write 600 pictures of 150 patients to train on, and 60 to predict."""
    folder.mkdir(exist_ok=True)
    shapes, rows = Shapes(660), []
    for number in range(len(shapes)):
        sample = shapes[number]
        Image.fromarray(sample["image"]).save(folder / f"{number}.png")
        rows.append((f"{number}.png", shapes.classes[sample["label"]], f"p{number % 150}"))
    table = pd.DataFrame(rows, columns=["image", "label", "patient"])
    table[:600].to_csv(folder / "train.csv", index=False)
    table[600:][["image"]].to_csv(folder / "test.csv", index=False)
    return folder


def main(folder: Path) -> None:
    L.seed_everything(0)
    train, test = sources.Table(folder / "train.csv"), sources.Table(folder / "test.csv", label=None)
    classes = train.classes or []
    out_of_fold, submission = np.zeros((len(train), len(classes))), np.zeros((len(test), len(classes)))
    fold_of = np.full(len(train), -1)
    for fold in range(FOLDS):
        data = tvdata.DataModule(
            train=train,
            groups="patient",
            folds=FOLDS,
            fold=fold,
            predict="val",
            train_transforms=[T.RandomResizedCrop(32, scale=(0.7, 1)), T.RandomHorizontalFlip()],
            eval_transforms=[T.Resize((32, 32))],
            normalize="imagenet",
        )
        model = Classifier(len(classes))
        trainer = L.Trainer(max_epochs=EPOCHS, devices=1, logger=False, enable_checkpointing=False)
        trainer.fit(model, datamodule=data)
        rows, scores = predictions(trainer, model, data)
        out_of_fold[rows], fold_of[rows] = scores, fold
        data.predict = test
        rows, scores = predictions(trainer, model, data)
        submission[rows] += scores / FOLDS

    known = {name: train.column(name) for name in ("image", "patient", "label")}
    table = pd.DataFrame(known | {"fold": fold_of, "prediction": np.take(classes, out_of_fold.argmax(1))})
    table.to_csv("out_of_fold.csv", index=False)
    answers = {"image": test.column("image"), "label": np.take(classes, submission.argmax(1))}
    pd.DataFrame(answers).to_csv("submission.csv", index=False)
    print(f"val/accuracy: {(out_of_fold.argmax(1) == train.labels).mean():.1%}")


def predictions(trainer: L.Trainer, model: Classifier, data: tvdata.DataModule) -> tuple[np.ndarray, ...]:
    batches = trainer.predict(model, datamodule=data) or []
    return tuple(torch.cat(parts).numpy() for parts in zip(*batches, strict=True))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else generate(Path("generated")))
