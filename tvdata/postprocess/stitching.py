"""Putting predictions on tiles together into whole scenes."""

import math
import warnings
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor, distributed

from tvdata import arguments
from tvdata.fields import Field
from tvdata.postprocess.measures import canvas_size
from tvdata.postprocess.to_source import ToSource
from tvdata.samples.tiles import KEY


class _Place(NamedTuple):
    """Where a prediction belongs. All lengths count in the pixels of the result.

    Attributes:
        number: The tile's index in its dataset.
        count_in_scene: How many tiles its scene has.
        shape: Of the prediction, as (..., H, W).
        matrix, canvas: The tile's `to_original`, and the size of its batch.
    """

    number: int
    scene: int
    count_in_scene: int
    corner: tuple[int, ...]
    size: list[int]
    scene_size: tuple[int, ...]
    shape: tuple[int, ...]
    matrix: list[list[float]]
    canvas: tuple[int, ...]


class _Scene:
    """A scene that has got some of its tiles.

    Attributes:
        weights: For each pixel, the sum of its tiles' weights, or their largest where nothing is blended.
    """

    def __init__(self, first: _Place, dtype: torch.dtype, device: torch.device) -> None:
        self.values = torch.zeros(*first.shape[:-2], *first.scene_size, dtype=dtype, device=device)
        self.weights = torch.zeros(first.scene_size, device=device)
        self.corners: set[tuple[int, ...]] = set()

    def add(self, place: _Place, tile: Tensor, weight: Tensor) -> None:
        if place.corner in self.corners:
            raise ValueError(
                f"The tile of scene {place.scene} at {place.corner} was added before. Average several "
                "predictions on a tile first. Use a new Stitcher for each pass, since one that is cut short, "
                "as the sanity check is, leaves scenes unfinished."
            )
        if (shape := (*place.shape[:-2], *place.scene_size)) != self.values.shape:
            raise ValueError(
                f"This batch would make scene {place.scene} of shape {shape}, but earlier ones made it "
                f"{tuple(self.values.shape)}. Use a Stitcher of its own for each output and each dataset."
            )
        self.corners.add(place.corner)
        rows, columns = (
            slice(start, start + side) for start, side in zip(place.corner, place.size, strict=True)
        )
        old, total = self.values[..., rows, columns], self.weights[rows, columns]
        if not old.is_floating_point():
            old.copy_(torch.where(weight > total, tile, old))
            total.clamp_(min=weight)
            return
        # Unlike a sum that is divided in the end, a running mean keeps a value on which the tiles agree.
        tile, first = tile.to(old.dtype), total == 0
        share = (weight / total.add_(weight)).nan_to_num_().to(old.dtype)
        blend = torch.where(first | (tile == old), tile, old * (1 - share) + tile * share)
        old.copy_(torch.where(weight > 0, blend, old))


class Stitcher:
    """Puts predictions on `sources.Tiles` together, and returns each scene as soon as it is complete.

    ```python
    stitcher = tvdata.Stitcher()
    data = tvdata.DataModule(predict=sources.Tiles(sources.ImageFolder("photos"), 16, overlap=4))
    for batch in data.batches("predict"):
        logits = batch["image"]  # In place of a model's output.
        for scene, whole in stitcher.add(batch, logits):
            print(scene, whole.shape)
    ```

    Only the unfinished scenes are kept in memory. Where tiles overlap, the weight of each falls towards its
    edges.

    Args:
        device: The device on which scenes are put together.
        across_ranks: Whether the ranks of a distributed run exchange their tiles. Each scene is then returned
            on one rank, and every rank must call `add` at every step.
    """

    def __init__(self, device: torch.device | str = "cpu", *, across_ranks: bool = True) -> None:
        self.device, self.across_ranks = torch.device(device), arguments.flag("across_ranks", across_ranks)
        self._scenes: dict[int, _Scene] = {}

    @property
    def unfinished(self) -> list[int]:
        """The indices of the scenes that still lack tiles. After a whole pass, a tile of each was skipped."""
        return sorted(self._scenes)

    def add(self, batch: Mapping[str, Any], values: Tensor) -> list[tuple[int, Tensor]]:
        """Add one batch's predictions, and return `(index, values)` for each scene that they complete.

        Args:
            batch: The batch that the predictions were made on. Resizes, flips and padding are undone.
            values: The predictions, as `(B, C, H, W)` or `(B, H, W)`. Floats are blended in at least float32.
                Other values, such as class ids, are taken from the tile in which the pixel lies farthest from
                the edges. Predictions of a lower resolution than the batch's are resampled to the scene's. If
                they are a whole number of times larger than the batch, so is the scene.
        """
        rows, places = _places(batch, values)
        tiles = [values[row].detach() for row in rows]
        if self.across_ranks and distributed.is_available() and distributed.is_initialized():
            places, tiles = _exchanged(places, tiles, values)
        dtype = (
            torch.promote_types(values.dtype, torch.float32) if values.is_floating_point() else values.dtype
        )
        finished = []
        for place, tile in sorted(zip(places, tiles, strict=True), key=lambda pair: pair[0].number):
            if place.scene not in self._scenes:
                self._scenes[place.scene] = _Scene(place, dtype, self.device)
            scene = self._scenes[place.scene]
            scene.add(place, *(each.to(self.device) for each in _as_cut(place, tile.to(dtype))))
            if len(scene.corners) == place.count_in_scene:
                if not scene.weights.all():
                    warnings.warn(
                        "The transforms have cropped pixels out of all their tiles, so those are 0 in the "
                        "stitched scene. Take the crop out of the transforms, or give Tiles the crop's size.",
                        stacklevel=2,
                    )
                finished.append((place.scene, self._scenes.pop(place.scene).values))
        return finished


