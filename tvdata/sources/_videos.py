"""A folder of videos, with a subfolder for each class."""

import os
from collections.abc import Iterable

import numpy as np

from tvdata.io import storage
from tvdata.io.clips import Clips
from tvdata.io.video.file import VIDEO_SUFFIXES, VideoFile, require_decoder
from tvdata.sources._folder import ClassFolders


class VideoFolder(ClassFolders):
    """Videos in one subfolder per class, at any depth. Samples have `clip`, `label` and `path`.

    Only the frames that `RandomClip` or `CenterClip` chooses are decoded, as upright 8-bit RGB. If the videos
    lie directly in `root`, samples have no `label`. Hidden files and folders are left out, and links are
    followed. Install the `video` extra to use this source.

    Args:
        root: The folder, as a path or a URL.
        classes: The class names that labels index, which must include every class folder. By default, they
            are the sorted names of the subfolders that hold a video.
        only: The classes to keep, in the order that labels then index. The other subfolders are not read.
        storage_options: The options that fsspec needs to read URLs, such as `{"anon": True}` for `s3://`.

    Raises:
        FileNotFoundError: If `root` does not exist or holds no video.
    """

    _key, _noun = "clip", "video"

    @storage.takes_urls
    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        classes: Iterable[str] | None = None,
        only: Iterable[str] | None = None,
        storage_options: storage.StorageOptions = None,
    ) -> None:
        require_decoder()
        super().__init__(root, VIDEO_SUFFIXES, classes, only)

    def _list_files(self, indices: np.ndarray) -> dict[str, Clips]:
        return {"clip": Clips(list(map(VideoFile, self._paths.take(indices, self._prefix))))}
