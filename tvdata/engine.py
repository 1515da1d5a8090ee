"""Plan, fetch, render: the two halves of a batch's way, which may run in different processes."""

import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import torch

from tvdata import arguments
from tvdata.errors import one_of
from tvdata.fields import parse_fields, parse_normalize
from tvdata.io import device as device_decoder
from tvdata.packing import trimming
from tvdata.packing.batch import Manifest, PackedBatch, indexed
from tvdata.packing.buffer import BufferBuilder
from tvdata.packing.manifest import ManifestBuilder
from tvdata.packing.placement import Placement
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng, sample_keys
from tvdata.plan.transform import apply, named, walk
from tvdata.render import backend as backends
from tvdata.render import self_check
from tvdata.render.finishing import Finisher
from tvdata.samples import columns
from tvdata.samples.batch import Planned, Samples
from tvdata.samples.kinds.base import Output
from tvdata.samples.review import Review
from tvdata.samples.values import Columns, as_array, has_device_values, to_host
from tvdata.transforms._per_sample import Prelude

_DTYPES = ("float32", "float16", "bfloat16", "float64")
_MEMORY_FORMATS = ("channels_last", "channels_last_3d", "contiguous")  # The first two mean the same.
_HOST = torch.device("cpu")


@dataclass(frozen=True)
class Target:
    """What is known of where a batch goes. With the defaults, it can go anywhere.

    Attributes:
        pinned: Whether it is packed into page-locked memory.
        on_host: Whether the host renders it.
        at_once: Whether the thread that packs it goes on to finish it. Images may then stay where they are.
        decodes: Whether the device decodes its JPEG files.
    """

    pinned: bool = False
    on_host: bool = False
    at_once: bool = False
    decodes: bool = False


_ANYWHERE = Target()


def _name(value: object) -> str:
    """Return the name of one of torch's constants, which a config gives as text."""
    return str(value).removeprefix("torch.").removesuffix("_format")


def _per_sample(name: str, values: Any, count: int, dtype: type) -> np.ndarray:
    if values is None:
        return np.zeros(count, dtype)
    array = as_array(values)
    if array.shape != (count,) or array.dtype.kind not in "bui":
        raise ValueError(f"{name} must be {count} integers, one per sample, not {values!r}.")
    return array.astype(dtype)


