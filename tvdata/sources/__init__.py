"""Datasets for files on disk, which declare their fields and know their labels without decoding."""

from tvdata.io.files import ImageFile, MaskFile
from tvdata.sources._arrays import Arrays
from tvdata.sources._base import Source
from tvdata.sources._coco import Coco
from tvdata.sources._folder import ImageFolder
from tvdata.sources._idx import Idx
from tvdata.sources._masks import MaskFolder
from tvdata.sources._pairs import ImagePairs
from tvdata.sources._table import Table
from tvdata.sources._tiles import Tiles
from tvdata.sources._videos import VideoFolder
from tvdata.sources._voc import Voc
from tvdata.sources._warnings import DataWarning
from tvdata.sources._yolo import Yolo

__all__ = [
    "Arrays",
    "Coco",
    "DataWarning",
    "Idx",
    "ImageFile",
    "ImageFolder",
    "ImagePairs",
    "MaskFile",
    "MaskFolder",
    "Source",
    "Table",
    "Tiles",
    "VideoFolder",
    "Voc",
    "Yolo",
]
