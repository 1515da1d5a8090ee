"""The base class of lazy pixels, under the name by which users' sources import it."""

from tvdata.io.lazy import LazyPixels as Deferred

__all__ = ["Deferred"]
