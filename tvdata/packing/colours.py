"""What a plan's colour steps ask of the pixels that are fetched: three channels, and a known range."""

from typing import Any

import numpy as np

from tvdata.plan.channels import Channels
from tvdata.plan.program import MergedPlan
from tvdata.plan.steps import Opcode
from tvdata.samples.columns import Column


def channel_requests(column: Column, routes: list[MergedPlan]) -> list[Channels]:
    """Return each route's first request for three channels from the start, if all of them have one."""
    firsts = []
    for route in routes if column.field.kind == "image" else ():
        early = [r for r in route.state.channels if (r.count, r.segment) == (3, 0)]
        firsts += [r for r in early if r.keys is None or column.key in r.keys][:1]
    return firsts if len(firsts) == len(routes) else []


def three_channels(column: Column, image: Any, requests: list[Channels], broadcast: Any) -> Any:
    """Return channels-last pixels as three channels, so that grey and RGB images can share a batch."""
    colours = min(request.colours(column.key, image.shape[-1]) for request in requests)
    return broadcast(image[..., :colours], (*image.shape[:-1], 3))


def needs_range_check(column: Column, routes: list[MergedPlan], dtype: np.dtype[Any]) -> bool:
    if column.field.kind != "image" or (dtype.kind != "f" and column.field.max_value is None):
        return False
    ops = (op for route in routes for s in route.state.segments for step in s.passes for op in step.ops)
    clamping = (
        op for op in ops if op.code < Opcode.NOISE or (op.code == Opcode.NOISE and op.parameters[0, 4])
    )
    return any(op.keys is None or column.key in op.keys for op in clamping)


def check_range(column: Column, low: float, high: float) -> None:
    top = column.field.max_value or 1
    if low < -0.5 * top or high > 2 * top:
        raise ValueError(
            f"colour steps clamp to 0..1, but its values run from {low / top:g} to {high / top:g}. "
            "Declare its range in fields, as {'kind': 'image', 'max_value': 255}, and leave "
            "normalising to normalize=."
        )
