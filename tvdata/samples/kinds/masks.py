"""The kinds `mask` and `instance_masks`, which are never blended."""

import copy
import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image

from tvdata.fields import LARGEST_ID, Field, Normalization
from tvdata.io.files import File, MaskFile
from tvdata.io.images import READABLE, ImageList, ImageViews, Pixels, map_rows
from tvdata.io.lazy import Area, LazyPixels, Region
from tvdata.io.outlines import OutlinedMasks, Outlines
from tvdata.io.pil import palette, pil_ids
from tvdata.io.runs import Runs
from tvdata.io.windows import MasksWindow
from tvdata.plan.lowering import FieldFormat
from tvdata.plan.state import PlanState
from tvdata.plan.steps import Kernel
from tvdata.samples import class_ids
from tvdata.samples.findings import Check
from tvdata.samples.kinds.base import Context, WayBack
from tvdata.samples.kinds.pixels import PixelColumn, numeric
from tvdata.samples.tiles import Cuts
from tvdata.samples.values import Ragged

_NO_PLANES = np.zeros((1, 1, 0), bool)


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
            remedy = (
                "Take the argmax of a one-hot mask. Declare one plane per object as 'instance_masks', and "
                "several channels of values as 'dense'."
            )
            if values.ndim == 3 and 3 in (values.shape[0], values.shape[2]):
                remedy = f"If it was read in colour, read it as grey or map each colour to its id. {remedy}"
            raise ValueError(f"a mask is (H, W) class ids, not shape {tuple(values.shape)}. {remedy}")
        return values[..., None]

    @property
    def fill(self) -> int:
        """The id of uncovered pixels. Only a converted pipeline sets another than `ignore_index`."""
        return int(self.field.fill[0]) if self.field.fill else self.field.ignore_index

    def review_encoding(self, row: int, context: Context) -> None:
        super().review_encoding(row, context)
        if isinstance(given := self._given(row), Image.Image):
            colours, lossy = palette(given), given.format == "JPEG"
        elif type(given) is MaskFile:
            colours, lossy = given._palette(), given._open()[1].header is not None
        else:
            return
        problem = f"{self.key!r} has JPEG files, and JPEG invents class ids along edges. Save masks as PNG."
        self._count(context, Check(problem, 0), lossy, row)
        if colours is None and (self.key, "palettes") not in context.findings.memory:
            return  # Grey masks agree with each other, and need not be decoded for this.
        earlier = context.findings.memory.setdefault((self.key, "palettes"), class_ids.Palettes())
        conflict = earlier.conflict(np.asarray(self._for_review(row))[..., 0], colours)
        check = Check(f"{self.key!r} has masks whose {class_ids.PALETTES_DIFFER}", 0)
        self._count(context, check, conflict is not None, row, f", where {conflict}")

    def review(self, row: int, context: Context) -> bool:
        self.review_encoding(row, context)
        if (pixels := self._for_review(row)) is None:
            return True
        ids, key = pixels[..., 0], repr(self.key)
        if not ids.any() or (ids == class_ids.WHITE).all():
            return False
        greys = class_ids.edge_greys(ids)
        problem = (
            f"{key} is black and white with soft edges, so each grey is read as a class of its own, and 255 "
            "is not 1. Threshold it, as with mask > 127."
        )
        self._count(context, Check(problem, 0.5), class_ids.is_shaded(greys), row)
        if "ignore_index" not in self.field.stated and not class_ids.is_shaded(greys):
            problem = (
                f"{key} is black and white, and 255 means unlabelled. If white is the object, make it 1, as "
                f"with mask > 127; if it is unlabelled, declare fields={{{key}: {{'kind': 'mask', "
                "'ignore_index': 255}}."
            )
            self._count(context, Check(problem, 0.9), greys is not None, row)
        return True

    @property
    def kernel(self) -> Kernel:
        return Kernel.NEAREST

    def prepare(self, region: np.ndarray, corner: np.ndarray, forward: np.ndarray) -> np.ndarray:
        if region.dtype != bool and region.dtype not in self.as_stored:
            low, high = region.min(), region.max()
            if region.dtype.kind == "f" and (region != np.round(region)).any():
                remedy = "Declare it as 'dense'."
                if low >= 0 and high <= 1 and np.allclose(region * 255, np.round(region * 255), atol=1e-3):
                    remedy = "If ToTensor divided it by 255, leave that out. Otherwise declare it as 'dense'."
                raise ValueError(f"a mask holds whole class ids, but this has fractions. {remedy}")
            if max(-float(low), float(high)) > LARGEST_ID:
                raise ValueError(
                    f"class ids must lie within ±{LARGEST_ID}, not {low} to {high}. Renumber them."
                )
            if low >= 0 and high <= 255:
                return region.astype(np.uint8)
        return super().prepare(region, corner, forward)

    def format(self, channels: int, bounded: np.ndarray, normalize: Normalization) -> FieldFormat:
        return FieldFormat(self.key, channels, bounded, self.kernel, (float(self.fill),))

    @staticmethod
    def finish(flat: torch.Tensor, shape: tuple[int, ...], field: Field, planar: bool) -> torch.Tensor:
        return flat.view(shape[0], *shape[2:])

    @staticmethod
    def to_original(value: torch.Tensor, way: WayBack) -> torch.Tensor:
        return way.maps(value, 0 if value.dtype == torch.bool else way.field.ignore_index)


