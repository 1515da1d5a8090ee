"""What the classes of all kinds share."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
import torch

from tvdata.errors import SampleError
from tvdata.fields import Field, Normalization
from tvdata.plan.state import PlanState
from tvdata.samples.findings import Findings


@dataclass(frozen=True)
class Output:
    """The form in which a batch is wanted.

    Attributes:
        add: Puts an array or a tensor into the packed batch, and returns what stands for it there.
        planar: Whether images come out contiguous, and not channels-last.
        classes: The length of soft labels, 0 if it is not known, or `None` for a pipeline that cannot mix.
    """

    add: Callable[[Any], Any]
    normalize: Normalization
    planar: bool
    classes: int | None


@dataclass(frozen=True)
class Context:
    """What the review of one value knows beyond it.

    Attributes:
        size: The height and width that the sample's coordinates refer to.
        objects: The sample's rows of each field of boxes, keypoints or per-instance values.
        kinds: The kinds of the sample's keys.
        declared: Whether the user or the source gave this key's kind.
        normalize, classes: As in `Output`.
        main_label: The key whose labels index the dataset's classes.
    """

    findings: Findings
    size: tuple[int, int]
    objects: list[np.ndarray]
    kinds: set[str]
    declared: bool
    normalize: Normalization
    classes: int | None
    main_label: str | None = None


class WayBack(Protocol):
    """Leads from one sample of a batch to its source image."""

    @property
    def field(self) -> Field:
        """The declaration of what is mapped."""

    @property
    def size(self) -> list[int]:
        """The source's height and width."""

    @property
    def matrix(self) -> torch.Tensor:
        """The (3, 3) float64 map to the source, on the CPU."""

    def places(self, device: torch.device) -> torch.Tensor:
        """Return where in the batch the centres of the source's pixels lie, as (H, W, xy)."""

    def points(self, points: torch.Tensor) -> torch.Tensor:
        """Map (..., xy) points."""

    def maps(self, maps: torch.Tensor, outside: int) -> torch.Tensor:
        """Resample (..., H, W) maps. Where the batch showed nothing, whole numbers become `outside`."""


class Column:
    """One key's values in a batch, in any of the forms that `samples.values` lists.

    Attributes:
        spatial: Whether the values differ between a sample's views.
    """

    spatial: ClassVar[bool] = True

    def __init__(self, key: str, field: Field, values: Any, indices: np.ndarray) -> None:
        self.key, self.field, self.values, self.indices = key, field, values, indices
        self.read()

    def read(self) -> None:
        """Bring `values` into the kind's own form, and raise if they do not fit it."""
        raise NotImplementedError

    @property
    def needs_review(self) -> bool:
        """False where the source has reviewed the values, or the host would have to wait to see them."""
        return True

    def review(self, row: int, context: Context) -> bool:
        """Count what is doubtful about one sample's value, and tell whether it had anything to judge by."""
        return True

    def pack(self, state: PlanState, output: Output) -> Any:
        """Return the values after a plan, as a node of the manifest. Pixel kinds are rendered instead."""
        raise NotImplementedError

    @staticmethod
    def to_original(value: torch.Tensor, way: WayBack) -> torch.Tensor:
        """Return a prediction of this kind as it applies to the source image."""
        return value

    def located(self, row: int, error: Exception) -> Exception:
        """Return `error` as raised by the sample in `row`."""
        if isinstance(error, SampleError):
            error.row = row
            return error
        kind = TypeError if isinstance(error, TypeError) else ValueError
        return kind(f"Sample {self.indices[row]}, key {self.key!r}: {error}")

    def refuse(self, wrong: np.ndarray, problem: Callable[[int], str]) -> None:
        """Raise `problem(row)` for the first sample that is `wrong`, if there is one."""
        if wrong.any():
            row = int(wrong.argmax())
            raise self.located(row, ValueError(problem(row)))

    @contextmanager
    def reading(self, row: int) -> Iterator[None]:
        """Have errors raised inside name the sample and the key."""
        try:
            yield
        except (SampleError, TypeError, ValueError) as error:
            raise self.located(row, error) from error.__cause__

    def map(self, read: Callable[..., Any], *columns: Iterable[Any]) -> list[Any]:
        """Return `read` of each row of `columns`."""
        results: list[Any] = []
        try:
            for each in zip(*columns, strict=True):
                results.append(read(*each))
        except (SampleError, TypeError, ValueError) as error:
            raise self.located(len(results), error) from error.__cause__
        return results
