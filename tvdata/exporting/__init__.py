"""A pipeline without randomness as a plain `nn.Module`, for `torch.export` and ONNX."""

from tvdata.exporting.module import to_module

__all__ = ["to_module"]
