"""A mosaic's canvas, described to the pass that moves it and never rendered."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tvdata.plan import geometry as g
from tvdata.plan import table as t
from tvdata.plan.geometry import Geometry
from tvdata.plan.lowering import FieldFormat
from tvdata.plan.state import Segment
from tvdata.plan.steps import EFFECTS, NEEDS_STATISTICS, Layer
from tvdata.plan.table import Launch


def skips_canvas(segment: Segment, form: FieldFormat) -> bool:
    """Tell whether the first pass only sets images side by side, and the second can read them in place."""
    first, *later = segment.passes
    if not (first.layers and later and later[0].moves):
        return False
    if any(form.takes(op.keys) or form.key in op.targets for op in first.ops):
        return False
    on_whole_images = [op for op in later[0].ops if op.code in (*EFFECTS, *NEEDS_STATISTICS)]
    keys = [op.keys for op in on_whole_images] + [each.keys for each in later[0].filters]
    if any(map(form.takes, keys)):
        return False
    return _side_by_side(first.layers)


def _side_by_side(layers: list[Layer]) -> bool:
    """Tell whether each mix's layers are opaque and apart, in the samples that did not draw the mix too."""
    for number, layer in enumerate(layers):
        if (layer.weight != 1).any():
            return False
        for earlier in layers[number - layer.slot : number]:
            start = np.maximum(layer.area[:, :2], earlier.area[:, :2])
            if (start < np.minimum(layer.area[:, 2:], earlier.area[:, 2:])).all(1).any():
                return False
    return True


@dataclass(frozen=True)
class Pieces:
    """The images on each row's canvas. Arrays are (rows, pieces, ...).

    Attributes:
        owner: (rows,) the sample whose canvas it is.
        image: The row among the segment's input images.
        area: The (top, left, bottom, right) that it covers.
        shift: The (y, x) at which its first pixel lies.
    """

    owner: np.ndarray
    image: np.ndarray
    area: np.ndarray
    shift: np.ndarray

    @classmethod
    def of(cls, segment: Segment, instances: bool) -> "Pieces":
        """Return a row per sample, or one per instance, which shows in its own layer alone."""
        layers, samples = segment.passes[0].layers, np.arange(len(segment.size))
        shape = len(samples), max(layer.slot for layer in layers) + 1
        image, area, shift = (np.zeros((*shape, *each), np.int64) for each in ((), (4,), (2,)))
        image[:, 0], area[:, 0, 2:] = samples, segment.size  # A sample that is not mixed is its own canvas.
        for layer in layers:
            for column, values in ((image, layer.partner), (area, layer.area), (shift, layer.shift)):
                column[layer.mask, layer.slot] = values[layer.mask]
        if not instances:
            return cls(samples, image, area, shift)
        owner, slot = segment.instances.owner, np.maximum(segment.instances.slot, 0)
        return cls(
            owner, segment.instances.origin[:, None], area[owner, slot, None], shift[owner, slot, None]
        )

    def write(self, launch: Launch, geometry: Geometry, blank: np.ndarray, images: Any) -> None:
        """Have `launch`, which does `geometry` to the canvas, read the `Storage` `images` in its place.

        `blank` is each sample's colour where no image lies.
        """
        rows, count = self.image.shape
        owner, stored = np.repeat(self.owner, count), images[self.image.ravel()]
        offset, strides = geometry.addressing(owner, stored.strides[:, :2], self.shift.reshape(-1, 2))
        edges = self.area.reshape(-1, 2, 2).transpose(0, 2, 1)
        edges = np.where(geometry.transposed[owner, None, None], edges[:, ::-1], edges)
        axes, reach = geometry.axes[owner], geometry.reach()
        edges = np.sort((edges - axes[..., g.EDGE, None]) * axes[..., g.STEP, None])
        edges = np.clip(edges, reach[owner, :, :1], reach[owner, :, 1:])
        edges *= (edges[..., 0] < edges[..., 1]).all(1)[:, None, None]
        records = np.column_stack([edges.reshape(-1, 4), stored.starts + offset, strides])

        launch.pieces = count
        launch.floats = np.hstack([launch.floats, blank[self.owner]], dtype=np.float32)
        launch.ints = np.hstack([launch.ints, records.reshape(rows, count * t.PIECE_COLUMNS)])
        launch.ints[:, t.SOURCE : t.STRIDE_C + 1] = 0, 0, 0, launch.channels, 1
        launch.ints[:, t.STRIDE_Y] = np.diff(reach[self.owner, 1])[:, 0] * launch.channels
