"""Datasets for files on disk, which declare their fields and know their labels without decoding."""

from tvdata.sources._base import Source
from tvdata.sources._folder import ImageFolder
from tvdata.sources._idx import Idx
from tvdata.sources._masks import MaskFolder
from tvdata.sources._table import Table

__all__ = ["Idx", "ImageFolder", "MaskFolder", "Source", "Table"]
