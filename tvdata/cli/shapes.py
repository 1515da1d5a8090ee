"""Generated pictures of shapes, so that the demo needs no download."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from torch.utils.data import Dataset

from tvdata.arguments import integer


def _outline(corners: int, *radii: float) -> np.ndarray:
    """Return points around the origin, as complex numbers, whose distances cycle through `radii`."""
    return np.asarray(np.resize(radii, corners) * np.exp(2j * np.pi * np.arange(corners) / corners))


_OUTLINES = {
    "circle": _outline(32, 0.85),
    "square": _outline(4, 1.0),
    "star": _outline(10, 1.1, 0.45),
    "triangle": _outline(3, 1.1),
}


class Shapes(Dataset[dict[str, Any]]):
    """One shape per picture, of random colour, place, size and angle, on a noisy ground.

    Args:
        count: The number of pictures.
        size: The input size that the pictures are made for. Their sides are 1.25 to 1.5 times that.
        seed: Sets with different seeds share no picture.
    """

    def __init__(self, count: int, size: int = 32, seed: int = 0) -> None:
        self.count = integer("count", count, 1)
        self.size = integer("size", size, 8)
        self.seed = integer("seed", seed, 0)
        self.classes = list(_OUTLINES)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> dict[str, Any]:
        index = range(self.count)[index]
        label = index % len(self.classes)
        rng = np.random.default_rng([self.seed, index])
        height, width = (rng.uniform(1.25, 1.5, 2) * self.size).astype(int).tolist()
        centre = complex(*rng.uniform(0.42, 0.58, 2) * (width, height))
        pose = rng.uniform(0.24, 0.34) * min(height, width) * np.exp(2j * np.pi * rng.random())
        points = centre + pose * _OUTLINES[self.classes[label]]

        ground = rng.integers(0, 70, 3, np.uint8) + rng.integers(0, 40, (height, width, 3), np.uint8)
        picture = Image.fromarray(ground)
        colour = tuple(rng.integers(110, 256, 3).tolist())
        ImageDraw.Draw(picture).polygon([(point.real, point.imag) for point in points], fill=colour)
        return {"image": np.array(picture), "label": label}
