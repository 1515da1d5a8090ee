"""Batched, exact augmentation on the training device, for PyTorch Lightning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tvdata import frames, sources, transforms
    from tvdata.caching.settings import Cache
    from tvdata.callbacks import ChannelsLast, LogPreview
    from tvdata.combined import Combined
    from tvdata.datamodule import DataModule
    from tvdata.errors import SampleError
    from tvdata.loading.class_batches import ClassBatches
    from tvdata.pipeline import Pipeline
    from tvdata.postprocess.detectors import to_pixel_mask, to_targets
    from tvdata.postprocess.original import to_original
    from tvdata.postprocess.stitching import Stitcher

__all__ = [
    "Cache",
    "ChannelsLast",
    "ClassBatches",
    "Combined",
    "DataModule",
    "LogPreview",
    "Pipeline",
    "SampleError",
    "Stitcher",
    "frames",
    "sources",
    "to_original",
    "to_pixel_mask",
    "to_targets",
    "transforms",
]

# Names resolve on first use, so that `tvdata --help` does not wait for torch.
_HOMES = {
    "Cache": "caching.settings",
    "ChannelsLast": "callbacks",
    "ClassBatches": "loading.class_batches",
    "Combined": "combined",
    "DataModule": "datamodule",
    "LogPreview": "callbacks",
    "Pipeline": "pipeline",
    "SampleError": "errors",
    "Stitcher": "postprocess.stitching",
    "to_original": "postprocess.original",
    "to_pixel_mask": "postprocess.detectors",
    "to_targets": "postprocess.detectors",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"tvdata.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"tvdata.{name}")
    raise AttributeError(f"module 'tvdata' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
