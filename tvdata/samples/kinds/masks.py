"""The kinds `mask` and `instance_masks`, which are never blended."""

from typing import Any

import numpy as np
import torch
from PIL import Image

from tvdata.fields import LARGEST_ID, Field, Normalization
from tvdata.io.files import File, MaskFile
from tvdata.io.images import READABLE, ImageList, ImageViews, Pixels, map_rows
from tvdata.io.lazy import LazyPixels, Region
from tvdata.io.pil import pil_ids
from tvdata.plan.lowering import FieldFormat
from tvdata.plan.state import PlanState
from tvdata.plan.steps import Kernel
from tvdata.samples.kinds.base import WayBack
from tvdata.samples.kinds.pixels import PixelColumn, numeric


class MaskColumn(PixelColumn):
    """A class id per pixel."""

    dtype, planar, as_stored = torch.int64, True, READABLE[:2]
    _expected = "class ids as a PIL image, an array, a tensor or a file path"

    @staticmethod
    def _file(source: Any, field: Field) -> File:
        return MaskFile(source)

    @staticmethod
    def _of_pillow(image: Image.Image) -> np.ndarray:
        return pil_ids(image)[..., None]

    @staticmethod
    def _arranged(values: Any, field: Field, is_array: bool) -> Any:
        if values.ndim == 3 and 1 in (values.shape[0], values.shape[2]):
            values = values[0] if values.shape[0] == 1 else values[..., 0]
        if values.ndim != 2:
            raise ValueError(
                f"a mask is (H, W) class ids, not shape {tuple(values.shape)}. Declare one plane an object "
                "as 'instance_masks', and several channels of values as 'dense'."
            )
        return values[..., None]

    @property
    def kernel(self) -> Kernel:
        return Kernel.NEAREST

    def prepare(self, region: np.ndarray, corner: np.ndarray, forward: np.ndarray) -> np.ndarray:
        if region.dtype != bool and region.dtype not in self.as_stored:
            low, high = region.min(), region.max()
            if region.dtype.kind == "f" and (region != np.round(region)).any():
                raise ValueError(
                    "a mask holds whole class ids, but this has fractions. Declare it as 'dense'."
                )
            if max(-float(low), float(high)) > LARGEST_ID:
                raise ValueError(
                    f"class ids must lie within ±{LARGEST_ID}, not {low} to {high}. Renumber them."
                )
            if low >= 0 and high <= 255:
                return region.astype(np.uint8)
        return super().prepare(region, corner, forward)

    def format(self, channels: int, bounded: np.ndarray, normalize: Normalization) -> FieldFormat:
        return FieldFormat(self.key, channels, bounded, self.kernel, (float(self.field.ignore_index),))

    @staticmethod
    def finish(flat: torch.Tensor, shape: tuple[int, ...], field: Field, planar: bool) -> torch.Tensor:
        return flat.view(shape[0], *shape[2:])

    @staticmethod
    def to_original(value: torch.Tensor, way: WayBack) -> torch.Tensor:
        return way.maps(value, 0 if value.dtype == torch.bool else Field.ignore_index)


class InstanceMasksColumn(PixelColumn):
    """A binary plane per object.

    Attributes:
        counts: (B,) how many planes each sample has, once `count` has been called.
    """

    dtype, planar, planes = torch.uint8, True, True

    @classmethod
    def pixels(cls, value: Any, field: Field) -> Pixels:
        if isinstance(value, LazyPixels):
            return value
        array = numeric([] if value is None else value, "(n, H, W) masks")
        return cls._arranged(array, field, True) if array.size else np.zeros((1, 1, 0), bool)

    @staticmethod
    def _arranged(values: Any, field: Field, is_array: bool) -> Any:
        if values.ndim != 3:
            raise ValueError(
                f"instance masks are (n, H, W), not shape {values.shape}. Declare a map of class ids "
                "as 'mask'."
            )
        return values.transpose(1, 2, 0)

    def count(self, expected: np.ndarray | None) -> None:
        """Set `counts`. Masks that are not drawn yet are taken to have the `expected` numbers of planes."""
        images = self.images
        if isinstance(images, ImageViews):
            self.counts = images.shape[:, 2]
            return

        def planes(row: int) -> int:
            pixels = images[row]
            if isinstance(pixels, Region):
                return int(pixels.pixels.shape[2])
            return -1 if isinstance(pixels, LazyPixels) else pixels.shape[2]

        self.counts = np.array(list(map(planes, range(len(images)))))
        unknown = np.flatnonzero(self.counts < 0).tolist()
        if expected is not None:
            self.counts[unknown] = expected[unknown]
            return
        items = list(images)
        for row, array in zip(unknown, map_rows(images.load, unknown), strict=True):
            items[row], self.counts[row] = array, array.shape[2]
        self.images = ImageList(items, planes=True)

    @property
    def kernel(self) -> Kernel:
        return Kernel.NEAREST

    @property
    def needs_host(self) -> bool:
        return True

    def channels(self, states: list[PlanState], stored: np.ndarray) -> tuple[int, np.ndarray]:
        self.refuse(
            stored != self.counts,
            lambda row: f"it has {stored[row]} plane(s), but the sample has {self.counts[row]} instance(s).",
        )
        return 1, np.zeros(len(stored), bool)

    def prepare(self, region: np.ndarray, corner: np.ndarray, forward: np.ndarray) -> np.ndarray:
        if region.dtype != bool:
            region = region > 0.5 if region.dtype.kind == "f" else region != 0
        return super().prepare(region, corner, forward)

    def format(self, channels: int, bounded: np.ndarray, normalize: Normalization) -> FieldFormat:
        return FieldFormat(self.key, channels, bounded, self.kernel, (0.0,))

    @staticmethod
    def finish(flat: torch.Tensor, shape: tuple[int, ...], field: Field, planar: bool) -> torch.Tensor:
        return flat.view(torch.bool).view(shape)

    @staticmethod
    def to_original(value: torch.Tensor, way: WayBack) -> torch.Tensor:
        return way.maps(value, 0)
