"""A folder of images and a folder of their segmentation masks."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tvdata.arguments import integer
from tvdata.errors import SampleError, one_of
from tvdata.io import losses, storage
from tvdata.io.file_list import FileList
from tvdata.io.files import MODES, MaskFile, parse_bands
from tvdata.io.images import Images
from tvdata.samples import class_ids
from tvdata.samples.review import evenly
from tvdata.sources._base import class_names, some
from tvdata.sources._columnar import ColumnSource
from tvdata.sources._files import existing_folder, image_suffixes, walk
from tvdata.sources._remap import Remap
from tvdata.sources._strings import Strings
from tvdata.sources._warnings import WarningLog

_PROBED = 8


class MaskFolder(ColumnSource):
    """Images and masks of class ids, paired by subfolder and stem. Samples have `image`, `mask` and `path`.

    Args:
        images: The folder of images, at any depth.
        masks: The folder of masks. With a `mask_suffix`, it may be the same folder.
        image_suffix: What ends each image's stem but not its mask's, such as `"_leftImg8bit"`.
        mask_suffix: What ends each mask's stem but not its image's, such as `"_mask"`.
        unpaired: `"raise"` or `"skip"`, for images without a mask.
        ignore_index: The id of unlabelled pixels, which also fills what a transform leaves uncovered.
        remap: From stored ids to those to read in their place, such as `{255: 1}` for black and white masks.
            The keys may be colours instead, as `(r, g, b)`, `"r-g-b"` or `"#rrggbb"`.
        remap_default: The id of all that `remap` does not list. By default other ids stay as they are, and
            another colour is an error.
        mode: `"RGB"`, `"L"` or `"RGBA"` for 8 bits, or `None` for each image's own channels and depth.
        bands: With `mode=None`, the channels to keep and their order, counted from 0.
        classes: The names of ids 0, 1, 2 and so on.
        storage_options: As for `ImageFolder`.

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
        pictures = _by_stem(self.images, mode, image_suffix, self.masks, mask_suffix if same else "")
        targets = _by_stem(self.masks, None, mask_suffix, self.images, image_suffix if same else "")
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


def _by_stem(root: str, mode: str | None, ending: str, other_root: str, other_ending: str) -> dict[str, str]:
    """Return the files whose stem has `ending`, under the rest of it, without those of the other side."""
    found: dict[str, str] = {}
    nested = other_root.removeprefix(os.path.join(root, ""))
    for path in walk(root, image_suffixes(mode)):
        stem = os.path.splitext(path)[0]
        foreign = len(other_ending) > len(ending) and stem.endswith(other_ending)
        if foreign or not stem.endswith(ending) or path.startswith(nested + os.sep):
            continue
        if (first := found.setdefault(stem.removesuffix(ending), path)) != path:
            raise ValueError(f"{first!r} and {path!r} in '{root}' share a stem. Remove or rename one.")
    if not found:
        named = f" whose stem ends in {ending!r}" if ending else ""
        raise FileNotFoundError(f"No image files{named} in '{root}' or its subfolders. Check the folder.")
    return found
