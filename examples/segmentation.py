"""Semantic segmentation, scored by the mean IoU of the classes.

python examples/segmentation.py
"""

import hydra
import lightning as L
from common import Batch, Recipe, backbone, fit, mean_where
from omegaconf import DictConfig
from torch import Tensor, nn
from torchmetrics.classification import MulticlassJaccardIndex


class Segmenter(Recipe):
    def __init__(self, num_classes: int, ignore_index: int, width: int, lr: float) -> None:
        super().__init__(lr)
        self.ignore_index = ignore_index
        self.network = nn.Sequential(backbone(width, stride=4), nn.Conv2d(width, num_classes, 1))
        self.miou = MulticlassJaccardIndex(num_classes, ignore_index=ignore_index)

    def forward(self, images: Tensor) -> Tensor:
        return nn.functional.interpolate(self.network(images), images.shape[-2:], mode="bilinear")

    def truth(self, batch: Batch) -> Tensor:
        """Return the masks, with filler rows ignored as padding already is."""
        masks: Tensor = batch["mask"]
        return masks.masked_fill(batch["tvdata"]["filler"][:, None, None], self.ignore_index)

    def training_step(self, batch: Batch) -> Tensor:
        logits, truth = self(batch["image"]), self.truth(batch)
        losses = nn.functional.cross_entropy(logits, truth, ignore_index=self.ignore_index, reduction="none")
        return mean_where(losses, truth != self.ignore_index)

    def validation_step(self, batch: Batch) -> None:
        self.miou.update(self(batch["image"]).argmax(1), self.truth(batch))
        self.log("val/miou", self.miou, batch_size=len(batch["image"]), prog_bar=True)


@hydra.main("conf", "segmentation", version_base="1.3")
def main(cfg: DictConfig) -> None:
    L.seed_everything(cfg.seed)
    data = hydra.utils.instantiate(cfg.data)
    if not data.num_classes:
        raise ValueError("Name the masks' ids in order, as in 'data.train.classes=[ground,road,car]'.")
    fit(cfg, Segmenter(data.num_classes, **cfg.model), data)


if __name__ == "__main__":
    main()
