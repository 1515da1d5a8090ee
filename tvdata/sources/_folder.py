"""A folder of files, with a subfolder for each class."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from tvdata.errors import one_of
from tvdata.io import storage
from tvdata.io.bands import parse_bands
from tvdata.io.file_list import FileList
from tvdata.io.files import MODES
from tvdata.io.images import Images
from tvdata.sources._base import only_names, require_known, some
from tvdata.sources._columnar import ColumnSource
from tvdata.sources._files import existing_folder, image_suffixes, listing, walk
from tvdata.sources._strings import Strings
from tvdata.sources._warnings import WarningLog

_SPLIT_NAMES = frozenset({"train", "training", "val", "valid", "validation", "test", "testing"})


class ClassFolders(ColumnSource):
    """Files in `root/<class>/`, at any depth, or without labels directly in `root`."""

    _key: ClassVar[str]  # Also the kind of the field that holds the file.
    _noun: ClassVar[str]

    def __init__(
        self,
        root: str | os.PathLike[str],
        suffixes: tuple[str, ...],
        classes: Iterable[str] | None,
        only: Iterable[str] | None,
        other_remedy: str = "",
    ) -> None:
        self.root = existing_folder("root", root)
        self._prefix = os.path.join(self.root, "")
        self.fields = {self._key: self._key, "path": "keep"}
        folders, loose = listing(self.root, suffixes)
        only = only_names(only)
        if only and (not loose or any(any(walk(self.root, suffixes, folder)) for folder in folders)):
            require_known(self, only, folders, classes)
            folders, loose, classes = [folder for folder in folders if folder in only], [], only
        counts: Counter[str] = Counter()

        def class_files() -> Iterator[str]:
            for folder in folders:
                for path in walk(self.root, suffixes, folder):
                    counts[folder] += 1
                    yield path

        self._paths = Strings(class_files()) or Strings(loose)
        if not self._paths:
            where = (
                f"the subfolders {some(only)} of '{self.root}'"
                if only
                else f"'{self.root}' or its subfolders"
            )
            raise FileNotFoundError(
                f"No {self._noun}s in {where}. Set root= to a folder with files that end in "
                f"{', '.join(suffixes)}{other_remedy}."
            )
        if counts:
            self.fields = {self._key: self._key, "label": "label", "path": "keep"}
            self.classes = list(counts)
            self.labels = np.repeat(np.arange(len(counts), dtype=np.int64), list(counts.values()))
        if classes is not None:
            self._adopt(classes)
        if counts:
            _review(self._noun, self.classes or [], folders, loose).warn(self)

    def __len__(self) -> int:
        return len(self._paths)

    def _image_paths(self, indices: np.ndarray) -> tuple[str, list[str]]:
        return "", self._paths.take(indices, self._prefix)

    def _describe(self, indices: np.ndarray, files: dict[str, Images]) -> dict[str, Any]:
        label = {} if self.labels is None else {"label": np.asarray(self.labels)[indices]}
        return {**files, **label, "path": self._paths.take(indices, self._prefix)}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.root!r})"


class ImageFolder(ClassFolders):
    """Images in one subfolder per class, at any depth. Samples have `image`, `label` and `path`.

    ```python
    train = sources.ImageFolder("photos")  # photos/cat/0.jpg, photos/dog/1.jpg, ...
    assert train.classes == ["cat", "dog"]
    ```

    If the images lie directly in `root`, samples have no `label`. Hidden files and folders are left out, and
    links are followed.

    Args:
        root: The folder, as a path or a URL.
        mode: `"RGB"`, `"L"` or `"RGBA"` converts images to those 8-bit channels. `None` keeps each file's own
            channels and bit depth, and makes `.npy` files count as images too.
        bands: The channels to keep and their order, counted from 0. It needs `mode=None`.
        classes: The class names that labels index, which must include every class folder. By default, they
            are the sorted names of the subfolders that hold an image.
        only: The classes to keep, in the order that labels then index. The other subfolders are not read.
        storage_options: The options that fsspec needs to read URLs, such as `{"anon": True}` for `s3://`.

    Raises:
        FileNotFoundError: If `root` does not exist or holds no image.
    """

    _key, _noun = "image", "image"

    @storage.takes_urls
    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        mode: str | None = "RGB",
        bands: Sequence[int] | None = None,
        classes: Iterable[str] | None = None,
        only: Iterable[str] | None = None,
        storage_options: storage.StorageOptions = None,
    ) -> None:
        self.mode: str | None = one_of("mode", mode, MODES)
        self.bands = parse_bands(bands, mode)
        arrays = "" if mode is None else ", or pass mode=None for .npy files"
        super().__init__(root, image_suffixes(mode), classes, only, arrays)

    def _list_files(self, indices: np.ndarray) -> dict[str, FileList]:
        return {"image": FileList.of_images(self._paths.take(indices, self._prefix), self.mode, self.bands)}


def _review(noun: str, classes: list[str], folders: list[str], loose: list[str]) -> WarningLog:
    """Return what in a labelled folder's layout is probably not what the user meant."""
    log, one = WarningLog(), "an image" if noun == "image" else f"a {noun}"
    if loose:
        log.fault(
            f"{noun}s outside the class folders are left out: {some(loose)}. Move them into a class folder."
        )
    if empty := sorted(set(folders) - set(classes)):
        log.note(f"folders without {one} are not classes: {some(empty)}. List them in classes= to keep them.")
    splits = [name for name in classes if name.lower() in _SPLIT_NAMES]
    if len(splits) >= min(2, len(classes)):  # Among many classes, one may be the vehicle.
        log.fault(f"the classes {some(splits)} look like splits. Set root= to one of those folders.")
    return log
