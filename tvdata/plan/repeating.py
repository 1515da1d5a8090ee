"""Turning the program of one frame per sample into that of whole clips.

Each row of the tables is repeated for every frame, and only its addresses change. So all frames of a clip get
the same steps, and the kernels see nothing but a larger batch of images. A buffer between two passes holds
the batch's first frames as it would hold its images, then the second frames in the same way, and so on.
"""

from dataclasses import replace

import numpy as np

from tvdata.plan import table as t
from tvdata.plan.program import Program


def for_clips(program: Program, offsets: np.ndarray, planar: bool) -> Program:
    """Return the program that renders `(B, C, T, H, W)`.

    Args:
        program: That of one frame of each sample.
        offsets: (B, T) by how many elements each frame lies behind that one, among the fetched pixels.
        planar: Whether the result is contiguous, and not channels-last.
    """
    (count, depth, height, width), length = program.shape, offsets.shape[1]
    sample, frame = np.divmod(np.arange(count * length), length)
    shifts, stages = {-1: offsets.ravel()}, []  # How far each stage's output moves, for every new row.
    for number, stage in enumerate(program.stages):
        shift, launches = shifts[stage.source], []
        for launch in stage.launches:
            ints = launch.ints[sample]
            ints[:, t.SOURCE] += shift
            if number:
                ints[:, t.PASTED : launch.pieces_at] += shifts[stage.backdrop][:, None]
            shift = frame * launch.elements
            ints[:, t.TARGET] += shift
            floats, elements = launch.floats[sample], launch.elements * length
            launches.append(replace(launch, floats=floats, ints=ints, elements=elements))
        shifts[number] = shift
        stages.append(replace(stage, launches=launches))
    area = height * width
    ints[:, t.TARGET] = (sample * length * depth + frame * (1 if planar else depth)) * area
    if planar:
        ints[:, t.TARGET_C] = length * area
    return replace(program, stages=stages, shape=(count, depth, length, height, width))
