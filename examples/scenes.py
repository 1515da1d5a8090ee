"""Segmentation of large scenes. It trains on random windows, and scores the mean IoU of stitched scenes.

python examples/scenes.py
"""

import hydra
import lightning as L
from common import Batch, Recipe, convolution, fit, mean_where
from omegaconf import DictConfig
from torch import Tensor, nn
from torchmetrics.classification import MulticlassJaccardIndex

import tvdata


class Mapper(Recipe):
    def __init__(self, bands: int, num_classes: int, ignore_index: int, width: int, lr: float) -> None:
        super().__init__(lr)
        self.ignore_index = ignore_index
        self.network = nn.Sequential(
            convolution(bands, width), convolution(width, width, dilation=2), nn.Conv2d(width, num_classes, 1)
        )
        self.miou = MulticlassJaccardIndex(num_classes, ignore_index=ignore_index)

    def training_step(self, batch: Batch) -> Tensor:
        logits, truth = self.network(batch["image"]), batch["mask"]
        losses = nn.functional.cross_entropy(logits, truth, ignore_index=self.ignore_index, reduction="none")
        return mean_where(losses, (truth != self.ignore_index) & ~batch["tvdata"]["filler"][:, None, None])

    def on_validation_epoch_start(self) -> None:
        self.scores, self.truths = tvdata.Stitcher(self.device), tvdata.Stitcher(self.device)

    def validation_step(self, batch: Batch) -> None:
        scores = self.scores.add(batch, self.network(batch["image"]).softmax(1))
        for (_, scene), (_, truth) in zip(scores, self.truths.add(batch, batch["mask"]), strict=True):
            self.miou.update(scene.argmax(0), truth)

    def on_validation_epoch_end(self) -> None:
        self.log("val/miou", self.miou.compute(), prog_bar=True)
        self.miou.reset()


@hydra.main("conf", "scenes", version_base="1.3")
def main(cfg: DictConfig) -> None:
    L.seed_everything(cfg.seed)
    data = hydra.utils.instantiate(cfg.data)
    if not data.num_classes:
        raise ValueError("Name the masks' ids in order, as in 'data.train.classes=[water,field,forest]'.")
    bands = next(data.batches("train"))["image"].shape[1]
    fit(cfg, Mapper(bands, data.num_classes, **cfg.model), data)


if __name__ == "__main__":
    main()
