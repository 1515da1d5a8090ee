"""A user's function of one sample, and what else happens to samples before they are planned."""

from collections.abc import Callable, Mapping
from itertools import takewhile
from typing import Any

import numpy as np

from tvdata.arguments import is_albumentations
from tvdata.fields import Field
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.plan.transform import Transform
from tvdata.samples import columns
from tvdata.samples.decoded import DecodedSamples
from tvdata.samples.values import Columns
from tvdata.transforms._albumentations.adapter import Adapter
from tvdata.transforms._albumentations.settings import AlbumentationsSettings
from tvdata.transforms._generators import SEEDS, borrowed_generators

_NOT_FIRST = (
    "PerSample must come first, but {}. It runs in the loader, before any other step. Move it to the front "
    "of the list."
)


class PerSample(Transform):
    """Runs your own function, or an Albumentations transform, on each decoded sample in the loader.

        T.PerSample(lambda sample: sample | {"image": 255 - sample["image"]})

    It must come first in the list of transforms, and it runs after any cache. The global generators of
    `random`, numpy and torch are seeded per sample, and so are those of the Albumentations transforms that
    the function refers to. All are restored afterwards. The loader's workers are then processes, because
    threads would share those generators.

    Args:
        fn: An Albumentations transform, or a function that takes a sample as a dict and returns one. It may
            change its argument. Whatever the dataset holds, the function gets images and dense fields as
            `(H, W, C)` arrays, masks as `(H, W)`, instance masks as `(n, H, W)`, boxes as `(n, 4)` xyxy and
            keypoints as `(n, K, 3)`.
        p: The probability that a sample is transformed.
    """

    def __init__(self, fn: Callable[..., Any], p: float = 1.0) -> None:
        super().__init__(p)
        if isinstance(fn, Transform):
            raise TypeError(f"{fn!r} is a tvdata transform. Put it in the list itself, without PerSample.")
        if not callable(fn) or isinstance(fn, type):
            raise TypeError(
                f"fn must be a function of one sample or an Albumentations transform, not {fn!r}."
            )
        if type(fn).__module__.startswith("torchvision.transforms"):
            raise TypeError(
                f"torchvision's {type(fn).__name__} does not take a dict of arrays. Convert it with "
                "from_torchvision(), or call it in a function of your own."
            )
        self.fn = fn
        self._adapter = Adapter(fn) if is_albumentations(fn) else None

    def plan(self, plan: Plan, rng: Rng) -> None:
        """Raise, since a pipeline runs the function and plans only the transforms after it."""
        raise ValueError(_NOT_FIRST.format("another transform plans it"))

    def _run(
        self, values: Columns, declared: Mapping[str, Field], indices: np.ndarray, rng: Rng
    ) -> tuple[Columns, Mapping[str, Field]]:
        samples = DecodedSamples(values, declared, indices)
        chosen, seeds, results = rng.chance(self.p), rng.integers(0, 2**32, SEEDS), []
        fn = self._adapter.bound(columns.classify(values, declared), values) if self._adapter else self.fn
        with borrowed_generators(fn) as seed:
            for row, index in enumerate(indices.tolist()):
                sample = samples[row]
                try:
                    if chosen[row]:
                        seed(seeds[row].tolist())
                        sample = fn(sample)
                    if not isinstance(sample, Mapping):
                        raise TypeError(
                            f"PerSample's function returned {type(sample).__name__}. It must return the "
                            "whole sample, as a dict."
                        )
                    results.append(samples.restored(dict(sample), row))
                except Exception as error:
                    error.add_note(f"Raised in PerSample, on sample {index}.")
                    raise
        return columns.gather(results, samples.fields)[0], samples.fields


class Prelude:
    """What a list of transforms does before its plan begins.

    Args:
        everything: The same transforms in order, with the nested ones, by path.

    Attributes:
        functions: Its `PerSample` steps, by name.
        planned: The transforms after them.
    """

    def __init__(self, transforms: Mapping[str, Transform], everything: Mapping[str, Transform]) -> None:
        leading: list[Any] = list(takewhile(lambda item: isinstance(item[1], PerSample), transforms.items()))
        self.functions: dict[str, PerSample] = dict(leading)
        self.planned = {name: each for name, each in transforms.items() if name not in self.functions}
        rest = list(everything.items())[len(leading) :]
        for path, each in rest:
            if isinstance(each, PerSample):
                raise ValueError(_NOT_FIRST.format(f"{path} follows another transform or is nested in one"))
        self._settings = [each for _, each in rest if isinstance(each, AlbumentationsSettings)]
        self._checked = False

    def __call__(
        self, values: Columns, declared: Mapping[str, Field], indices: np.ndarray, rng: Rng
    ) -> tuple[Columns, Mapping[str, Field]]:
        """Return the samples that are to be planned, and their declarations."""
        for name, each in self.functions.items():
            values, declared = each._run(values, declared, indices, rng.child(name))
        if not self._checked:
            for settings in self._settings:
                settings.check_scale(values, declared, indices)
            self._checked = True
        if self._settings:
            declared = AlbumentationsSettings.applied(self._settings, values, declared)
        return values, declared
