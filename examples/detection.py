"""Object detection with torchvision's FCOS, scored by COCO's AP. Needs torchvision and pycocotools.

python examples/detection.py
"""

from itertools import compress

import hydra
import lightning as L
import torch
from common import Batch, Recipe, backbone, fit
from omegaconf import DictConfig
from torch import Tensor, nn
from torchmetrics.detection import MeanAveragePrecision
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.fcos import FCOS, FCOSHead

import tvdata


class Detector(Recipe):
    def __init__(self, num_classes: int, sides: list[int], width: int, lr: float) -> None:
        super().__init__(lr)
        features = backbone(width, stride=8)
        features.out_channels = width  # type: ignore[assignment]
        self.network: nn.Module = FCOS(
            features,
            num_classes,
            anchor_generator=AnchorGenerator(sizes=((8,),), aspect_ratios=((1.0,),)),
            head=FCOSHead(width, num_anchors=1, num_classes=num_classes, num_convs=1),
            # The batch is already resized and normalised, so FCOS must do neither.
            min_size=min(sides),
            max_size=max(sides),
            image_mean=[0, 0, 0],
            image_std=[1, 1, 1],
        )
        self.ap = MeanAveragePrecision()

    def training_step(self, batch: Batch) -> Tensor:
        real = ~batch["tvdata"]["filler"]
        rows = real | ~real.any()  # A batch of filler alone still takes its step, with no weight.
        targets = tvdata.to_targets(batch, label_offset=0)  # FCOS has no background class.
        losses = self.network(list(batch["image"][rows]), list(compress(targets, rows.tolist())))
        return torch.stack(list(losses.values())).sum().mul(real.any())

    def validation_step(self, batch: Batch) -> None:
        found = tvdata.to_original(batch, self.network(list(batch["image"])))
        truth = tvdata.to_original(batch, tvdata.to_targets(batch, label_offset=0))
        # The metric needs as many images on every rank, so filler stays in, as an image with nothing in it.
        for row in batch["tvdata"]["filler"].nonzero()[:, 0].tolist():
            for objects in (found, truth):
                objects[row] = {key: values[:0] for key, values in objects[row].items()}
        self.ap.update(found, truth)

    def on_validation_epoch_end(self) -> None:
        scores = self.ap.compute()
        self.ap.reset()
        for name, key in (("val/ap", "map"), ("val/ap50", "map_50")):
            self.log(name, float(scores[key]), prog_bar=True, sync_dist=True)


@hydra.main("conf", "detection", version_base="1.3")
def main(cfg: DictConfig) -> None:
    L.seed_everything(cfg.seed)
    data = hydra.utils.instantiate(cfg.data)
    sides = [cfg.augment.size] if isinstance(cfg.augment.size, int) else list(cfg.augment.size)
    fit(cfg, Detector(data.num_classes, sides, **cfg.model), data)


if __name__ == "__main__":
    main()
