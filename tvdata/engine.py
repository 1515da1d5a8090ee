"""Plan, fetch, render: the two halves of a batch's way, which may run in different processes."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch.utils.data import get_worker_info

from tvdata import arguments, memory
from tvdata.errors import one_of
from tvdata.fields import parse_fields, parse_normalize
from tvdata.packing.batch import Manifest, PackedBatch
from tvdata.packing.buffer import BufferBuilder
from tvdata.packing.contents import Contents
from tvdata.packing.manifest import ManifestBuilder, is_plain
from tvdata.packing.placement import Settings
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng, sample_keys
from tvdata.plan.transform import apply, named, walk
from tvdata.render import backend as backends
from tvdata.render import self_check
from tvdata.render.finishing import Finisher
from tvdata.samples import columns

_DTYPES = ("float32", "float16", "bfloat16", "float64")
_WORTH_A_KERNEL = 1 << 22  # Bytes to pack.


def _name(value: object) -> str:
    """Return the name of one of torch's constants, which a config gives as text."""
    return str(value).removeprefix("torch.").removesuffix("_format")


def _per_sample(name: str, values: Any, count: int, dtype: type) -> np.ndarray:
    if values is None:
        return np.zeros(count, dtype)
    array = columns.as_array(values)
    if array.shape != (count,) or array.dtype.kind not in "bui":
        raise ValueError(f"{name} must be {count} integers, one a sample, not {values!r}.")
    return array.astype(dtype)


class Engine:
    """Transforms and output settings. It pickles, and several threads may pack with it at once.

    Args:
        declared: The fields that the dataset declares, under the user's `fields`.
        num_classes: Of the dataset, for mixing transforms that do not say.
    """

    def __init__(
        self,
        transforms: Any,
        *,
        fields: Any = None,
        declared: Any = None,
        normalize: Any = None,
        memory_format: Any = "channels_last",
        dtype: Any = None,
        seed: int = 0,
        backend: str = "auto",
        num_classes: int | None = None,
    ) -> None:
        self.transforms = named(transforms)
        self.fields = parse_fields(fields, declared)
        self.normalize = parse_normalize(normalize)
        self.planar = (
            one_of("memory_format", _name(memory_format), ("channels_last", "contiguous")) == "contiguous"
        )
        self.dtype = None if dtype is None else getattr(torch, one_of("dtype", _name(dtype), _DTYPES))
        self.seed = arguments.integer("seed", seed)
        self.backend: str = one_of("backend", backend, ("auto", *backends.BACKENDS))
        everything: dict[str, Any] = dict(walk(self.transforms))
        self._functions = {path: each.fn for path, each in everything.items() if hasattr(each, "fn")}
        mixers = [each.num_classes or 0 for each in everything.values() if each._mixes]
        self._classes = (max(mixers) or num_classes or 0) if mixers else None
        self._warned: set[str] = set()
        self._held: dict[Any, torch.Tensor] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_held": {}}

    def pack(
        self,
        samples: Any,
        *,
        indices: Any,
        epoch: int = 0,
        occurrences: Any = None,
        filler: Any = None,
        pin: bool = False,
        in_place: bool = False,
        encoded: bool = False,
    ) -> PackedBatch:
        """Plan a list of samples or one stacked dict, and fetch what the plan needs.

        Args:
            indices: One a sample, or a function that returns them given the number of samples.
            occurrences: How often each index came earlier in the epoch.
            pin: Whether to pack into page-locked memory.
            in_place: A promise to finish the batch at once, on the CPU. Images may then stay where they are.
            encoded: Whether JPEG files are left for the device to decode.
        """
        values, count = columns.gather(samples, self.fields)
        indices = _per_sample("indices", indices(count) if callable(indices) else indices, count, np.int64)
        contents = Contents(columns.classify(values, self.fields, indices))
        state = contents.state()
        keys = sample_keys(
            self.seed, epoch, indices, _per_sample("occurrences", occurrences, count, np.int64)
        )
        apply(self.transforms, Plan(state, epoch), Rng(keys))

        plain, cargo = is_plain(state), BufferBuilder()
        lends = in_place and self.backend_name(torch.device("cpu"), plain) == "numba"
        settings = Settings(cargo, self.normalize, self.planar, lends, encoded)
        packing = ManifestBuilder(
            contents, settings, _per_sample("filler", filler, count, bool), self._classes
        )
        with memory.arena():
            tree = packing.tree(state)
        # A worker process would have to load numba for itself.
        compiled = cargo.size > _WORTH_A_KERNEL and self.backend != "torch" and get_worker_info() is None
        buffer = cargo.seal(pin, _line_copier() if compiled else None)
        return PackedBatch(Manifest(tree, count, plain, contents.warnings(self.fields)), buffer)

    def finish(self, packed: PackedBatch, *, default_dtype: torch.dtype = torch.float32) -> dict[str, Any]:
        """Render a packed batch on the device where it lies."""
        manifest = packed.manifest
        for message in manifest.warnings:
            if message not in self._warned:
                self._warned.add(message)
                warnings.warn(message, stacklevel=3)
        backend = backends.load(self.backend_name(packed.device, manifest.plain), packed.device)
        finisher = Finisher(
            packed, backend, self.dtype or default_dtype, self.planar, self._functions, self._held
        )
        batch: dict[str, Any] = finisher.finish(manifest.tree)
        return batch

    def backend_name(self, device: torch.device, plain: bool = True) -> str:
        """Return the backend that renders on `device`, for batches of resizes alone or of any steps."""
        if self.backend != "auto":
            return self.backend
        name = backends.COMPILED.get(device.type)
        return (
            name
            if name and _works(name, device, True) and (plain or _works(name, device, False))
            else "torch"
        )


@cache
def _line_copier() -> Callable[[int, int], None] | None:
    """Return the compiled copy of crops, or `None` where numba cannot run and numpy has to do."""
    try:
        backends.load("numba", torch.device("cpu"))
        from tvdata.render.numba.copying import copy_lines

        copy_lines(0, 0)
    except Exception:
        return None
    return copy_lines


@cache
def _works(name: str, device: torch.device, plain: bool) -> bool:
    """Tell whether a compiled backend builds and agrees with the reference, and warn if not."""

    def renderer(backend: str, device: torch.device) -> Callable[[Any, Any], torch.Tensor]:
        def render(transform: Any, samples: Any) -> torch.Tensor:
            engine = Engine(transform, backend=backend)
            image: torch.Tensor = engine.finish(engine.pack(samples, indices=range).to(device))["image"]
            return image.cpu()

        return render

    try:
        self_check.compare(renderer(name, device), renderer("torch", torch.device("cpu")), plain)
    except Exception as error:
        warnings.warn(
            f"tvdata's {name} backend is not usable on {device}, so the much slower torch backend renders "
            f"instead. The cause: {type(error).__name__}: {error}",
            stacklevel=2,
        )
        return False
    return True
