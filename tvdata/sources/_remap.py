"""Masks whose stored ids or colours stand for class ids."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from tvdata.arguments import integer, is_sequence
from tvdata.errors import SampleError
from tvdata.fields import LARGEST_ID
from tvdata.io import jpeg
from tvdata.io.file_list import FileList
from tvdata.io.files import ImageFile, MaskFile

Pairs = tuple[tuple[int, int], ...]
_FEW_IDS = 8  # More are replaced faster through a table.
_DECIMAL_COLOUR = re.compile(r"[(\[]?\s*(\d+)[\s,-]+(\d+)[\s,-]+(\d+)\s*[)\]]?")
_HEX_COLOUR = re.compile(r"#[0-9a-fA-F]{6}")


class Remap:
    """A source's `remap` and `remap_default`.

    Attributes:
        pairs: Each stored id, or colour as 0xRRGGBB, with the id that it stands for.
        by_colour: Whether the keys are colours.
    """

    def __init__(self, remap: Any, default: Any) -> None:
        if remap is not None and not isinstance(remap, Mapping):
            raise TypeError(f"remap={remap!r} must map stored ids to new ones, as in {{255: 1}}.")
        given = dict(remap or {})
        self.default = None if default is None else integer("remap_default", default, -LARGEST_ID, LARGEST_ID)
        if default is not None and not given:
            raise ValueError("remap_default= is for what remap= does not list. Give remap= too.")
        colours = list(map(_colour, given))
        self.by_colour = any(colour is not None for colour in colours)
        if self.by_colour and None in colours:
            raise ValueError(
                f"remap= has colours, but {list(given)[colours.index(None)]!r} is not one. Use only "
                "(r, g, b) keys, or only ids."
            )
        # Hydra's command line, and JSON, may give keys as text.
        keys = colours if self.by_colour else [int(old) if str(old).isdecimal() else old for old in given]
        ids = dict(zip(keys, given.values(), strict=True))
        if self.by_colour and len(ids) < len(given):
            raise ValueError("remap= spells a colour in two ways. List each colour once.")
        self.pairs = tuple((integer("remap", old), integer("remap", new)) for old, new in ids.items())

    def files(self, paths: list[str], *, reviewed: bool = False) -> FileList:
        """Return mask files that load with the new ids."""
        if not self.pairs:
            return FileList(paths, MaskFile, reviewed=reviewed)
        kind = _ColourMask if self.by_colour else _RemappedMask
        return FileList(paths, kind, self.pairs, self.default, reviewed=reviewed)


def _colour(key: Any) -> int | None:
    """Return a key as 0xRRGGBB, or `None` if it is not meant as a colour."""
    if isinstance(key, str):
        if _HEX_COLOUR.fullmatch(key):
            return int(key[1:], 16)
        key = (match := _DECIMAL_COLOUR.fullmatch(key)) and tuple(map(int, match.groups()))
    if not is_sequence(key):
        return None
    if len(key) != 3:
        raise ValueError(f"remap= has the key {key!r}, but a colour is (r, g, b). Alpha is not read.")
    red, green, blue = (integer(f"a channel of remap's key {key!r}", each, 0, 255) for each in key)
    return red << 16 | green << 8 | blue


class _RemappedMask(MaskFile):
    """A mask in which some ids stand for others. Cache digests hold its name and its attributes' values."""

    _default: int | None = None

    def __init__(self, path: str, remap: Pairs, default: int | None = None) -> None:
        super().__init__(path)
        self._remap = remap
        if default is not None:
            self._default = default

    def load(self, reduction: int = 1) -> np.ndarray:
        stored = super().load(reduction)
        if stored.dtype != np.uint8 or len(self._remap) < _FEW_IDS:
            return self._replaced(stored)
        return np.asarray(self._replaced(np.arange(256, dtype=np.uint8))[stored])

    def _replaced(self, stored: np.ndarray) -> np.ndarray:
        dtype = np.result_type(*(np.min_scalar_type(new) for _, new in self._remap))
        if self._default is None:
            ids = stored.astype(np.result_type(stored, dtype))
        else:
            ids = np.full(
                stored.shape, self._default, np.result_type(dtype, np.min_scalar_type(self._default))
            )
        for old, new in self._remap:
            ids[stored == old] = new
        return ids


class _ColourMask(MaskFile):
    """A mask whose colours stand for ids, whether it stores them as RGB, in a palette or as greys."""

    def __init__(self, path: str, colours: Pairs, default: int | None) -> None:
        super().__init__(path)
        self._colours, self._default = tuple(sorted(colours)), default

    def _decode(self, data: bytes, header: jpeg.Header | None, reduction: int) -> np.ndarray:
        return ImageFile(self.source, "RGB")._decode(data, header, reduction)

    def _from_array(self, values: np.ndarray) -> np.ndarray:
        return ImageFile(self.source, "RGB")._from_array(values)

    def load(self, reduction: int = 1) -> np.ndarray:
        rgb = super().load(reduction)
        packed = (
            rgb[..., 0].astype(np.int32) << 16 | rgb[..., 1].astype(np.int32) << 8 | rgb[..., 2]
        ).ravel()
        # Masks are long runs of one colour, so only the first pixel of each is looked up.
        starts = np.append(0, np.flatnonzero(packed[1:] != packed[:-1]) + 1)
        colours, new = np.array(self._colours).T
        places = np.searchsorted(colours, packed[starts]).clip(max=len(colours) - 1)
        listed = colours[places] == packed[starts]
        if self._default is None and not listed.all():
            y, x = divmod(int(starts[listed.argmin()]), rgb.shape[1])
            top, left = self._area[:2] if self._area else (0, 0)
            raise SampleError(
                f"'{self}' has the colour {tuple(rgb[y, x].tolist())} at x={left + x}, y={top + y}, which "
                "remap= does not list. Add it as (r, g, b), or set remap_default= to the id of all others."
            )
        new = np.append(new, self._default or 0)
        new = new.astype(np.result_type(*map(np.min_scalar_type, (new.min(), new.max()))))
        ids = np.repeat(new[np.where(listed, places, -1)], np.diff(starts, append=len(packed)))
        return ids.reshape(rgb.shape[:2])
