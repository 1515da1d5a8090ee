"""The separable filter."""

from tvdata.compiled.jit import part
from tvdata.compiled.simd import address_of, ahead, floats_at, longs_at
from tvdata.plan import table as t
from tvdata.render.numba import layout as at
from tvdata.render.numba.layout import Pointer
from tvdata.render.numba.lines import combine, reflect


@part
def read_line(out: Pointer, y: int, image: Pointer, row: Pointer, launch: Pointer, job: Pointer) -> None:
    """Filter line `y` of a float32 HWC image."""
    height, width, channels = int(row[t.HEIGHT]), int(row[t.WIDTH]), launch[at.CHANNELS]
    radius_y, radius_x, count = int(row[t.RADIUS_Y]), int(row[t.RADIUS_X]), width * channels
    offsets, weights = longs_at(job[at.OFFSETS]), floats_at(job[at.WEIGHTS])
    middle, own = launch[at.TAPS_AT] + launch[at.TAPS] // 2, ahead(image, y * count)
    column = floats_at(job[at.COLUMNS] + 4 * radius_x * channels)

    for tap in range(2 * radius_y + 1):
        offsets[tap], weights[tap] = (
            reflect(y + tap - radius_y, height, 0) * count,
            row[middle + tap - radius_y],
        )
    combine(column, address_of(image), at.FLOAT32, 1, count, job, 2 * radius_y + 1, 0)
    for n in range(radius_x):
        for x in (-1 - n, width + n):
            mirror = reflect(x, width, 0)
            for c in range(channels):
                column[x * channels + c] = column[mirror * channels + c]
    for tap in range(2 * radius_x + 1):
        offsets[tap], weights[tap] = (
            (tap - radius_x) * channels,
            row[middle + launch[at.TAPS] + tap - radius_x],
        )
    combine(out, address_of(column), at.FLOAT32, 1, count, job, 2 * radius_x + 1, 0)

    centre = row[t.CENTRE]
    for i in range(count if centre else 0):
        out[i] += centre * own[i]
    if row[t.KEEP_BORDER]:
        for i in range(min(radius_x * channels, count) if radius_y <= y < height - radius_y else count):
            out[i], out[count - 1 - i] = own[i], own[count - 1 - i]
