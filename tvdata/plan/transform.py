"""The base class of transforms, and how a list of them is named, walked and planned."""

import inspect
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from tvdata import arguments
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng


class Transform(ABC):
    """The base class of transforms, which draw random numbers and add steps to a batch's `Plan`.

        class Tilt(T.Transform):
            def plan(self, plan, rng):
                plan.rotate(rng.uniform(-10, 10))

    A subclass implements `plan`, which handles a whole batch at once and never sees the pixels. If it keeps
    each constructor argument in an attribute of the same name, its `repr` shows them.

    To build on other transforms, subclass `Compose`. Calling their `plan` directly would ignore their `p`.

    Args:
        p: The probability that a sample is transformed. tvdata applies it, so `plan` need not read it.
    """

    p: Any = 1.0
    _mixes: ClassVar[bool] = False
    _ends_the_list: ClassVar[bool] = False
    _compares_samples: ClassVar[bool] = False

    def __init__(self, p: float = 1.0) -> None:
        self.p = arguments.number("p", p, 0, 1)

    @abstractmethod
    def plan(self, plan: Plan, rng: Rng) -> None:
        """Add this transform's steps to `plan`, and draw all random numbers from `rng`.

        Add the same steps on every call. Only their parameters may be random, and which samples get them,
        through `plan.only` or `plan.choose`.
        """

    @property
    def _chance(self) -> float:
        return float(self.p)

    def _children(self) -> Mapping[str, "Transform"]:
        return {}

    def __call__(self, *inputs: object) -> None:
        raise TypeError(
            f"{type(self).__name__} plans whole batches and cannot be called on a sample. Give it to "
            "DataModule(train_transforms=[...]) or to Pipeline([...])."
        )

    def __repr__(self) -> str:
        shown = [
            f"{name}={getattr(self, name)!r}"
            for name, parameter in inspect.signature(type(self)).parameters.items()
            if hasattr(self, name) and repr(getattr(self, name)) != repr(parameter.default)
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


class Mixing(Transform):
    """The base class of transforms that combine samples through `Plan.mix` or `Plan.paste`.

    A pipeline that contains one returns soft labels, of shape `(B, classes)`.

    Args:
        num_classes: The length of the soft labels. By default, it is the dataset's number of classes.
        p: The probability that a sample is mixed.
    """

    _mixes = True
    num_classes: int | None = None

    def __init__(self, num_classes: int | None = None, p: float = 1.0) -> None:
        super().__init__(p)
        self.num_classes = None if num_classes is None else arguments.integer("num_classes", num_classes, 1)


class Container(Transform):
    """The base class of transforms that hold other transforms, and apply them by `chain` or `choose`.

    Args:
        transforms: A list of transforms, or a mapping of names to transforms. Entries that are `None` are
            skipped.
        p: The probability that a sample is transformed.
    """

    _takes_one: ClassVar[bool] = False

    def __init__(self, transforms: Any, p: float = 1.0) -> None:
        super().__init__(p)
        self._named = named(transforms)
        # Not a list, which could be appended to without any effect.
        self.transforms = self._named if isinstance(transforms, Mapping) else tuple(self._named.values())

    def _children(self) -> Mapping[str, Transform]:
        return self._named

    def chain(self, plan: Plan, rng: Rng) -> None:
        """Apply all members to each sample, in order."""
        apply(self._named, plan, rng)

    def choose(self, plan: Plan, rng: Rng, choice: ArrayLike) -> None:
        """Apply to each sample the member whose index is its entry in the `(B,)` `choice`, or none for -1."""
        plan._check_shape("choice", choice)
        branches = [
            (each, np.equal(choice, number), partial(apply, {name: each}, plan, rng))
            for number, (name, each) in enumerate(self._named.items())
        ]
        # Whatever mixes goes first, before another branch has changed its partners.
        branches.sort(key=lambda branch: not any(inner._mixes for _, inner in walk({"": branch[0]})))
        with plan._state.mixing():
            plan._state.branches([(mask, add) for each, mask, add in branches if _only_mixes(each)])
        plan._state.branches([(mask, add) for each, mask, add in branches if not _only_mixes(each)])


def _only_mixes(transform: Transform) -> bool:
    """Tell whether `transform` gives a sample at most one mix, and no other step."""
    inner = transform._children().values()
    takes_one = isinstance(transform, Container) and (len(inner) == 1 or transform._takes_one)
    built_in = type(transform).plan.__module__.startswith("tvdata.")  # A subclass may add steps of its own.
    return built_in and (transform._mixes or (takes_one and all(map(_only_mixes, inner))))


def _checked(transform: Any) -> Transform:
    if isinstance(transform, Transform):
        return transform
    if isinstance(transform, type) and issubclass(transform, Transform):
        remedy = f"Make an instance of it: {transform.__name__}(...)."
    elif type(transform).__module__.startswith("torchvision"):
        remedy = "Use the class of that name in tvdata.transforms, or convert it with from_torchvision()."
    elif arguments.is_albumentations(transform):
        remedy = "Convert it with from_albumentations(), or wrap it in PerSample() and put that first."
    elif isinstance(transform, list):
        remedy = (
            "Unpack a list inside a list, or wrap it in Compose. A converter returns two values, as in "
            "transforms, normalize = from_albumentations(compose)."
        )
    elif isinstance(transform, Mapping):
        remedy = "A config entry needs a _target_, and must go through hydra.utils.instantiate."
    elif callable(transform):
        remedy = "Wrap a function of one sample in PerSample, or one of the batch's images in Batched."
    else:
        remedy = "Use the classes in tvdata.transforms."
    raise TypeError(f"{transform!r} is not a tvdata transform. {remedy}")


def named(transforms: Any) -> dict[str, Transform]:
    """Return a list or mapping of transforms by name. In a list, that is the class and its count."""
    if isinstance(transforms, Mapping):
        found = {str(name): _checked(each) for name, each in transforms.items() if each is not None}
    else:
        found, seen = {}, Counter[str]()
        for each in transforms if arguments.is_sequence(transforms) else [transforms]:
            if each is not None:
                name = type(_checked(each)).__name__
                seen[name] += 1
                found[name if seen[name] == 1 else f"{name}#{seen[name]}"] = each
    for name, each in list(found.items())[:-1]:
        if any(inner._ends_the_list for _, inner in walk({name: each})):
            raise ValueError(f"Views must come last, but transforms follow {name}. Move them into each view.")
    return found


def _path(parent: str, name: str, transform: Transform) -> str:
    kind = type(transform).__name__
    label = name if name.startswith(kind) else f"{name} ({kind})"
    return f"{parent}/{label}" if parent else label


def walk(transforms: Mapping[str, Transform], parent: str = "") -> Iterator[tuple[str, Transform]]:
    """Yield every transform, nested ones too, with its path."""
    for name, transform in transforms.items():
        path = _path(parent, name, transform)
        yield path, transform
        yield from walk(transform._children(), path)


def apply(transforms: Mapping[str, Transform], plan: Plan, rng: Rng) -> None:
    """Plan `transforms` in order, each with the draws of its own path."""
    state, parent, outer = plan._state, plan._state.path, plan._state.transform
    for name, transform in transforms.items():
        state.path, state.transform, own = _path(parent, name, transform), transform, rng.child(name)
        is_users = not str(getattr(transform.plan, "__module__", "")).startswith("tvdata.")
        state.saw_batch |= transform._compares_samples or is_users
        if transform._chance == 1:
            transform.plan(plan, own)
        elif transform._chance > 0:
            with state.only(own.child("").chance(transform._chance)):
                transform.plan(plan, own)
    state.path, state.transform = parent, outer
