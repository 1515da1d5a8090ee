"""Video classification with 3-D convolutions, scored by its accuracy.

python examples/video.py
"""

import hydra
import lightning as L
from common import Batch, Recipe, fit, mean_where
from omegaconf import DictConfig
from torch import Tensor, nn
from torchmetrics import MeanMetric


def convolution(inputs: int, outputs: int, stride: tuple[int, int, int]) -> nn.Sequential:
    layer = nn.Conv3d(inputs, outputs, 3, stride, padding=1, bias=False)
    return nn.Sequential(layer, nn.BatchNorm3d(outputs), nn.ReLU())


class VideoClassifier(Recipe):
    def __init__(self, num_classes: int, width: int, lr: float) -> None:
        super().__init__(lr)
        self.network = nn.Sequential(
            convolution(3, width, (1, 2, 2)),
            convolution(width, width, (2, 2, 2)),
            nn.AdaptiveAvgPool3d(1),
            nn.Flatten(),
            nn.Linear(width, num_classes),
        )
        self.accuracy = MeanMetric()

    def training_step(self, batch: Batch) -> Tensor:
        losses = nn.functional.cross_entropy(self.network(batch["clip"]), batch["label"], reduction="none")
        return mean_where(losses, ~batch["tvdata"]["filler"])

    def validation_step(self, batch: Batch) -> None:
        right = self.network(batch["clip"]).argmax(1) == batch["label"]
        self.accuracy.update(right.float(), weight=(~batch["tvdata"]["filler"]).float())
        self.log("val/accuracy", self.accuracy, batch_size=len(right), prog_bar=True)


@hydra.main("conf", "video", version_base="1.3")
def main(cfg: DictConfig) -> None:
    L.seed_everything(cfg.seed)
    data = hydra.utils.instantiate(cfg.data)
    if not data.num_classes:
        raise ValueError("Put each class's videos into a subfolder of data.train.root.")
    fit(cfg, VideoClassifier(data.num_classes, **cfg.model), data)


if __name__ == "__main__":
    main()