def _places(batch: Mapping[str, Any], values: Tensor) -> tuple[list[int], list[_Place]]:
    """Return the rows of a batch that are not filler, and their places."""
    if not isinstance(batch, Mapping) or not isinstance(tiles := batch.get(KEY), Mapping):
        raise ValueError(
            f"The batch has no {KEY!r}. Predict on sources.Tiles(source, size), and pass the whole batch as "
            "a dict, without output=."
        )
    record = batch["tvdata"]
    if not isinstance(values, Tensor) or values.ndim not in (3, 4) or len(values) != len(record["index"]):
        found = f"shape {tuple(values.shape)}" if isinstance(values, Tensor) else type(values).__name__
        raise ValueError(
            f"values must be a tensor (B, C, H, W) or (B, H, W) with B = {len(record['index'])}, not {found}."
        )
    if not (canvas := canvas_size(batch)):
        raise ValueError("The batch has no pixels of its own. To stitch a view, pass {**batch, **view}.")
    zoom = _zoom(tuple(values.shape[-2:]), canvas)
    scale = torch.tensor([zoom, zoom, 1.0], dtype=torch.float64)
    columns = zip(
        record["index"].tolist(),
        tiles["scene"].tolist(),
        tiles["count"].tolist(),
        map(tuple, (tiles["corner"] * zoom).tolist()),
        (record["original_size"] * zoom).tolist(),
        map(tuple, (tiles["scene_size"] * zoom).tolist()),
        [tuple(values.shape[1:])] * len(values),
        (record["to_original"].cpu() * scale[:, None] / scale).tolist(),
        [(canvas[0] * zoom, canvas[1] * zoom)] * len(values),
        strict=True,
    )
    places = list(map(_Place._make, columns))
    rows = [row for row, filler in enumerate(record["filler"].tolist()) if not filler]
    if any(places[row].scene < 0 for row in rows):
        raise ValueError("Some samples of the batch are not tiles. Put Tiles around each source.")
    return rows, [places[row] for row in rows]


def _zoom(size: tuple[int, ...], canvas: tuple[int, ...]) -> int:
    """Return how many times larger than their batch predictions of `size` make a scene."""
    zoom = max(size[0] // canvas[0], 1)
    enlarged = size == (canvas[0] * zoom, canvas[1] * zoom)
    # A network that keeps only the middle of its input would be taken for one with a fractional stride.
    if not enlarged and not any(
        all(side // stride <= own <= -(-side // stride) for own, side in zip(size, canvas, strict=True))
        for stride in range(2, max(canvas) + 1)
    ):
        raise ValueError(
            f"values are {size[0]}x{size[1]}, which is neither a multiple nor a whole fraction of the "
            f"batch's {canvas[0]}x{canvas[1]}. Resize or pad them to the batch's size."
        )
    return zoom


def _as_cut(place: _Place, values: Tensor) -> tuple[Tensor, Tensor]:
    """Return a prediction as it lies on its tile, and the weight of each pixel."""
    down, across = (torch.arange(side, device=values.device) + 0.5 for side in place.size)
    weight = down.minimum(down.flip(0))[:, None] * across.minimum(across.flip(0))
    matrix, full = torch.tensor(place.matrix, dtype=torch.float64), values.shape[-2:] == place.canvas
    if full and matrix.equal(torch.eye(3).double()) and list(place.canvas) == place.size:
        return values, weight
    keeps_pixels = full and matrix.equal(matrix.round()) and matrix[:, :2].abs().sum() == 2
    field = Field("dense", interpolation="nearest" if keeps_pixels else None)
    way = ToSource(field, matrix, place.size, place.canvas)
    return way.maps(values, 0), weight * way.maps(values.new_ones(1, 1, dtype=torch.bool), 0)


def _exchanged(places: list[_Place], tiles: list[Tensor], like: Tensor) -> tuple[list[_Place], list[Tensor]]:
    """Send each tile to the rank that puts its scene together, and return those that this rank gets."""
    rank, world = distributed.get_rank(), distributed.get_world_size()
    everyones: list[Any] = [None] * world
    distributed.all_gather_object(everyones, places)
    going = [[row for row, each in enumerate(places) if each.scene % world == to] for to in range(world)]
    coming = [[each for each in theirs if each.scene % world == rank] for theirs in everyones]

    def lengths(some: Iterable[_Place]) -> list[int]:
        return [math.prod(each.shape) * like.itemsize for each in some]

    # As bytes, which every backend can send. NCCL needs them on the rank's GPU.
    device = like.device if distributed.get_backend() != "nccl" else torch.device("cuda")
    parts = [tiles[row].reshape(-1) for row in chain.from_iterable(going)]
    sent = torch.cat([like.new_empty(0), *parts]).view(torch.uint8).to(device)
    mine = list(chain.from_iterable(coming))
    received = sent.new_empty(sum(lengths(mine)))
    distributed.all_to_all_single(
        received,
        sent,
        [sum(lengths(some)) for some in coming],
        [sum(lengths(places[row] for row in rows)) for rows in going],
    )
    pairs = zip(mine, torch.split(received, lengths(mine)), strict=True)
    return mine, [part.view(like.dtype).view(place.shape) for place, part in pairs]
