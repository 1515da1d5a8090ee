"""SimCLR, which trains without labels. Scored by how often a validation image's neighbours share its class.

python examples/simclr.py
"""

import hydra
import lightning as L
import torch
from common import Batch, Recipe, backbone, fit, mean_where
from omegaconf import DictConfig
from torch import Tensor, nn
from torchmetrics import Metric
from torchmetrics.utilities.data import dim_zero_cat


class NeighbourAccuracy(Metric):
    """Classifies each sample by a vote of the `k` others with the most similar features."""

    features: list[Tensor]
    labels: list[Tensor]

    def __init__(self, k: int) -> None:
        super().__init__()
        self.k = k
        self.add_state("features", [], dist_reduce_fx="cat")
        self.add_state("labels", [], dist_reduce_fx="cat")

    def update(self, features: Tensor, labels: Tensor) -> None:
        self.features.append(nn.functional.normalize(features.float()))
        self.labels.append(labels)

    def compute(self) -> Tensor:
        features, labels = dim_zero_cat(self.features), dim_zero_cat(self.labels)
        votes = []
        for rows in torch.split(torch.arange(len(labels), device=labels.device), 1024):
            similarity = (features[rows] @ features.T).scatter(1, rows[:, None], -torch.inf)
            nearest = similarity.topk(min(self.k, len(labels) - 1)).indices
            votes.append(labels[nearest].mode().values)
        return (torch.cat(votes) == labels).float().mean()


class SimCLR(Recipe):
    def __init__(self, width: int, temperature: float, neighbours: int, lr: float) -> None:
        super().__init__(lr)
        self.temperature = temperature
        self.encoder = nn.Sequential(backbone(width, stride=8), nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.projector = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
        self.knn = NeighbourAccuracy(neighbours)

    def training_step(self, batch: Batch) -> Tensor:
        images = torch.cat([view["image"] for view in batch["views"]["global"]])
        filler = batch["tvdata"]["filler"].repeat(2)
        points = nn.functional.normalize(self.projector(self.encoder(images)))
        rows = torch.arange(len(images), device=self.device)
        # A view must pick its twin from all the others. Filler repeats real images, so it is no candidate.
        logits = (points @ points.T / self.temperature).masked_fill((rows[:, None] == rows) | filler, -1e4)
        losses = nn.functional.cross_entropy(logits, rows.roll(len(rows) // 2), reduction="none")
        return mean_where(losses, ~filler)

    def validation_step(self, batch: Batch) -> None:
        if "label" not in batch:  # Without classes there is nothing to score.
            return
        real = ~batch["tvdata"]["filler"]
        self.knn.update(self.encoder(batch["image"])[real], batch["label"][real])
        self.log("val/knn", self.knn, batch_size=len(real), prog_bar=True)


@hydra.main("conf", "simclr", version_base="1.3")
def main(cfg: DictConfig) -> None:
    L.seed_everything(cfg.seed)
    fit(cfg, SimCLR(**cfg.model), hydra.utils.instantiate(cfg.data))


if __name__ == "__main__":
    main()
