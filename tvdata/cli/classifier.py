"""The training loop of `tvdata fit`, for any network that maps images to class scores or to numbers."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, cast

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torchmetrics import Metric

from tvdata.arguments import flag, number
from tvdata.cli.metrics import BalancedAccuracy, MeanAuroc, RealRowMean, RegressionError
from tvdata.errors import one_of

_STAGES = ("train", "val", "test")


class Classifier(LightningModule):
    """Trains a network with cross-entropy and AdamW, on a linear warm-up followed by a cosine decay.

    Labels are `(B,)` class ids or `(B, classes)` weights. The metrics are logged as
    `{train,val,test}/{loss,accuracy}`, and each covers all loaders of its stage. Filler rows count in neither
    the loss nor the metrics.

    With `multi_label`, each class is a separate decision. The loss is then binary cross-entropy, `accuracy`
    is balanced between presence and absence, and `{val,test}/auroc` are logged too.

    With `regression`, the outputs are the values of `target` fields. The loss is the squared error in units
    of each value's standard deviation, and the metrics are `mae`, `rmse` and `r2`. In both cases, NaN stands
    for an unknown value, which does not count.

    Args:
        network: A module that maps `(B, channels, H, W)` images to `(B, classes)` logits.
        channels: The number of channels that `network` takes.
        lr: The highest learning rate.
        weight_decay: The decay of the weights. Biases and normalisation layers get none.
        warmup: The share of all steps over which the learning rate rises.
        label_smoothing: The smoothing, as in `torch.nn.functional.cross_entropy`.
        multi_label: Whether a sample may have any number of classes. With `None`, `tvdata fit` decides that
            from the labels.
        regression: For each target field, the `mean` and `std` of each of its values. The network learns
            standardised values, and `forward` converts them back to the target's units.

    Attributes:
        tta: With `"flip"`, `predict_step` averages the scores of each image and of its mirror image.
    """

    tta: str | None = None

    def __init__(
        self,
        network: nn.Module,
        *,
        channels: int = 3,
        lr: float = 1e-3,
        weight_decay: float = 0.05,
        warmup: float = 0.1,
        label_smoothing: float = 0.0,
        multi_label: bool | None = None,
        regression: Mapping[str, Mapping[str, Sequence[float]]] | None = None,
    ) -> None:
        super().__init__()
        self.network, self.channels = network, channels
        self.lr = number("lr", lr, 0)
        self.weight_decay = number("weight_decay", weight_decay, 0)
        self.warmup = number("warmup", warmup, 0, 1)
        smoothing = number("label_smoothing", label_smoothing, 0, 1)
        self.loss = nn.CrossEntropyLoss(reduction="none", label_smoothing=smoothing)
        self.regression = regression
        self.means = nn.ModuleDict({f"{stage}/loss": RealRowMean() for stage in _STAGES})
        if regression:
            if multi_label:
                raise ValueError(
                    "multi_label is for classes, but the data has only regression targets. Leave "
                    "multi_label out."
                )
            names = [(stage, name) for stage in _STAGES for name in RegressionError.NAMES]
            self.means.update({f"{stage}/{name}": RegressionError(name) for stage, name in names})
        else:
            self.means.update({f"{stage}/accuracy": RealRowMean() for stage in _STAGES})
        self.multi_label = None if multi_label is None else flag("multi_label", multi_label)
        if multi_label:
            self.use_multi_label()

    def use_multi_label(self) -> None:
        """Switch to the loss and the metrics of multi-label data."""
        self.multi_label = self.hparams["multi_label"] = True
        self.means.update({f"{stage}/accuracy": BalancedAccuracy() for stage in _STAGES})
        self.means.update({f"{stage}/auroc": MeanAuroc() for stage in ("val", "test")})

    def forward(self, image: Tensor) -> Tensor:
        if (channels := image.shape[1]) != self.channels:
            raise ValueError(
                f"The model takes {self.channels} channels and the images have {channels}. "
                f"Set model.channels={channels}."
            )
        if image.dtype != self.dtype and not torch.is_autocast_enabled(image.device.type):
            raise ValueError(
                f"The model is {self.dtype} and the images are {image.dtype}. Set trainer.precision instead "
                "of data.dtype, and the images get the matching dtype."
            )
        try:
            logits: Tensor = self.network(image)
        except RuntimeError as error:
            if not re.search("Kernel size can't be greater|Output size is too small", str(error)):
                raise
            height, width = image.shape[-2:]
            raise ValueError(
                f"{height}x{width} images are too small for this model. Raise augment.size."
            ) from error
        if self.regression:
            return logits.float() * self._scale("std", logits) + self._scale("mean", logits)
        return logits

    def scores(self, outputs: Tensor) -> Tensor:
        """Return the probabilities for the logits of `forward`. A regression's values stay as they are."""
        if self.regression:
            return outputs
        return outputs.float().sigmoid() if self.multi_label else outputs.float().softmax(1)

    def _scale(self, name: str, like: Tensor) -> Tensor:
        """Return each output's `mean` or `std`. As buffers they would be rounded along with the weights."""
        values = [value for scales in (self.regression or {}).values() for value in scales[name]]
        return torch.tensor(values, dtype=torch.float32).to(like.device, non_blocking=True)

    def _step(self, stage: str, batch: dict[str, Any]) -> Tensor:
        if "views" in batch:
            raise ValueError(
                "This augmentation makes several views per sample, for a self-supervised loss, but `tvdata "
                "fit` trains a classifier on a single view. Choose a preset such as augment=basic, or read "
                'batch["views"] in a LightningModule of your own, as examples/simclr.py does.'
            )
        if not {"image", *(self.regression or ["label"])} <= batch.keys():
            wanted = "' and '".join(self.regression or ["label"])
            keys = sorted(batch.keys() - {"tvdata", "instance_valid"})
            raise ValueError(
                f"A classifier needs 'image' and '{wanted}', but the data has {keys}. "
                "For masks, boxes or keypoints, give the data module to a LightningModule of your own, "
                "as the recipes in examples/ do."
            )
        outputs, filler = self(batch["image"]).float(), batch["tvdata"]["filler"]
        if self.regression:
            target = torch.cat([batch[key].reshape(len(filler), -1) for key in self.regression], 1)
            losses, ignored = self._regress(stage, outputs, target, filler)
        else:
            label = batch["label"]
            if label.shape[1:] == (1,) and outputs.shape[1] > 1:
                label = label[:, 0].long()
            losses, ignored = (self._tag if self.multi_label else self._classify)(
                stage, outputs, label, filler
            )
        self._update(f"{stage}/loss", losses, ignored)
        return losses.masked_fill(ignored, 0).sum().div((~ignored).sum().clamp(min=1))

    def _update(self, name: str, *values: Tensor) -> None:
        if name in self.means:
            cast(Metric, self.means[name]).update(*values)

    # Each task updates its metrics, and returns its losses and which of them do not count.

    def _classify(self, stage: str, logits: Tensor, label: Tensor, filler: Tensor) -> tuple[Tensor, Tensor]:
        guess = logits.argmax(1)
        if label.ndim == 1:
            hits = guess == label
        else:  # A row without any class has no right answer.
            share = label.gather(1, guess[:, None])[:, 0]
            hits = (share == label.amax(1)) & (share > 0)
        self._update(f"{stage}/accuracy", hits, filler)
        return self.loss(logits, label), filler

    def _tag(self, stage: str, logits: Tensor, label: Tensor, filler: Tensor) -> tuple[Tensor, Tensor]:
        label = label if label.ndim == 2 else torch.zeros_like(logits).scatter_(1, label[:, None], 1)
        ignored = label.isnan() | filler[:, None]
        for name in ("accuracy", "auroc"):
            self._update(f"{stage}/{name}", logits, label, ignored)
        smooth = (label + self.loss.label_smoothing * (0.5 - label)).masked_fill(ignored, 0)
        return nn.functional.binary_cross_entropy_with_logits(logits, smooth, reduction="none"), ignored

    def _regress(self, stage: str, values: Tensor, target: Tensor, filler: Tensor) -> tuple[Tensor, Tensor]:
        ignored = target.isnan() | filler[:, None]
        errors = (values - target).masked_fill(ignored, 0)
        centred = (target - self._scale("mean", target)).masked_fill(ignored, 0)
        for name in RegressionError.NAMES:
            self._update(f"{stage}/{name}", errors, centred, ignored)
        return (errors / self._scale("std", errors)).square(), ignored

    def _log_means(self, stage: str) -> None:
        for name, mean in self.means.items():
            if name.startswith(stage) and isinstance(mean, Metric) and mean.update_called:
                self.log(name, mean, prog_bar=name in ("val/accuracy", "val/rmse"))

    def training_step(self, batch: dict[str, Any], batch_idx: int) -> Tensor:
        loss = self._step("train", batch)
        self.log("loss", loss, batch_size=len(batch["image"]))
        # `prog_bar=True` would wait for the device at every step. At these steps the logger does so anyway.
        if (every := getattr(self.trainer, "log_every_n_steps", 0)) and (self.global_step + 1) % every == 0:
            self.trainer.progress_bar_metrics["loss"] = loss.item()
        return loss

    def validation_step(self, batch: dict[str, Any], batch_idx: int, dataloader_idx: int = 0) -> None:
        self._step("val", batch)

    def test_step(self, batch: dict[str, Any], batch_idx: int, dataloader_idx: int = 0) -> None:
        self._step("test", batch)

    def predict_step(self, batch: dict[str, Any], batch_idx: int, dataloader_idx: int = 0) -> dict[str, Any]:
        """Return the `index`, the `scores` and any `path` of each sample. Filler rows are left out."""
        image, real = batch["image"], ~batch["tvdata"]["filler"]
        views = [image, image.flip(-1)] if one_of("tta", self.tta, (None, "flip")) else [image]
        scores = torch.stack([self.scores(self(view)) for view in views]).mean(0)
        paths = {"path": list(compress(batch["path"], real.tolist()))} if "path" in batch else {}
        return {"index": batch["tvdata"]["index"][real], "scores": scores[real], **paths}

    def on_train_epoch_end(self) -> None:
        self._log_means("train")

    def on_validation_epoch_end(self) -> None:
        self._log_means("val")

    def on_test_epoch_end(self) -> None:
        self._log_means("test")

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved = checkpoint.get("hyper_parameters", {})
        shapes = [
            {key: t.shape for key, t in s.items()} for s in (checkpoint["state_dict"], self.state_dict())
        ]
        if shapes[0] != shapes[1] or saved.get("classes") != self.hparams.get("classes"):
            raise ValueError(
                "The checkpoint is of another model, or has other classes. To resume a run, repeat its "
                "overrides, which are listed in its .hydra/overrides.yaml."
            )
        if self.regression and saved.get("regression"):  # The weights were learnt on these scales.
            self.regression = self.hparams["regression"] = saved["regression"]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        groups: list[dict[str, Any]] = [
            {"params": [p for p in self.parameters() if p.ndim > 1], "weight_decay": self.weight_decay},
            {"params": [p for p in self.parameters() if p.ndim <= 1], "weight_decay": 0.0},
        ]
        optimizer = torch.optim.AdamW(groups, lr=self.lr)
        steps = self.trainer.estimated_stepping_batches
        if not 0 < steps < math.inf:
            return optimizer
        rise = max(1.0, self.warmup * steps)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min(1, (step + 1) / rise) * (1 + math.cos(math.pi * step / steps)) / 2
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
