"""The program of each rank in `test_devices.py`: `python -m tests.trainer.ranks FOLDER NODES DEVICES`."""

import os
import sys
from pathlib import Path

import torch
from lightning.fabric import Fabric
from lightning.pytorch import seed_everything
from lightning.pytorch.callbacks import BasePredictionWriter
from torch.utils.data import Subset
from torchmetrics import MeanMetric

from tests.trainer.runs import DATA, Model, SaveEverywhere, fit, module, rows, trainer


def every_other(dataset, epoch):
    return range(epoch, len(dataset) - 1 + epoch, 2)


SHAPED = [(DATA[n][0][:, : 4 + n % 3, : 8 - n % 4], n % 2) for n in range(len(DATA))]
SAMPLINGS = {
    "shuffled": {},
    "in order": {"shuffle": False},
    "weighted and repeated": {"sample_weights": "balanced", "repeats": 3},
    "sampler": {"sampler": every_other},
    "drop_last": {"drop_last": True},
    "by aspect": {"train": SHAPED, "batch_by": "aspect"},
}


class Scored(Model):
    def __init__(self):
        super().__init__()
        self.mean = MeanMetric()

    def test_step(self, batch, batch_idx, dataloader_idx=0):
        self.mean.update(batch["tvdata"]["index"], weight=~batch["tvdata"]["filler"])
        self.log("mean index", self.mean)

    def predict_step(self, batch):
        return batch["tvdata"]["index"].tolist(), batch["tvdata"]["filler"].tolist()


class Writer(BasePredictionWriter):
    def write_on_epoch_end(self, trainer, model, predictions, batch_indices):
        self.indices = batch_indices[0]


def main(folder, nodes, devices):
    options = {"strategy": "ddp", "num_nodes": nodes, "devices": devices}
    seen = {"calls": []}

    def download():
        seen["calls"].append(sys._getframe(1).f_code.co_name == "prepare_data")
        return DATA

    seed_everything(5 + int(os.environ.get("RANK", os.environ.get("LOCAL_RANK", 0))))
    dm = module(train=download, val={"all": DATA, "one": Subset(DATA, [0])}, batch_size=2, num_workers=1)
    model = fit(dm, max_epochs=2, **options)
    seen["own seeds"], seen["validated"] = model.steps, model.validated

    seed_everything(0)
    for name, sampling in SAMPLINGS.items():
        seen[name] = fit(module(batch_size=2, **sampling), max_epochs=2, **options).steps
    seen["overfit"] = fit(module(batch_size=2), max_epochs=2, overfit_batches=1, **options).steps

    saver = SaveEverywhere(folder)
    fit(module(batch_size=2), Model(one_cycle=True), callbacks=saver, max_steps=5, **options)
    seen["resumed"] = [
        (
            path.name,
            done,
            fit(module(batch_size=2), Model(one_cycle=True), path, max_steps=5, **options).steps,
        )
        for path, done in saver.saved
    ]
    seen["from one rank"] = fit(
        module(batch_size=2), None, folder / "alone/1.ckpt", max_epochs=2, **options
    ).steps

    dm, writer = module(test=DATA, predict=DATA, batch_size=2), Writer("epoch")
    seen["tested"] = trainer(**options).test(Scored(), datamodule=dm, verbose=False)
    seen["predicted"] = trainer(callbacks=writer, **options).predict(Scored(), datamodule=dm)
    seen["written"] = writer.indices

    fabric = Fabric(accelerator="cpu", **options)
    fabric.launch()
    dm = module(batch_size=2)
    loader = fabric.setup_dataloaders(dm.train_dataloader())
    seen["fabric"] = [rows(dm.finish(packed)) for _ in range(2) for packed in loader]
    seen["plain loop"] = [rows(batch) for epoch in range(2) for batch in dm.batches("train", epoch=epoch)]
    torch.save(seen, folder / f"rank{fabric.global_rank}.pt")
    fabric.barrier()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
