"""Instance masks that the host draws, and that travel as runs of pixels."""

from dataclasses import replace

import numpy as np

from tvdata.packing.batch import RenderJob
from tvdata.packing.pixels import render_jobs
from tvdata.packing.placement import Placement
from tvdata.plan import masks, strides
from tvdata.plan.program import MergedPlan, Program
from tvdata.samples.kinds.base import Output
from tvdata.samples.kinds.masks import InstanceMasksColumn


def mask_jobs(
    column: InstanceMasksColumn, plans: list[MergedPlan], placement: Placement, output: Output
) -> list[RenderJob]:
    """Return the field's job for each view's plan. A mask takes the same way whatever is in its batch."""
    if column.is_traced([plan.state for plan in plans]) or (dense := column.dense_part()) is None:
        outlines, jobs = column.outlines(), [_blank(column, plan, output) for plan in plans]
    else:
        outlines, jobs = column.outlines(traced=False), render_jobs(dense, plans, placement, output)
        if not outlines.counts.any():
            return jobs
    for number, (plan, job) in enumerate(zip(plans, jobs, strict=True)):
        runs, instances = (
            masks.draw(plan.state, column.key, outlines, column.field.stride),
            plan.state.instances,
        )
        _, depth, height, width = job.program.shape
        starts = runs.flat(instances.owner * depth + instances.places(), height, width)
        table = np.stack([starts, runs.end - runs.start])
        jobs[number] = replace(job, runs=output.add(table), filled=int(table[1].sum()))
    return jobs


def _blank(column: InstanceMasksColumn, plan: MergedPlan, output: Output) -> RenderJob:
    state, stride = plan.state, column.field.stride
    height, width = state.size[0].tolist()
    strides.check_divides(state, column.key, stride)
    shape = state.count, int(state.instances.places().max(initial=-1)) + 1, height // stride, width // stride
    return RenderJob(column.field, output.add(np.zeros(0, np.uint8)), Program([], shape, np.zeros(0, "f")))
