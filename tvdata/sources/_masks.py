"""A folder of images and a folder of their segmentation masks."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tvdata.arguments import integer
from tvdata.errors import SampleError, one_of
from tvdata.io import losses, storage
from tvdata.io.bands import parse_bands
from tvdata.io.file_list import FileList
from tvdata.io.files import MODES, MaskFile
from tvdata.io.images import Images
from tvdata.samples import class_ids
from tvdata.samples.review import evenly
from tvdata.sources._base import class_names, some
from tvdata.sources._columnar import ColumnSource
from tvdata.sources._files import by_stem, existing_folder
from tvdata.sources._remap import Remap
from tvdata.sources._strings import Strings
from tvdata.sources._warnings import WarningLog

_PROBED = 8


class MaskFolder(ColumnSource):
    """Images and their masks of class ids. Samples have `image`, `mask` and `path`.

    ```python
    train = sources.MaskFolder("images", "masks")  # images/a/1.jpg, masks/a/1.png, ...
    ```

    An image is paired with the mask that has the same subfolder and the same stem, which is the file name
    without its extension.

    Args:
        images: The folder of images, which may lie at any depth.
        masks: The folder of masks. With a `mask_suffix`, it may be the same folder as `images`.
        image_suffix: The ending that each image's stem has and its mask's lacks, such as `"_leftImg8bit"`.
        mask_suffix: The ending that each mask's stem has and its image's lacks, such as `"_mask"`.
        unpaired: Whether to `"raise"` an error for images without a mask, or to `"skip"` them.
        ignore_index: The id of unlabelled pixels. It also fills the areas that a transform leaves uncovered.
        remap: A mapping from stored values to class ids, such as `{255: 1}` for black and white masks. Its
            keys may also be colours, written as `(r, g, b)`, `"r-g-b"` or `"#rrggbb"`.
        remap_default: The class id of every value that `remap` does not list. By default, other ids stay as
            they are, and other colours are an error.
        mode: `"RGB"`, `"L"` or `"RGBA"` converts images to those 8-bit channels. `None` keeps each file's own
            channels and bit depth.
        bands: The channels to keep and their order, counted from 0. It needs `mode=None`.
        classes: The names of class ids 0, 1, 2 and so on.
        storage_options: The options that fsspec needs to read URLs, such as `{"anon": True}` for `s3://`.

    Raises:
        FileNotFoundError: If a folder does not exist or holds no image, or an image has no mask.
        ValueError: If two images, or two masks, share a stem.
    """

    @storage.takes_urls
    def __init__(
        self,
        images: str | os.PathLike[str],
        masks: str | os.PathLike[str],
        *,
        image_suffix: str = "",
        mask_suffix: str = "",
        unpaired: str = "raise",
        ignore_index: int = 255,
        remap: Mapping[Any, int] | None = None,
        remap_default: int | None = None,
        mode: str | None = "RGB",
        bands: Sequence[int] | None = None,
        classes: Iterable[str] | None = None,
        storage_options: storage.StorageOptions = None,
    ) -> None:
        self.mode: str | None = one_of("mode", mode, MODES)
        self.bands = parse_bands(bands, mode)
        one_of("unpaired", unpaired, ("raise", "skip"))
        self.images, self.masks = existing_folder("images", images), existing_folder("masks", masks)
        self.classes = None if classes is None else class_names(classes)
        mask = {"kind": "mask", "ignore_index": integer("ignore_index", ignore_index)}
        self.fields = {"image": "image", "mask": mask, "path": "keep"}
        self._remap = Remap(remap, remap_default)
        same = storage.is_same(self.images, self.masks)
        if same and image_suffix == mask_suffix:
            raise ValueError(
                f"images and masks are both '{self.images}'. Set mask_suffix= to tell them apart."
            )
        pictures = by_stem(self.images, mode, image_suffix, self.masks, mask_suffix if same else "")
        targets = by_stem(self.masks, None, mask_suffix, self.images, image_suffix if same else "")
        paired = [stem for stem in pictures if stem in targets]
        alone = [path for stem, path in pictures.items() if stem not in targets]
        spare = [path for stem, path in targets.items() if stem not in pictures]
        if alone and (unpaired == "raise" or not paired):
            raise FileNotFoundError(
                f"{len(alone)} of {len(pictures)} images in '{self.images}' have no mask in '{self.masks}': "
                f"{some(alone)}. Masks without an image: {some(spare)}. Set mask_suffix= or image_suffix= "
                "if the names end differently, or unpaired='skip' to leave such images out."
            )
        self._images = Strings(pictures[stem] for stem in paired)
        self._masks = Strings(targets[stem] for stem in paired)
        log = WarningLog()
        if spare:
            log.fault(f"masks without an image are left out: {some(spare)}.")
        if lossy := [targets[stem] for stem in paired if targets[stem].lower().endswith((".jpg", ".jpeg"))]:
            log.fault(f"JPEG invents class ids along edges: {some(lossy)}. Save masks as PNG.")
        if not self._remap.by_colour:
            self._review(log, white_is_ignored=remap is None and ignore_index == class_ids.WHITE)
        log.warn(self)

    def _review(self, log: WarningLog, white_is_ignored: bool) -> None:
        """Look at the stored values of a few masks, spread over the folder. Blank ones do not count."""
        palettes, remapped = class_ids.Palettes(), {old for old, _ in self._remap.pairs}
        edges: list[list[int] | None] = []  # Of the masks that are not blank.
        blanks: set[int] = set()
        stretched = 0
        spaced = np.arange(0, len(self), -(-len(self) // _PROBED**2))
        indices = spaced[evenly(len(spaced), _PROBED)]
        for path in self._masks.take(indices, os.path.join(self.masks, "")):
            if len(edges) == _PROBED:
                break
            with suppress(SampleError):  # It is reported when it is read.
                ids, colours = (file := MaskFile(path))._glimpse(), file._palette()
                if conflict := palettes.conflict(ids, colours):
                    log.fault(f"the masks' {class_ids.PALETTES_DIFFER}", f"'{path}', where {conflict}")
                if ids.min() == ids.max() and ids.flat[0] in (0, class_ids.WHITE):
                    blanks.add(int(ids.flat[0]))
                else:
                    edges.append(class_ids.edge_greys(ids))
                    stretched += losses.is_stretched(file)
        if 2 * stretched > len(edges) and not remapped:
            log.fault(f"the masks are {losses.STRETCHED}, or map the stretched values back with remap=.")
        if self._remap.default is not None:
            return
        soft = [greys for greys in edges if set(greys or ()) - remapped]
        # Where white is known to be the object, even a single grey along its edge is no class.
        meant = class_ids.WHITE not in remapped and not any(map(class_ids.is_shaded, soft))
        if 2 * len(soft) >= max(len(edges), 1) and (white_is_ignored or not meant):
            log.fault(
                "the masks seem to be black and white with soft edges, where each grey is read as a class "
                "of its own. If 255 is the object, pass remap={v: int(v > 127) for v in range(256)}; if the "
                "greys are classes, map each to its id."
            )
        elif white_is_ignored and None not in edges and (edges or len(blanks) == 2):
            log.fault(
                "the masks seem to hold only 0 and 255, and 255 means unlabelled. If white is the object, "
                "pass remap={255: 1}; if it is unlabelled, remap={}."
            )

    def _relabel(self, new_ids: np.ndarray) -> None:
        if (new_ids != np.arange(len(new_ids))).any():
            raise ValueError(
                f"The ids in the masks of {self!r} cannot be renumbered. Give every split the same classes=."
            )

    def __len__(self) -> int:
        return len(self._images)

    def _list_files(self, indices: np.ndarray) -> dict[str, FileList]:
        masks = self._masks.take(indices, os.path.join(self.masks, ""))
        images = self._images.take(indices, os.path.join(self.images, ""))
        return {
            "image": FileList.of_images(images, self.mode, self.bands),
            "mask": self._remap.files(masks, reviewed=True),
        }

    def _describe(self, indices: np.ndarray, files: dict[str, Images]) -> dict[str, Any]:
        return {**files, "path": self._images.take(indices, os.path.join(self.images, ""))}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.images!r}, {self.masks!r})"
