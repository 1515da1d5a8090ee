"""The images that drew an effect, which may differ in size, as one batch."""

import torch
from torch import Tensor

from tvdata.plan import table as t
from tvdata.plan.table import Effect, Launch


def mirrored(index: Tensor, count: Tensor) -> Tensor:
    """Return the pixel in [0, count) that shows at `index` if an image is reflected about its edge pixels."""
    period = (2 * count - 2).clamp(min=1)
    phase = index % period
    return torch.minimum(phase, period - phase)


def repeated(index: Tensor, count: Tensor) -> Tensor:
    """Return the pixel in [0, count) that is nearest to `index`."""
    return torch.minimum(index.clamp(min=0), count - 1)


def pick(images: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """Return, of each of `(n, H, W, ...)` images, its `(n, h)` lines `y` and `(n, w)` columns `x`."""
    return images[torch.arange(len(images), device=images.device)[:, None, None], y[:, :, None], x[:, None]]


def levels(values: Tensor) -> Tensor:
    """Round to 8 bits, on a scale of 0 to 255."""
    return (values.clamp(0, 1) * 255 + 0.5).floor()


class Images:
    """Reads and writes the rows of a launch that drew `effect`.

    Attributes:
        numbers, host_numbers: (n, k) the effect's parameters, on the device and on the host.
        heights, widths: (n, 1) on the device.
        sizes: (n, 2) the same on the host.
        height, width: The largest of each.
    """

    def __init__(self, launch: Launch, effect: Effect, source: Tensor) -> None:
        (floats, ints), size = launch.uploaded, slice(t.SOURCE_HEIGHT, t.SOURCE_WIDTH + 1)
        host = launch.floats[launch.floats[:, effect.at] != 0]
        # The host knows how many rows there are. Indexing by a mask would ask the device.
        rows = floats[:, effect.at].argsort(stable=True, descending=True)[: len(host)]
        chosen = floats[rows]
        self.numbers, self.host_numbers = chosen[:, effect.parameters], host[:, effect.parameters]
        self.heights, self.widths = chosen[:, size].long().chunk(2, dim=1)
        self.sizes = host[:, size].astype(int)
        self.height, self.width = self.sizes.max(0).tolist()
        self._pixels = source.view(-1, launch.channels)
        self._starts = ints[:, t.SOURCE][rows][:, None] // launch.channels

    def count(self, start: int, stop: int) -> Tensor:
        return torch.arange(start, stop, device=self._pixels.device)

    def read(self, y: Tensor, x: Tensor) -> Tensor:
        """Return `(n, h, w, C)` pixels, from each image's `(n, h)` lines `y` and `(n, w)` columns `x`."""
        return self._pixels[self._places(y, x)]

    def write(self, images: Tensor) -> None:
        """Replace each image by the top left corner of one of `(n, H, W, C)`."""
        # What lies beyond a smaller image writes that image's edge again.
        y = repeated(self.count(0, self.height), self.heights)
        x = repeated(self.count(0, self.width), self.widths)
        self._pixels.index_copy_(0, self._places(y, x).flatten(), pick(images, y, x).flatten(0, 2))

    def _places(self, y: Tensor, x: Tensor) -> Tensor:
        lines: Tensor = self._starts + y * self.widths
        return lines[:, :, None] + x[:, None]
