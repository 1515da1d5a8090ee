"""Signs that the numbers in masks are not the class ids that they are taken for."""

import numpy as np

WHITE = 255
PALETTES_DIFFER = (
    "palettes differ, but indices and not colours are read as class ids. Save all masks with one palette, "
    "or as grey PNGs of ids."
)
_SHADES = 3  # Fewer greys along the edges may be classes of their own.
_GREYS = np.arange(256, dtype=np.uint8)[:, None].repeat(3, axis=1)


def _neighbours(values: np.ndarray) -> list[np.ndarray]:
    padded = np.pad(values, 1, "edge")
    return [padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]]


def edge_greys(ids: np.ndarray) -> list[int] | None:
    """Return the greys along the edges of an HW mask of white on black, or `None` for any other mask."""
    white = ids == WHITE
    if not white.any() or ids.min() < 0 or ids.max() > WHITE:
        return None
    grey = (ids != 0) & ~white
    if not (count := np.count_nonzero(grey)):
        return []
    flat = np.logical_and.reduce([grey, *(each == ids for each in _neighbours(ids))])
    if count > ids.size / 2 or np.count_nonzero(flat) > count / 10:  # A class fills areas.
        return None
    greys: list[int] = np.unique(ids[grey]).astype(int).tolist()
    beside, by_black = (
        np.count_nonzero(grey & np.logical_or.reduce(_neighbours(side))) for side in (white, ids == 0)
    )
    if by_black < beside / 4:  # An edge has two sides, and scribbles lie within what is unlabelled.
        return None
    return greys if beside > count / 4 or (beside and len(greys) > 16) else None


def is_shaded(greys: list[int] | None) -> bool:
    """Tell whether `edge_greys` are too many to be meant as classes."""
    return len(greys or ()) >= _SHADES


class Palettes:
    """The colours of the ids that masks have used so far."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[tuple[int, ...], bool]] = {}  # With whether a palette gave the colour.

    def conflict(self, ids: np.ndarray, palette: np.ndarray | None) -> str | None:
        """Add a mask, with its (n, 3) palette or as grey, and return how it contradicts an earlier one."""
        if ids.dtype != np.uint8:
            return None
        colours = dict(enumerate(map(tuple, (_GREYS if palette is None else palette).tolist())))
        used = [each for each in np.flatnonzero(np.bincount(ids.ravel())).tolist() if each in colours]
        for known, (colour, indexed) in self._known.copy().items():
            if (own := colours.get(known)) == colour:
                continue
            # Grey ids may stand beside the same ids in colours.
            if (
                own
                and known in used
                and (indexed == (palette is not None) or len({*own}) == len({*colour}) == 1)
            ):
                return f"id {known} is {own} here and {colour} in another mask"
            for other in (each for each in used if colours[each] == colour):
                return f"the colour {colour} is id {other} here and id {known} in another mask"
        for each in used:
            self._known.setdefault(each, (colours[each], palette is not None))
        return None