class Engine:
    """Transforms and output settings. It pickles, and several threads may pack with it at once.

    Args:
        declared: The fields that the dataset declares. The user's `fields` take precedence.
        num_classes: The dataset's number of classes, for mixing transforms that are not given one.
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
        self.planar = one_of("memory_format", _name(memory_format), _MEMORY_FORMATS) == "contiguous"
        self.dtype = None if dtype is None else getattr(torch, one_of("dtype", _name(dtype), _DTYPES))
        self.seed = arguments.integer("seed", seed)
        self.backend: str = one_of("backend", backend, ("auto", *backends.BACKENDS))
        everything: dict[str, Any] = dict(walk(self.transforms))
        self.prelude = Prelude(self.transforms, everything)
        self._functions = {path: each.fn for path, each in everything.items() if hasattr(each, "fn")}
        mixers = [each.num_classes or 0 for each in everything.values() if each._mixes]
        self.mixed_classes = (max(mixers) or num_classes or 0) if mixers else None
        self._refuse_independent([path for path, each in everything.items() if each._mixes])
        self._checked = False
        self._review = Review(self.normalize, self.mixed_classes)
        self._warned: set[Hashable] = set()
        self._held: dict[Any, torch.Tensor] = {}

    def _refuse_independent(self, mixers: list[str]) -> None:
        independent = [key for key, field in self.fields.items() if field.independent]
        if mixers and independent:
            raise ValueError(
                f"{mixers[0]} cannot mix samples with the independent field {independent[0]!r}: each image "
                "of a sample would get a different partner, and the labels could follow only one of them. "
                "Leave the transform out."
            )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_held": {}}

    def _plan(self, values: Columns, count: int, indices: Any, epoch: int, occurrences: Any) -> Planned:
        indices = _per_sample("indices", indices, count, np.int64)
        keys = sample_keys(
            self.seed, epoch, indices, _per_sample("occurrences", occurrences, count, np.int64)
        )
        read = Samples(*self.prelude(values, self.fields, indices, Rng(keys)), indices)
        self._review.add(read)
        state = read.start_plan()
        apply(self.prelude.planned, Plan(state, epoch), Rng(keys))
        own = {key: read.start_own_plan(key) for key in read.independent}
        for key, each in own.items():
            try:
                apply(self.prelude.planned, Plan(each, epoch), Rng(keys).child(f"fields[{key!r}]"))
            except ValueError as error:
                raise ValueError(f"In the independent field {key!r}: {error}") from None
        return Planned(read, state, own)

    def trim(self, samples: list[Any], *, indices: Any, epoch: int, occurrences: Any = None) -> list[Any]:
        """Return samples with no more of their decoded images than `pack` will read of them."""
        if self.prelude.functions:  # They would run twice, and may read any pixel.
            return samples
        try:
            planned = self._plan(*columns.gather(samples, self.fields), indices, epoch, occurrences)
            return trimming.trimmed(samples, self.fields, planned)
        except Exception:  # It happens again in `pack`, where the whole batch is there to judge it.
            return samples

    def pack(
        self,
        samples: Any,
        *,
        indices: Any,
        epoch: int = 0,
        occurrences: Any = None,
        filler: Any = None,
        target: Target = _ANYWHERE,
    ) -> PackedBatch:
        """Plan a list of samples, one stacked dict or `Columns`, and fetch what the plan needs.

        Args:
            indices: One per sample, or a function that returns them given the number of samples.
            occurrences: How often each index came earlier in the epoch.
        """
        values, count = columns.gather(samples, self.fields)
        keys = count, indices(count) if callable(indices) else indices, epoch, occurrences
        # To see values that are on a device the host must wait, so it checks only the first batch of them.
        if not self._checked and any(map(has_device_values, values.values())):
            on_host = Columns((key, to_host(each)) for key, each in values.items())
            self._pack(self._plan(on_host, *keys), filler, _ANYWHERE)
        self._checked = True
        return self._pack(self._plan(values, *keys), filler, target)

    def _pack(self, planned: Planned, filler: Any, target: Target) -> PackedBatch:
        buffer, count, plain = BufferBuilder(), planned.state.count, planned.plain
        borrows = target.at_once and target.on_host and self.backend_name(_HOST, plain) == "numba"
        placement = Placement(buffer, borrows, target.decodes)
        output = Output(buffer.add, self.normalize, self.planar, self.mixed_classes)
        tree = ManifestBuilder(planned, placement, output, _per_sample("filler", filler, count, bool)).tree()
        manifest = Manifest(
            tree, count, plain, target.on_host, borrows, placement.jpegs, self._review.warnings()
        )
        return PackedBatch(manifest, buffer.seal(target.pinned))

    def target(self, device: torch.device, *, at_once: bool = False, decodes: bool = False) -> Target:
        """Return how to pack for `device`. This tries the device out, so loader workers must not call it."""
        on_host = device.type == "cpu" or self.backend_name(device) == "numba"
        pinned = device.type == "cuda" and not on_host
        return Target(pinned, on_host, at_once, decodes and pinned and device_decoder.works(indexed(device)))

    def finish(self, packed: PackedBatch, *, default_dtype: torch.dtype = torch.float32) -> dict[str, Any]:
        """Render a packed batch for its device."""
        manifest = packed.manifest
        for each in manifest.warnings:
            self._warn((each.check, each.substantial), each.message, each.category)
        name = "numba" if manifest.borrows else self.backend_name(packed.device, manifest.plain)
        buffer = packed.host_buffer if name == "numba" else packed.buffer.to(packed.device)
        backend, dtype = backends.load(name, buffer.device), self.dtype or default_dtype
        warn = partial(self._warn, "decoding")
        finisher = Finisher(packed, buffer, backend, dtype, self.planar, self._functions, self._held, warn)
        batch: dict[str, Any] = finisher.finish(manifest.tree)
        return batch

    def _warn(self, subject: Hashable, message: str, category: type[Warning] = UserWarning) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            warnings.warn(message, category, stacklevel=4)

    def backend_name(self, device: torch.device, plain: bool = True) -> str:
        """Return the backend that renders for `device`. `plain` says that the batches need only resizes."""
        return _choice(indexed(device), plain) if self.backend == "auto" else self.backend


@cache
def _choice(device: torch.device, plain: bool) -> str:
    """Return the fastest backend that works for `device`, and say once why if it is not the device's own."""
    own = backends.COMPILED.get(device.type)
    if not plain and (simple := _choice(device, True)) != own:
        return simple if simple == "torch" else _choice(_HOST, False)
    if own is None:
        problem, cause = f"tvdata has no kernels for {device}", ""
    elif fault := _fault(own, device, plain):
        problem, cause = f"tvdata's {own} backend is not usable on {device}", f" The cause: {fault}"
    else:
        return own
    name = "torch" if device.type == "cpu" else _choice(_HOST, plain)
    way = "the much slower torch backend renders instead"
    if name == "numba":
        way = "numba renders each batch on the host, and the result is copied to the device"
    warnings.warn(f"{problem}, so {way}.{cause}", stacklevel=3)
    return name


def _fault(name: str, device: torch.device, plain: bool) -> str | None:
    """Return why a compiled backend does not build or disagrees with the reference, if that is so."""

    def renderer(backend: str, device: torch.device) -> Callable[[Any, Any], torch.Tensor]:
        def render(transform: Any, samples: Any) -> torch.Tensor:
            engine = Engine(transform, backend=backend)
            packed = engine.pack(samples, indices=range, target=engine.target(device, at_once=True))
            image: torch.Tensor = engine.finish(packed.to(device))["image"]
            return image.cpu()

        return render

    try:
        backends.load(name, device)
        self_check.compare(renderer(name, device), renderer("torch", _HOST), plain)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None
