"""Metrics over all ranks that leave out filler rows, and never wait for the device while they are updated."""

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.functional.classification import binary_auroc
from torchmetrics.utilities.data import dim_zero_cat


class RealRowMean(Metric):
    """The mean of the values that are not marked as filler."""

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

    def update(self, logits: Tensor, label: Tensor, ignored: Tensor) -> None:
        present = label >= 0.5
        cases = torch.stack([~present, present]) & ~ignored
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

    def update(self, logits: Tensor, label: Tensor, ignored: Tensor) -> None:
        self.logits.append(logits.detach())
        self.targets.append((label >= 0.5).to(torch.int8).masked_fill(ignored, -1))

    def compute(self) -> Tensor:
        logits, targets = dim_zero_cat(self.logits), dim_zero_cat(self.targets)
        scores, targets = logits.double().sigmoid(), targets.long()
        varied = ((targets == 0).any(0) & (targets == 1).any(0)).nonzero()[:, 0].tolist()
        areas = [binary_auroc(scores[:, each], targets[:, each], ignore_index=-1) for each in varied]
        return torch.stack(areas).mean().float() if areas else logits.new_tensor(torch.nan)


class RegressionError(Metric):
    """One of `NAMES`, taken for each output over its known targets, and then averaged over the outputs."""

    NAMES = ("mae", "rmse", "r2")
    full_state_update = False
    sums: Tensor  # By output: the count, and the sums of |error|, error², target and target².

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.add_state("sums", torch.tensor(0.0), dist_reduce_fx="sum")

    def update(self, errors: Tensor, targets: Tensor, unknown: Tensor) -> None:
        """Add `(B, outputs)` errors and targets, both 0 where `unknown`. Targets are to lie around 0."""
        terms = [(~unknown).float(), errors.abs(), errors.square(), targets, targets.square()]
        self.sums = self.sums.float() + torch.stack(terms).detach().sum(1)

    def compute(self) -> Tensor:
        absolute, squared, mean, power = self.sums[1:] / self.sums[0]
        variance = power - mean.square()
        r2 = torch.where(variance > 1e-6 * power, 1 - squared / variance, torch.nan)
        return torch.nanmean({"mae": absolute, "rmse": squared.sqrt(), "r2": r2}[self.name])
