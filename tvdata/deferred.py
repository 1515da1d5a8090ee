"""The base class of lazy pixels, under the name by which users' sources import it."""

from tvdata.io.lazy import Deferred

__all__ = ["Deferred"]
