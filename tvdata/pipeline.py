"""The engine for use without Lightning."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from tvdata import arguments
from tvdata.engine import Engine


class Pipeline:
    """Turns samples into an augmented batch, as `DataModule` does, without Lightning.

    Args:
        transforms: A list, or a name to transform mapping in which `None` switches an entry off.
        fields: Key to kind, or to a mapping of the kind and its options.
        normalize: `None` for values in 0..1, `"imagenet"`, or `{"mean": ..., "std": ...}`.
        memory_format: `"channels_last"` or `"contiguous"`.
        dtype: Of image fields; `None` is float32.
        seed: With the epoch and a sample's index, it decides all of that sample's draws.
        backend: `"auto"`, `"triton"`, `"numba"` or `"torch"`.
    """

    def __init__(
        self,
        transforms: Any,
        *,
        fields: Mapping[str, Any] | None = None,
        normalize: str | Mapping[str, Any] | None = None,
        memory_format: str | torch.memory_format = "channels_last",
        dtype: str | torch.dtype | None = None,
        seed: int = 0,
        backend: str = "auto",
    ) -> None:
        self._engine = Engine(
            transforms,
            fields=fields,
            normalize=normalize,
            memory_format=memory_format,
            dtype=dtype,
            seed=seed,
            backend=backend,
        )
        self._seen = 0

    def __call__(
        self,
        samples: Sequence[Any] | Mapping[str, Any],
        *,
        indices: Sequence[int] | torch.Tensor | None = None,
        epoch: int = 0,
        device: str | torch.device | None = None,
    ) -> dict[str, Any]:
        """Return the batch of `samples`.

        Args:
            samples: A list of dicts or tuples, or one dict of stacked tensors.
            indices: Each sample's index. Without them samples are counted, so every call draws afresh.
            epoch: Changes all draws, and picks a `Schedule`'s transforms.
            device: Where to render. By default that is where stacked tensors lie, else the CPU.
        """
        if device is None:
            stacked = samples.values() if isinstance(samples, Mapping) else ()
            devices = [value.device for value in stacked if isinstance(value, torch.Tensor)]
            device = next((each for each in devices if each.type != "cpu"), "cpu")
        device = torch.device(device)
        packed = self._engine.pack(
            samples,
            indices=self._count if indices is None else indices,
            epoch=arguments.integer("epoch", epoch, 0),
            target=self._engine.target(device, at_once=True),
        )
        return self._engine.finish(packed.to(device))

    def __repr__(self) -> str:
        return f"Pipeline({list(self._engine.transforms.values())})"

    def _count(self, samples: int) -> range:
        self._seen += samples
        return range(self._seen - samples, self._seen)
