"""Super-resolution, scored by the share of bicubic enlargement's squared error that the network removes.

python examples/super_resolution.py
"""

import hydra
import lightning as L
from common import Batch, Recipe, convolution, fit, mean_where
from omegaconf import DictConfig
from torch import Tensor, nn
from torchmetrics import SumMetric


class Enlarger(Recipe):
    def __init__(self, scale: int, width: int, lr: float) -> None:
        super().__init__(lr)
        self.bicubic = nn.Upsample(scale_factor=scale, mode="bicubic")
        self.detail = nn.Sequential(
            convolution(1, width),
            convolution(width, width),
            nn.Conv2d(width, scale**2, 1),
            nn.PixelShuffle(scale),
        )
        for parameter in self.detail[2].parameters():  # So that it starts as the bicubic filter.
            nn.init.zeros_(parameter)
        self.error, self.bicubic_error = SumMetric(), SumMetric()

    def forward(self, low: Tensor) -> Tensor:
        # The network takes each channel as an image of its own, and sees only its edges.
        edges = low - nn.functional.avg_pool2d(low, 3, 1, 1, count_include_pad=False)
        detail = self.detail(edges.flatten(0, 1)[:, None])[:, 0].unflatten(0, low.shape[:2])
        enlarged: Tensor = self.bicubic(low) + detail
        return enlarged

    def training_step(self, batch: Batch) -> Tensor:
        errors = (self(batch["low"]) - batch["image"]).square().mean((1, 2, 3))
        return mean_where(errors, ~batch["tvdata"]["filler"])

    def validation_step(self, batch: Batch) -> None:
        real = ~batch["tvdata"]["filler"]
        self.error.update((self(batch["low"]) - batch["image"])[real].square().sum())
        self.bicubic_error.update((self.bicubic(batch["low"]) - batch["image"])[real].square().sum())

    def on_validation_epoch_end(self) -> None:
        self.log("val/gain", 1 - self.error.compute() / self.bicubic_error.compute(), prog_bar=True)
        self.error.reset()
        self.bicubic_error.reset()


@hydra.main("conf", "super_resolution", version_base="1.3")
def main(cfg: DictConfig) -> None:
    L.seed_everything(cfg.seed)
    fit(cfg, Enlarger(**cfg.model), hydra.utils.instantiate(cfg.data))


if __name__ == "__main__":
    main()
