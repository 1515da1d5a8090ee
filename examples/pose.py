"""Top-down pose, scored by PCK: the share of labelled joints found within a tenth of the box's longer side.

python examples/pose.py
"""

import hydra
import lightning as L
import torch
from common import Batch, Recipe, backbone, fit, mean_where
from omegaconf import DictConfig
from torch import Tensor, nn
from torchmetrics import MeanMetric


class PoseEstimator(Recipe):
    def __init__(self, joints: int, width: int, lr: float) -> None:
        super().__init__(lr)
        self.network = nn.Sequential(backbone(width, stride=4), nn.Conv2d(width, joints, 1))
        self.pck = MeanMetric()

    def forward(self, images: Tensor) -> Tensor:
        """Return (B, joints, 2) points: each heat map's centre of mass, as x and y in pixels."""
        logits = self.network(images).float()
        heat = logits.flatten(2).softmax(2).view(logits.shape)
        y, x = ((torch.arange(n, device=self.device) + 0.5) / n for n in heat.shape[-2:])
        height, width = images.shape[-2:]
        return torch.stack([(heat.sum(2) * x).sum(2) * width, (heat.sum(3) * y).sum(2) * height], dim=2)

    def errors(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return each joint's distance from the truth as a share of its box, and whether it counts."""
        points, boxes = batch["keypoints"][:, 0], batch["boxes"][:, 0]
        sides = (boxes[:, 2:] - boxes[:, :2]).amax(1, keepdim=True).clamp(min=1)
        distances = (self(batch["image"]) - points[..., :2]).norm(dim=2)
        return distances / sides, (points[..., 2] > 0) & ~batch["tvdata"]["filler"][:, None]

    def training_step(self, batch: Batch) -> Tensor:
        return mean_where(*self.errors(batch))

    def validation_step(self, batch: Batch) -> None:
        errors, counts = self.errors(batch)
        self.pck.update(errors < 0.1, weight=counts)
        self.log("val/pck", self.pck, batch_size=len(errors), prog_bar=True)


@hydra.main("conf", "pose", version_base="1.3")
def main(cfg: DictConfig) -> None:
    L.seed_everything(cfg.seed)
    data = hydra.utils.instantiate(cfg.data)
    points = next(data.batches("train")).get("keypoints")
    if points is None or points.shape[1] != 1:
        raise ValueError(
            "Each sample must be one object with keypoints. "
            "For COCO, add data.train.keypoints=true data.train.per_instance=true."
        )
    fit(cfg, PoseEstimator(points.shape[2], **cfg.model), data)


if __name__ == "__main__":
    main()
