"""What the kinds with pixels share: seeing their values as HWC images, without copying them."""

import os
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from PIL import Image

from tvdata.fields import IMAGE_KINDS, Field, Normalization, is_other_layout
from tvdata.io import losses
from tvdata.io.file_list import FileList
from tvdata.io.files import ENCODED, File, ImageFile, MaskFile
from tvdata.io.images import READABLE, ImageList, Images, ImageViews, Pixels, StoredPixels
from tvdata.io.lazy import LazyPixels, Region
from tvdata.io.pil import pil_pixels
from tvdata.io.windows import Window, windows
from tvdata.plan import strides
from tvdata.plan.lowering import FieldFormat
from tvdata.plan.plan import kernel_for
from tvdata.plan.state import PlanState
from tvdata.plan.steps import Kernel
from tvdata.samples import views
from tvdata.samples.findings import Check
from tvdata.samples.kinds.base import Column, Context, WayBack
from tvdata.samples.tiles import Cuts
from tvdata.samples.values import Ragged, Rows, as_array, is_on_device, plain, to_host


def numeric(value: Any, expected: str) -> np.ndarray:
    if value is None:
        raise ValueError("the value is missing or None. Give it in every sample.")
    array = as_array(value)
    if array.dtype.kind not in "buif":
        raise TypeError(f"expected {expected}, not {type(value).__name__}.")
    return array


def readable(array: np.ndarray) -> np.ndarray:
    """Return `array` in a dtype that the kernels read."""
    if array.dtype == bool:
        raw = array.view(np.uint8)  # Pillow's bilevel images store true as 255.
        return raw if raw.max(initial=0) <= 1 else np.minimum(raw, 1)
    return array if array.dtype in READABLE and array.flags.aligned else array.astype(np.float32)


def laid_out(flat: torch.Tensor, shape: tuple[int, ...], planar: bool) -> torch.Tensor:
    """Return rendered values as (B, C, H, W)."""
    _, depth, height, width = shape
    inner = (height * width, width, 1) if planar else (1, width * depth, depth)
    return flat.as_strided(shape, (depth * height * width, *inner))


