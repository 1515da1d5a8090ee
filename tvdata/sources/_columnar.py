"""The base of the built-in sources, which describe a whole batch of samples at once."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from tvdata.io.clips import Clips
from tvdata.io.file_list import FileList
from tvdata.io.images import ImageList, Images
from tvdata.samples.values import Columns
from tvdata.sources._base import Source

_PER_SAMPLE = ("record", "_record", "__getitem__")


class ColumnSource(Source):
    """A source that describes batches. Its records are the rows of batches of one."""

    def _list_files(self, indices: np.ndarray) -> Mapping[str, FileList | Clips]:
        """Return the samples' image, mask and video files, by key."""
        return {}

    def _image_paths(self, indices: np.ndarray) -> tuple[str, list[str]] | None:
        files = self._list_files(indices).get("image")
        return None if files is None else ("", files.sources)

    @abstractmethod
    def _describe(self, indices: np.ndarray, files: dict[str, Images]) -> dict[str, Any]:
        """Return all the samples' columns, given their `files` or what a cache holds of them."""

    def _gives_columns(self) -> bool:
        own = type(self)
        return all(
            getattr(own, name) is getattr(ColumnSource, name) and name not in vars(self)
            for name in _PER_SAMPLE
        )

    def _batch(self, indices: np.ndarray) -> Columns:
        return Columns(self._describe(indices, {**self._list_files(indices)}))

    def _record(self, index: int) -> dict[str, Any]:
        indices = np.array([index])
        files: dict[str, Images] = {
            key: ImageList(list(each)) for key, each in self._list_files(indices).items()
        }
        row = {key: values[0] for key, values in self._describe(indices, files).items()}
        return {
            key: value.item() if isinstance(value, np.int64 | np.float64) else value
            for key, value in row.items()
        }
