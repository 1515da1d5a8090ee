"""Object detection with torchvision's FCOS, scored by COCO's AP. Needs torchvision and pycocotools.

python examples/detection.py
"""

from itertools import compress
from typing import Any, Literal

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


def unchanged_input(size: int | list[int]) -> dict[str, Any]:
    """Return the arguments with which torchvision's detectors neither resize nor normalise a batch again."""
    sides = [size] if isinstance(size, int) else size
    return {"min_size": min(sides), "max_size": max(sides), "image_mean": [0, 0, 0], "image_std": [1, 1, 1]}


def fcos(num_classes: int, size: int | list[int], width: int) -> nn.Module:
    features = backbone(width, stride=8)
    features.out_channels = width  # type: ignore[assignment]
    network: nn.Module = FCOS(
        features,
        num_classes,
        anchor_generator=AnchorGenerator(sizes=((8,),), aspect_ratios=((1.0,),)),
        head=FCOSHead(width, num_anchors=1, num_classes=num_classes, num_convs=1),
        **unchanged_input(size),
    )
    return network


class Detector(Recipe):
    label_offset = 0  # FCOS has no background class.
    iou_type: Literal["bbox", "segm"] = "bbox"

    def __init__(self, network: nn.Module, lr: float) -> None:
        super().__init__(lr)
        self.network = network
        self.ap = MeanAveragePrecision(iou_type=self.iou_type)

    def detect(self, batch: Batch) -> list[Batch]:
        """Return what the network finds, in the source images' coordinates."""
        return tvdata.to_original(batch, self.network(list(batch["image"])))

    def training_step(self, batch: Batch) -> Tensor:
        real = ~batch["tvdata"]["filler"]
        rows = real | ~real.any()  # A batch of filler alone still takes its step, with no weight.
        targets = tvdata.to_targets(batch, label_offset=self.label_offset)
        losses = self.network(list(batch["image"][rows]), list(compress(targets, rows.tolist())))
        return torch.stack(list(losses.values())).sum().mul(real.any())

    def validation_step(self, batch: Batch) -> None:
        found = self.detect(batch)
        truth = tvdata.to_original(batch, tvdata.to_targets(batch, label_offset=self.label_offset))
        # The metric needs as many images on every rank, so filler stays in, as an image with nothing in it.
        for row in batch["tvdata"]["filler"].nonzero()[:, 0].tolist():
            for objects in (found, truth):
                objects[row] = {key: values[:0] for key, values in objects[row].items()}
        self.ap.update(found, truth)

    def on_validation_epoch_end(self) -> None:
        scores = self.ap.compute()
        self.ap.reset()
        for name, key in (("val/ap", "map"), ("val/ap50", "map_50")):
            score = max(float(scores[key]), 0.0)  # The metric gives -1 if no mask was found at all.
            self.log(name, score, prog_bar=True, sync_dist=True)


@hydra.main("conf", "detection", version_base="1.3")
def main(cfg: DictConfig) -> None:
    L.seed_everything(cfg.seed)
    data = hydra.utils.instantiate(cfg.data)
    fit(cfg, Detector(fcos(data.num_classes, cfg.augment.size, cfg.model.width), cfg.model.lr), data)


if __name__ == "__main__":
    main()
