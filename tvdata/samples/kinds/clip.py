"""The kind `clip`: frames that are treated as images, all with the same draws."""

import os
from typing import Any

import numpy as np
import torch

from tvdata.fields import Field, is_other_layout
from tvdata.io import losses
from tvdata.io.clips import Clips
from tvdata.io.files import ENCODED
from tvdata.io.video.file import VideoFile
from tvdata.samples.kinds.base import Context
from tvdata.samples.kinds.image import ImageColumn
from tvdata.samples.kinds.pixels import numeric
from tvdata.samples.values import Rows, is_on_device, plain, to_host


def _likelier_layout(shape: tuple[int, ...], is_array: bool) -> str | None:
    """Return the layout that a clip plainly has, if that is not the usual one of an array or tensor."""
    channels, other = (shape[3], shape[1]) if is_array else (shape[1], shape[3])
    if is_other_layout(channels, shape[2], other):
        return "tchw" if is_array else "thwc"
    return "cthw" if shape[0] in (1, 3) and channels > 4 else None


class ClipColumn(ImageColumn):
    """A video per sample. How long it is and how large is known before its frames are decoded."""

    images: Clips
    _expected = "an array or tensor of frames, or a video file"

    def read(self) -> None:
        # A stack's rows are views, so that of a memory map only the planned frames are read.
        values = list(self.values if isinstance(self.values, Rows) else plain(self.values))
        if len({(value.device, value.dtype) if is_on_device(value) else None for value in values}) > 1:
            values = to_host(values)
        self.images = Clips(self.map(self.pixels, values, [self.field] * len(values)))

    @classmethod
    def pixels(cls, value: Any, field: Field) -> Any:
        """Return one sample's value as a THWC array or tensor, or as a file that is yet to be decoded."""
        if isinstance(value, (str, os.PathLike, *ENCODED)):
            value = VideoFile(value)
        if isinstance(value, VideoFile):
            return value
        is_array = not isinstance(
            value[0] if isinstance(value, list | tuple) and value else value, torch.Tensor
        )
        if is_on_device(value):
            frames = value.detach().as_subclass(torch.Tensor)
        else:
            frames = numeric(value, cls._expected)
        return cls._arranged(frames, field, is_array)

    @staticmethod
    def _arranged(values: Any, field: Field, is_array: bool) -> Any:
        """Return a THWC view of one array or tensor. Refuse one that is plainly in another layout."""
        shape, layout = tuple(values.shape), field.layout or ("thwc" if is_array else "tchw")
        if len(shape) != 4:
            raise ValueError(
                f"expected a clip of 4 dimensions, ({', '.join(layout.upper())}), not shape {shape}. Grey "
                "frames need a channel axis too."
            )
        if 0 in shape:
            raise ValueError(f"the clip is empty: its shape is {shape}. Correct or leave out the sample.")
        order = [layout.index(axis) for axis in "thwc"]
        if not field.layout and (other := _likelier_layout(shape, is_array)):
            raise ValueError(
                f"{'An array' if is_array else 'A tensor'} is read as {layout.upper()}, so shape {shape} "
                f"would have {shape[order[3]]} channels. Declare its layout in fields, as {{'kind': 'clip', "
                f"'layout': {other!r}}}, or as {layout!r} if that is meant."
            )
        return values.permute(order) if isinstance(values, torch.Tensor) else values.transpose(order)

    @property
    def needs_review(self) -> bool:
        return not is_on_device(self.images[0])

    def review_encoding(self, row: int, context: Context) -> None:
        """Do nothing, since videos are always read as 8-bit RGB."""

    def review(self, row: int, context: Context) -> bool:
        if isinstance(clip := self.images[row], np.ndarray) and clip.dtype.kind == "f":
            return self._review_range(losses.thinned(clip[len(clip) // 2]), row, context)
        return True

    @staticmethod
    def finish(flat: torch.Tensor, shape: tuple[int, ...], field: Field, planar: bool) -> torch.Tensor:
        count, depth, length, height, width = shape
        return flat.view(shape) if planar else flat.view(count, length, height, width, depth).movedim(4, 1)
