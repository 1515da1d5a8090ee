"""Metrics over all ranks that leave out filler rows, and never wait for the device while they are updated."""

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.functional.classification import binary_auroc
from torchmetrics.utilities import dim_zero_cat


class RealRowMean(Metric):
    """The mean of one value per row."""

    full_state_update = False
    total: Tensor
    rows: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.add_state("total", torch.tensor(0.0), dist_reduce_fx="sum")
        self.add_state("rows", torch.tensor(0), dist_reduce_fx="sum")

    def update(self, values: Tensor, filler: Tensor) -> None:
        # Under `*-true` precision the state was cast along with the model.
        self.total = self.total.float() + values.detach().float().masked_fill(filler, 0).sum()
        self.rows = self.rows + (~filler).sum()

    def compute(self) -> Tensor:
        return self.total / self.rows


class BalancedAccuracy(Metric):
    """Of multi-label data, the mean recall of each class's presence and of its absence. Guessing gives 0.5.

    Classes that are always present or always absent are left out.
    """

    full_state_update = False
    counts: Tensor  # Hits and cases, by absence and presence, by class.

    def __init__(self) -> None:
        super().__init__()
        self.add_state("counts", torch.tensor(0), dist_reduce_fx="sum")

    def update(self, logits: Tensor, label: Tensor, filler: Tensor) -> None:
        present = label >= 0.5
        cases = torch.stack([~present, present]) & ~filler[:, None]
        self.counts = self.counts + torch.stack([cases & ((logits > 0) == present), cases]).sum(2)

    def compute(self) -> Tensor:
        hits, cases = self.counts
        return torch.div(hits, cases).mean(0).nanmean()


class MeanAuroc(Metric):
    """The area under the ROC curve, averaged over the classes that vary. Guessing gives 0.5."""

    full_state_update = False
    logits: list[Tensor]
    targets: list[Tensor]

    def __init__(self) -> None:
        super().__init__()
        self.add_state("logits", [], dist_reduce_fx="cat")
        self.add_state("targets", [], dist_reduce_fx="cat")

    def update(self, logits: Tensor, label: Tensor, filler: Tensor) -> None:
        self.logits.append(logits.detach())
        self.targets.append((label >= 0.5).to(torch.int8).masked_fill(filler[:, None], -1))

    def compute(self) -> Tensor:
        logits, targets = dim_zero_cat(self.logits), dim_zero_cat(self.targets)
        real = targets[:, 0] >= 0
        scores, targets = logits[real].double().sigmoid(), targets[real].long()
        varied = (targets.amin(0) < targets.amax(0)).nonzero()[:, 0].tolist()
        areas = [binary_auroc(scores[:, each], targets[:, each]) for each in varied]
        return torch.stack(areas).mean().float() if areas else logits.new_tensor(torch.nan)