def _is_encoded(mask: Any) -> bool:
    """Tell whether one object's mask is a path, or in one of COCO's forms. A plane has more than one row."""
    polygon = (
        isinstance(mask, list)
        and len(mask) == 1
        and isinstance(mask[0], list)
        and max(mask[0], default=0) not in (0, 1, 255)
    )
    return polygon or isinstance(mask, Mapping | str | os.PathLike)


def _binary(planes: np.ndarray) -> np.ndarray:
    return planes if planes.dtype == bool else planes > 0.5 if planes.dtype.kind == "f" else planes != 0


class InstanceMasksColumn(PixelColumn):
    """A binary plane per object. The host draws those that have outlines, and kernels move the others.

    Attributes:
        counts: (B,) how many planes each sample has, once `count` has been called.
    """

    dtype, planar, planes = torch.uint8, True, True

    @classmethod
    def pixels(cls, value: Any, field: Field) -> Pixels:
        if isinstance(value, LazyPixels):
            return value
        if isinstance(value, list | tuple) and value and _is_encoded(value[0]):
            raise TypeError(
                "instance masks are (n, H, W) pixels, not polygons, run lengths or paths. Draw or load them "
                "first, or read COCO files with tvdata.sources.Coco(masks=True)."
            )
        array = numeric([] if value is None else value, "(n, H, W) masks")
        return cls._arranged(array, field, True) if array.size else _NO_PLANES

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
            if (outlines := self._given_outlines[row]) is not None:
                return len(outlines)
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

    def enlarge(self, lead: PixelColumn) -> None:
        """Bring the planes that have the size of `lead` divided by their stride to that size."""
        images, stride = self.images, self.field.stride
        size, full = lead.images.size * lead.given_at, lead.images.original_size * lead.given_at
        own = images.original_size
        coarse = (np.abs(own * stride - full) < stride).all(1) & (own != full).any(1) & (self.counts > 0)
        if not coarse.any():
            return
        steps = full / size / stride * images.size / own  # A cache may have shrunk either field.

        def enlarged(row: int) -> Pixels:
            if not coarse[row]:
                return images[row]
            with self.reading(row):
                planes = images.load(row).transpose(2, 0, 1)
            for axis in (1, 0):
                centres = (np.arange(size[row, axis]) + 0.5) * steps[row, axis]
                planes = planes.take(centres.astype(np.int64), 1 + axis, mode="clip")
            return planes.transpose(1, 2, 0)

        self.images = ImageList(map_rows(enlarged, range(len(images))), planes=True)
        vars(self).pop("_given_outlines", None)

    def cut(self, cuts: Cuts, kept: Ragged) -> None:
        rows = zip(self.images, map(Area._make, cuts.areas.tolist()), kept, strict=True)
        parts: list[Pixels] = [
            MasksWindow(whole, area, own) if isinstance(whole, LazyPixels) else area.of(whole)[..., own]
            for whole, area, own in rows
        ]
        parts = [part if count else _NO_PLANES for part, count in zip(parts, kept.counts, strict=True)]
        self.images, self.counts = ImageList(parts, planes=True), kept.counts
        vars(self).pop("_given_outlines", None)

    @cached_property
    def _given_outlines(self) -> list[Outlines | None]:
        items = self.images.items if isinstance(self.images, ImageList) else [None] * len(self.images)
        return self.map(lambda item: item.outlines() if isinstance(item, OutlinedMasks) else None, items)

    @cached_property
    def _all_outlines(self) -> Outlines:
        def outlines(row: int) -> Outlines:
            if (given := self._given_outlines[row]) is not None:
                return given
            with self.reading(row):
                planes = self.images.load(row).transpose(2, 0, 1)
                if len(planes) != self.counts[row]:
                    raise ValueError(self._miscount(row, len(planes)))
            # Pillow's bilevel images store true as 255.
            return Outlines.around(Runs.of(_binary(planes).view(np.uint8) != 0))

        return Outlines.joined(map_rows(outlines, range(len(self.images))))

    def outlines(self, *, traced: bool = True) -> Outlines:
        """Return the outlines of all instances. Those of planes are `traced`, or else left empty."""
        if traced:
            return self._all_outlines
        pairs = zip(self._given_outlines, self.counts.tolist(), strict=True)
        return Outlines.joined([Outlines.empty(count) if given is None else given for given, count in pairs])

    def is_traced(self, states: list[PlanState]) -> bool:
        """Tell whether the host draws planes too, by their outlines."""
        return self.field.stride > 1 or any(state.reads_masks for state in states)

    def dense_part(self) -> "InstanceMasksColumn | None":
        """Return the column with blank planes in place of outlines, if it has any other planes."""
        outlined = np.array([each is not None for each in self._given_outlines])
        if not self.counts[~outlined].any():
            return None
        other = copy.copy(self)
        if outlined.any():
            shapes = np.column_stack([self.images.size, self.counts])
            rows = zip(self.images, outlined, shapes, strict=True)
            other.images = ImageList([np.zeros(s, bool) if o else each for each, o, s in rows], planes=True)
        return other

    def _miscount(self, row: int, planes: int) -> str:
        return (
            f"it has {planes} plane(s), but the sample has {self.counts[row]} instance(s). Give one mask "
            "per object."
        )

    def review(self, row: int, context: Context) -> bool:
        if not self.counts[row]:
            return False
        if isinstance(self.images[row], np.ndarray | Region):
            plane = np.asarray(self._for_review(row))[..., 0]
            problem = (
                f"{self.key!r} is black and white with soft edges, and every grey counts as the object. "
                "Threshold it, as with masks > 127."
            )
            soft = plane.dtype.kind in "iu" and class_ids.is_shaded(class_ids.edge_greys(plane))
            self._count(context, Check(problem, 0.5), soft, row)
        return True

    @property
    def kernel(self) -> Kernel:
        return Kernel.NEAREST

    @property
    def needs_host(self) -> bool:
        return True

    def channels(self, states: list[PlanState], stored: np.ndarray) -> tuple[int, np.ndarray]:
        self.refuse(stored != self.counts, lambda row: self._miscount(row, stored[row]))
        return 1, np.zeros(len(stored), bool)

    def prepare(self, region: np.ndarray, corner: np.ndarray, forward: np.ndarray) -> np.ndarray:
        return super().prepare(_binary(region), corner, forward)

    def format(self, channels: int, bounded: np.ndarray, normalize: Normalization) -> FieldFormat:
        return FieldFormat(self.key, channels, bounded, self.kernel, (0.0,))

    @staticmethod
    def finish(flat: torch.Tensor, shape: tuple[int, ...], field: Field, planar: bool) -> torch.Tensor:
        return flat.view(torch.bool).view(shape)
