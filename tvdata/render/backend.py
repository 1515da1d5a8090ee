"""What a backend is, and loading one by name."""

from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import Any, Protocol

import torch

from tvdata import memory
from tvdata.plan.random import noise_quantiles
from tvdata.plan.table import Launch
from tvdata.render import effects
from tvdata.samples.values import sent

BACKENDS = ("triton", "numba", "torch")
COMPILED = {"cpu": "numba", "cuda": "triton"}  # By type of device.


class Backend(Protocol):
    """A module under `tvdata.render`."""

    def check(self, device: torch.device) -> None:
        """Raise a `RuntimeError` that says why, unless the backend can render on `device`."""

    def run(
        self,
        launches: Sequence[Launch],
        source: Any,
        backdrop: torch.Tensor,
        grids: torch.Tensor,
        target: torch.Tensor,
    ) -> None:
        """Run `launches`, each on what the one before wrote, from `source` into `target`.

        All tensors are flat. `source` is uint8, uint16 or float32, and `backdrop` and `grids` are float32.
        `target` is of any floating dtype, int64, or uint8 for values that are 0 or 1.
        """


def load(name: str, device: torch.device) -> Backend:
    """Return the backend of that name, or raise a `RuntimeError` if it cannot render on `device`."""
    try:
        backend: Any = import_module(f"tvdata.render.{name}")
        backend.check(device)
    except (ImportError, RuntimeError) as error:
        reason = str(error).rstrip(".")
        raise RuntimeError(
            f"backend={name!r} cannot run: {reason}. Use backend='auto' or 'torch'."
        ) from error
    return backend  # type: ignore[no-any-return]


def in_turn(
    launches: Sequence[Launch],
    source: torch.Tensor,
    target: torch.Tensor,
    run_one: Callable[[Launch, torch.Tensor, torch.Tensor], None],
) -> None:
    """Call `run_one(launch, input, output)` for each launch, with whole-batch float32 buffers in between."""
    for launch in launches:
        effects.apply(launch, source)
        last = launch is launches[-1]
        output = target if last else memory.empty((launch.elements,), torch.float32, target.device)
        run_one(launch, source, output)
        source = output


@cache
def quantiles_on(device: torch.device) -> torch.Tensor:
    """Return `noise_quantiles()` on `device`."""
    return sent(torch.from_numpy(noise_quantiles()), device)