class PixelColumn(Column):
    """A field that the kernels render. Its sizes are known before any of its files is decoded.

    Attributes:
        images: Its values.
        given_at: Its stride if it comes in at that fraction of the image's size, and otherwise 1.
        dtype: Of the result, or `None` for that of images.
        planes: Whether each channel is an instance, and is rendered as an image of its own.
        planar: Whether the result is contiguous in any memory format.
        as_stored: The dtypes in which the kernels take its values unchecked.
    """

    dtype: ClassVar[torch.dtype | None] = None
    planes: ClassVar[bool] = False
    planar: ClassVar[bool] = False
    as_stored: ClassVar[tuple[np.dtype[Any], ...]] = READABLE
    _expected: ClassVar[str] = "a PIL image, an array, a tensor or a file path"
    given_at = 1

    # Reading.

    def read(self) -> None:
        values, field = self.values, self.field
        plainly = isinstance(values, ImageViews) or (field.layout is None and field.max_value is None)
        if isinstance(values, Images) and values.planes == self.planes and plainly:
            self.images: Images = values
        elif _is_stack(stack := values.array if isinstance(values, Rows) else values):
            arrange = partial(self._arranged, field=field, is_array=isinstance(stack, np.ndarray))
            with self.reading(0):
                self.images = views.of_stack(values, arrange, stays=not self.needs_host)
        else:
            values = list(plain(values))
            self.images = self._on_device(values) or self._on_host(to_host(values))

    @classmethod
    def pixels(cls, value: Any, field: Field) -> Pixels:
        """Return one sample's value as an HWC array, or as a file that is yet to be decoded."""
        if isinstance(value, (str, os.PathLike, *ENCODED)):
            value = cls._file(value, field)
        if isinstance(value, LazyPixels):
            return _as_declared(value, field) if isinstance(value, ImageFile) else value
        if isinstance(value, Image.Image):
            array = cls._of_pillow(value)
        else:
            array = cls._arranged(numeric(value, cls._expected), field, isinstance(value, np.ndarray | list))
        if not array.size:
            raise ValueError(f"the image is empty: its shape is {array.shape}. Replace or leave it out.")
        return array

    @staticmethod
    def _file(source: Any, field: Field) -> File:
        return ImageFile(source, None)

    @staticmethod
    def _of_pillow(image: Image.Image) -> np.ndarray:
        return pil_pixels(image)

    @staticmethod
    def _arranged(values: Any, field: Field, is_array: bool) -> Any:
        """Return an HWC view of one array or tensor. Refuse one that is plainly in the other layout."""
        shape = tuple(values.shape)
        if len(shape) == 2:
            return values[..., None]
        if len(shape) != 3:
            remedy = (
                "Declare the frames of a video as 'clip' in fields; their masks and volumes are not "
                "supported. For several crops of one image, return the image once and use Views."
            )
            if len(shape) < 2:
                remedy = (
                    "Reshape flat pixels. If a tuple has its image elsewhere, name its values in order in "
                    "fields."
                )
            elif shape[0] == 1:
                remedy = "Remove its leading axis of length 1."
            raise ValueError(f"expected an image of 2 or 3 dimensions, not shape {shape}. {remedy}")
        channels, other = (shape[2], shape[0]) if is_array else (shape[0], shape[2])
        if not field.layout and is_other_layout(channels, shape[1], other):
            kind, usual, given = ("An array", "HWC", "chw") if is_array else ("A tensor", "CHW", "hwc")
            raise ValueError(
                f"{kind} is read as {usual}, so shape {shape} would have {channels} channels. Declare its "
                f"layout in fields, as {{'kind': {field.kind!r}, 'layout': {given!r}}}."
            )
        first = field.layout == "chw" if field.layout else not is_array
        return values.swapaxes(0, 1).swapaxes(1, 2) if first else values

    def _on_host(self, values: list[Any]) -> Images:
        items = self.map(self.pixels, values, [self.field] * len(values))
        types = set(map(type, items))
        if types == {ImageFile} and len(ways := {(f.mode, f.bands, f._layout) for f in items}) == 1:
            ((mode, bands, layout),) = ways
            if layout is None:
                return FileList.of_images([file.source for file in items], mode, bands)
        elif types == {np.ndarray} and {(a.dtype, a.flags.aligned) for a in items} == {
            (items[0].dtype, True)
        }:
            return ImageViews.of(items)
        elif types == {StoredPixels} and (stored := StoredPixels.together(items)):
            return stored
        return ImageList(items, self.planes)

    def _on_device(self, values: list[Any]) -> ImageViews | None:
        """Return the images where they are, if they are alike and can stay on their device."""
        if self.needs_host or not all(is_on_device(value) and value.numel() for value in values):
            return None
        if len({(value.device, value.dtype) for value in values}) > 1:
            return None
        return views.of_device_tensors(
            self.map(lambda v: self._arranged(v.detach(), self.field, False), values)
        )

    def cut(self, cuts: Cuts, kept: Ragged) -> None:
        """Make each image its sample's tile. `kept` numbers the instances of each sample that lie in it."""
        self.images = windows(self.images, cuts.areas // self.given_at, partial(cuts.decoded, self.key))

    def file(self, row: int) -> str:
        """Return a sample's file in brackets, if it has one, for a message."""
        if isinstance(self.images, ImageViews) or not isinstance(pixels := self.images[row], LazyPixels):
            return ""
        return f" ({pixels})"

    # Reviewing.

    @property
    def needs_review(self) -> bool:
        if isinstance(images := self.images, ImageViews):
            return not isinstance(images.memory, torch.Tensor)
        return not (isinstance(images, FileList) and images.reviewed)

    def review(self, row: int, context: Context) -> bool:
        self.review_encoding(row, context)
        return True

    def review_encoding(self, row: int, context: Context) -> None:
        """Do the part of `review` that needs a sample's file or Pillow image, and not only its pixels."""
        # An image that is divided by its type's white loses nothing by being stretched to that.
        as_stored = self.field.kind != "image" or self.field.max_value not in (None, 255, 65535)
        if as_stored and type(file := self._given(row)) in (ImageFile, MaskFile):
            check = Check(f"{self.key!r} has {losses.STRETCHED}.", 0.5)
            self._count(context, check, losses.is_stretched(file), row)

    def _count(self, context: Context, check: Check, found: bool, row: int, detail: str = "") -> None:
        context.findings.count(check, found, int(self.indices[row]), self.file(row) + detail if found else "")

    def _given(self, row: int) -> Any:
        """Return a sample's Pillow image if it had one, else its pixels."""
        given = self.values[row] if isinstance(self.values, list) else None
        pixels = given if isinstance(given, Image.Image) else self.images[row]
        return pixels.whole if isinstance(pixels, Window) else pixels

    def _for_review(self, row: int) -> np.ndarray | None:
        """Return what there is of a sample's HWC pixels, unless loading them runs a user's code."""
        pixels = self.images[row]
        if isinstance(pixels, Region):
            return pixels.pixels
        if isinstance(pixels, np.ndarray):
            return pixels
        if not type(pixels).__module__.startswith("tvdata."):
            return None
        return np.atleast_3d(pixels._glimpse()) if pixels._has_windows else self.images.load(row)

    # Packing.

    @property
    def kernel(self) -> Kernel | None:
        """The interpolation that replaces the steps' own."""
        return kernel_for(self.field.interpolation) if self.field.interpolation else None

    @property
    def needs_host(self) -> bool:
        """Whether `prepare` has to see the values, whatever their dtype."""
        return False

    @property
    def follows_each_view(self) -> bool:
        """Whether `prepare` gives each view other values."""
        return False

    def follow(self, state: PlanState) -> PlanState:
        """Return a view's plan as a field with a stride follows it."""
        strides.check_divides(state, self.key, self.field.stride)
        if self.given_at == 1:
            return strides.shrunk(state, self.field.stride)
        return strides.coarse(state, self.key, self.given_at, self.images.size)

    def check_plans(self, states: list[PlanState]) -> None:
        """Raise if the field cannot follow the plans of these views."""

    def value_range(self, states: list[PlanState], dtype: np.dtype[Any]) -> float | None:
        """Return the value that stands for white, if regions of `dtype` must be checked against it."""
        return None

    def channels(self, states: list[PlanState], stored: np.ndarray) -> tuple[int, np.ndarray]:
        """Return how many channels are rendered, and which images show one `stored` channel in all."""
        photos = self.field.kind in IMAGE_KINDS and stored.max() <= 4
        self.refuse(
            stored != stored[0],
            lambda row: (
                f"it has {stored[row]} channel(s), but {stored[0]} in sample {self.indices[0]}. "
                + ("Start the transforms with RGB()." if photos else "Give all samples the same channels.")
            ),
        )
        return int(stored[0]), np.zeros(len(stored), bool)

    def prepare(self, region: np.ndarray, corner: np.ndarray, forward: np.ndarray) -> np.ndarray:
        """Return an HWC region in a dtype that kernels read. It starts at `corner` and moves by `forward`."""
        return readable(region)

    def unit(self, dtype: np.dtype[Any]) -> float:
        """Return what a stored 1 is worth."""
        return 1.0

    def format(self, channels: int, bounded: np.ndarray, normalize: Normalization) -> FieldFormat:
        """Return how the field is rendered."""
        raise NotImplementedError

    # Finishing.

    @staticmethod
    def finish(flat: torch.Tensor, shape: tuple[int, ...], field: Field, planar: bool) -> torch.Tensor:
        """Return the batch's tensor, given what the kernels wrote."""
        return laid_out(flat, shape, planar)

    @staticmethod
    def to_original(value: torch.Tensor, way: WayBack) -> torch.Tensor:
        return way.maps(value, 0)


def _is_stack(values: Any) -> bool:
    """Tell whether `values` is an array or tensor of numbers that can hold an image in each row."""
    if isinstance(values, np.ndarray) and values.dtype.kind not in "buif":
        return False
    return isinstance(values, np.ndarray | torch.Tensor) and values.ndim > 2 and 0 not in values.shape


def _as_declared(file: ImageFile, field: Field) -> ImageFile:
    """Return a file that is read in the field's layout, and refuse one that cannot span its range."""
    for name, value in {"max_value": field.max_value, "min_value": field.min_value}.items():
        if file.mode is not None and not 0 <= (value or 0) <= 255:
            raise ValueError(
                f"{name} is {value:g}, but the source reduces '{file}' to 8 bits. Give the source mode=None."
            )
    return file._with_layout(field.layout) if field.layout else file
