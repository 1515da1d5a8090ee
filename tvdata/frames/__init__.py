"""Bitmaps and camera frames as a model's input, on the kernels that render training batches."""

from tvdata.frames._bitmap import to_tensor
from tvdata.frames._yuv import yuv420_to_tensor

__all__ = ["to_tensor", "yuv420_to_tensor"]
