"""What a plan's colour steps ask of the pixels that are fetched: three channels, and a known range."""

from typing import Any

import numpy as np

from tvdata.plan.draft import Channels
from tvdata.plan.program import Route
from tvdata.plan.steps import Opcode
from tvdata.samples.columns import Column


def channel_requests(column: Column, routes: list[Route]) -> list[Channels]:
    asked = [request for route in routes for request in route.draft.channels]
    return [r for r in asked if column.field.kind == "image" and (r.keys is None or column.key in r.keys)]


def three_channels(column: Column, image: Any, requests: list[Channels], broadcast: Any) -> Any:
    """Return channels-last pixels as three channels, for a plan that converts to or from grey."""
    channels = image.shape[-1]
    if requests[0].drops_alpha and channels in (2, 4):
        image = image[..., :-1]
    elif channels not in (1, 3):
        raise ValueError(
            f"only grey and RGB images convert into each other, and {column.key!r} has {channels} "
            "channels. Drop an alpha channel with RGB() first, or limit the step with keys=."
        )
    return broadcast(image, (*image.shape[:-1], 3))


def needs_range_check(column: Column, routes: list[Route], dtype: np.dtype[Any]) -> bool:
    if column.field.kind != "image" or (dtype.kind != "f" and column.field.max_value is None):
        return False
    ops = (op for route in routes for s in route.draft.segments for step in s.passes for op in step.ops)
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
