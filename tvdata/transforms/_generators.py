"""Lending a user's function the generators that it draws from, seeded anew for each sample."""

import gc
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from tvdata.arguments import is_albumentations
from tvdata.transforms._albumentations.settings import steps

SEEDS = 5  # One per generator. With the same seed, numpy's and torch's would draw the same bits.
_DEPTH = 6
_LARGEST_CONTAINER = 64
_in_use = threading.RLock()


@contextmanager
def borrowed_generators(fn: Any) -> Iterator[Callable[[list[int]], None]]:
    """Yield a function that seeds every generator that `fn` may use. They are restored at the end."""
    owners = _albumentations_in(fn)

    def seed(seeds: list[int]) -> None:
        random.seed(seeds[0])
        np.random.seed(seeds[1])
        torch.default_generator.manual_seed(seeds[2])
        if owners:
            # `set_random_seed` would give all steps of a pipeline the same draws, so they share one stream.
            shared = np.random.default_rng(seeds[3]), random.Random(seeds[4])
            for each in owners:
                each.random_generator, each.py_random = shared

    with _in_use:
        python, numpy, tensors = random.getstate(), np.random.get_state(), torch.get_rng_state()
        own = [(each, each.random_generator, each.py_random) for each in owners]
        try:
            yield seed
        finally:
            random.setstate(python)
            np.random.set_state(numpy)
            torch.set_rng_state(tensors)
            for each, *generators in own:
                each.random_generator, each.py_random = generators


def _albumentations_in(fn: Any) -> list[Any]:
    """Return the Albumentations transforms, nested ones too, that `fn` is or refers to."""
    level, seen, found = [fn], {id(fn)}, []
    for _ in range(_DEPTH):
        found += [step for each in level if is_albumentations(each) for step in steps(each)]
        inner = {id(each): each for outer in level for each in _referents(outer) if id(each) not in seen}
        level, seen = list(inner.values()), seen | inner.keys()
    return [each for each in found if hasattr(each, "py_random")]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _referents(value: Any) -> list[Any]:
    """Return what a function, an object or a small container refers to."""
    if isinstance(value, FunctionType):
        names = set(_names(value.__code__))
        named = [value.__globals__[name] for name in names & value.__globals__.keys()]
        cells = [each for cell in value.__closure__ or () for each in gc.get_referents(cell)]
        spaces = [vars(each) for each in named + cells if isinstance(each, ModuleType)]
        members = [space[name] for space in spaces for name in names & space.keys()]
        return [*named, *cells, *members, value.__defaults__, value.__kwdefaults__]
    if isinstance(value, MethodType):
        return [value.__self__, value.__func__]
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return list(items) if len(value) <= _LARGEST_CONTAINER else []
    if isinstance(value, ModuleType) or is_albumentations(value) or not hasattr(value, "__dict__"):
        return []
    return [*vars(value).values(), *(() if isinstance(value, type) else type(value).__mro__)]
