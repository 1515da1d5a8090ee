"""Datasets for files on disk, which declare their fields and know their labels without decoding."""

from tvdata.sources._base import Source
from tvdata.sources._folder import ImageFolder

__all__ = ["ImageFolder", "Source"]
