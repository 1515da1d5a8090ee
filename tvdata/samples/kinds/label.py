"""The kind `label`: a sample's class, or its shares of several."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from tvdata.plan.state import PlanState
from tvdata.samples.findings import Check
from tvdata.samples.kinds.base import Column, Context, Output
from tvdata.samples.values import as_array, is_on_device, plain, to_host


@dataclass(frozen=True)
class SoftLabel:
    """A label or target that is yet to be made of its partners', in their shares.

    Attributes:
        classes: How many classes the labels index, or 0 for values that are blended as they are.
    """

    labels: Any
    partners: Any
    shares: Any
    classes: int

    @classmethod
    def of(cls, labels: Any, state: PlanState, output: Output, classes: int = 0) -> "SoftLabel":
        labels, partners, shares = map(output.add, (labels, state.partners, state.shares.astype(np.float32)))
        return cls(labels, partners, shares, classes)

    def finish(self, read: Callable[[Any], torch.Tensor]) -> torch.Tensor:
        parts, shares = read(self.labels)[read(self.partners)], read(self.shares)
        if self.classes:
            # Labels on a device were not checked, and indexing fails on one that is out of range.
            hot = parts.new_zeros((*parts.shape, self.classes))
            return (hot.scatter_(2, parts[..., None], 1) * shares[..., None]).sum(1)
        shares = shares[..., None] if parts.ndim == 3 else shares
        return torch.where(shares > 0, parts * shares, 0).sum(1)  # NaN comes only from a partner that shows.


def stacked_on_device(values: Any) -> Any:
    """Return a list of tensors that are alike and on one device as one tensor, and anything else as it is."""
    on_device = isinstance(values, list) and all(map(is_on_device, values))
    alike = on_device and len({(value.shape, value.device) for value in values}) == 1
    return torch.stack(values) if alike else values


def _label(value: Any) -> Any:
    if value is None:
        raise ValueError(
            "the label is missing, but other samples of the batch have one. Give every sample a label, or "
            "leave the unlabelled ones out."
        )
    first = value[0] if isinstance(value, list | tuple) and value else value
    if isinstance(first, Mapping):
        raise TypeError(
            "the target is a dict or a list of dicts, and not a class. For torchvision's detection datasets, "
            "use torchvision.datasets.wrap_dataset_for_transforms_v2, or tvdata.sources.Coco. In your own, "
            "return 'boxes' and 'labels' with a row per object."
        )
    if isinstance(first, str | bytes):
        raise TypeError(
            f"a label is a class index or a (classes,) vector, not {first!r}. Map names to indices, "
            "or declare the key as 'keep' in fields to leave it alone."
        )
    array = as_array(value)
    if array.dtype.kind == "f" and array.ndim == 0 and not float(array).is_integer():
        raise TypeError(
            f"a label is a class index or a (classes,) vector, not {value!r}. For a score, declare the key "
            "as 'target' in fields."
        )
    if array.dtype.kind not in "buif" or array.ndim > 1:
        given = f"shape {array.shape}" if array.ndim else repr(value)
        raise TypeError(
            f"a label is a class index or a (classes,) vector, not {given}. Declare the key's real kind in "
            "fields, such as 'mask', or 'keep' to leave it alone. For a tuple, name all its values in "
            "order, as in fields={'image': 'image', 'mask': 'mask'}."
        )
    return array if array.ndim else int(array)


def _are_labels(stack: np.ndarray) -> bool:
    if stack.dtype.kind == "f" and stack.ndim == 1:
        return bool((np.isfinite(stack) & (stack == np.rint(stack))).all())
    return stack.dtype.kind in "buif" and stack.ndim <= 2


class LabelColumn(Column):
    """Its `values` become (B,) int64 class indices, or (B, classes) float32 vectors.

    Attributes:
        integral: Whether they were given as integers.
    """

    spatial = False

    def read(self) -> None:
        values = stacked_on_device(plain(self.values))
        if isinstance(values, list) and set(map(type, values)) == {int}:
            values = np.array(values, np.int64)
        # Fractions in place of class indices can be refused only on the host.
        if is_on_device(values) and values.ndim in ((2,) if values.is_floating_point() else (1, 2)):
            self.integral = not values.is_floating_point() and values.dtype != torch.bool
            self.values = values.detach().to(torch.int64 if values.ndim == 1 else torch.float32)
            return
        values = to_host(values)
        if isinstance(values, list) or not _are_labels(stack := as_array(values)):
            stack = self._stacked(self.map(_label, values))
        self.integral = stack.dtype.kind in "iu"
        self.values = stack.astype(np.int64 if stack.ndim == 1 else np.float32, copy=False)

    def _stacked(self, labels: list[Any]) -> np.ndarray:
        shapes = [getattr(label, "shape", ()) for label in labels]
        self.refuse(
            np.array([shape != shapes[0] for shape in shapes]),
            lambda row: (
                f"the label has shape {shapes[row]}, but {shapes[0]} in sample {self.indices[0]}. Give all "
                "samples an index, or all a vector. For several classes per sample, that has one entry per "
                "class, and does not list their ids."
            ),
        )
        return np.array(labels, None if shapes[0] else np.int64)

    @property
    def _declaration(self) -> str:
        return f"fields={{{self.key!r}: {{'kind': 'label', 'num_classes': N}}}}"

    def holds_ids(self, classes: int | None) -> bool:
        """Tell whether vectors of one integer are class indices. With two classes they are a share."""
        return self.integral and self.values.shape[1:] == (1,) and (classes or 0) > 2

    def review(self, row: int, context: Context) -> bool:
        if context.classes is None:
            return True
        labels, classes = self.values, self.field.class_count or context.classes
        if labels.ndim == 1 or self.holds_ids(classes):
            problem = (
                f"{self.key!r} is mixed with {classes} classes, like {context.main_label!r}. Declare how "
                f"many it has, as in {self._declaration}."
            )
            # Two keys may well share their classes, so this is never a fault.
            check = Check(problem, least=sys.maxsize, always=True)
            borrowed = self.field.class_count is None and context.main_label not in (None, self.key)
            context.findings.count(check, borrowed, int(self.indices[row]))
            return True
        width = labels.shape[1]
        other_length = classes not in (0, width) and (width, classes) != (1, 2)
        listed = self.integral and isinstance(labels, np.ndarray) and labels[row].max(initial=0) > 1
        known = f" with {classes} classes" if classes else ""
        problem = (
            f"{self.key!r} is mixed as a vector of {width} share(s), which it does not seem to be{known}. "
            "Give class ids as single integers, and the mixing transform num_classes=. Declare other "
            "numbers that are to be blended as 'target' in fields."
        )
        context.findings.count(Check(problem, 0), other_length or listed, int(self.indices[row]))
        return True

    def pack(self, state: PlanState, output: Output) -> Any:
        labels, classes = self.values, self.field.class_count or output.classes
        if output.classes is None:
            return output.add(labels)
        if self.holds_ids(classes):
            labels = labels[:, 0].astype(np.int64) if isinstance(labels, np.ndarray) else labels[:, 0].long()
        if labels.ndim == 2:
            return SoftLabel.of(labels, state, output)
        if not classes:
            raise ValueError(
                f"Mixing turns {self.key!r} into (B, classes) vectors, but the number of classes is not "
                f"known. Give the mixing transform num_classes=, or declare {self._declaration}."
            )
        if isinstance(labels, np.ndarray):
            self.refuse(
                (labels < 0) | (labels >= classes),
                lambda row: (
                    f"{labels[row]} is not one of {classes} classes counted from 0. Check num_classes, or "
                    f"give this key its own, as in {self._declaration}."
                ),
            )
        return SoftLabel.of(labels, state, output, classes)
