"""Trains on two ranks, each of which writes the paths that it saw. Arguments: strategy, root, options."""

import json
import sys
from pathlib import Path

import lightning as L

import tvdata
from tvdata import sources
from tvdata import transforms as T
from tvdata.cli.models import SmallClassifier


class Paths(L.Callback):
    def __init__(self):
        self.seen = []

    def on_train_batch_start(self, trainer, model, batch, index):
        self.seen += batch["path"]

    def on_train_end(self, trainer, model):
        Path(f"{trainer.global_rank}.json").write_text(json.dumps(self.seen))


if __name__ == "__main__":
    strategy, root, options = sys.argv[1:]
    photos = sources.ImageFolder(root, storage_options=json.loads(options))
    data = tvdata.DataModule(
        train=photos, train_transforms=[T.Resize((16, 16))], batch_size=3, num_workers=1, backend="torch"
    )
    trainer = L.Trainer(
        accelerator="cpu", devices=2, strategy=strategy, max_epochs=1, logger=False, callbacks=[Paths()]
    )
    trainer.fit(SmallClassifier(photos.classes, width=2), data)
