"""The base class of transforms, and how a list of them is named, walked and planned."""

import inspect
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from tvdata import arguments
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng


class Transform(ABC):
    """Draws numbers and adds steps to a plan, for a whole batch at once. It never sees pixels.

    A subclass implements `plan`, and keeps each constructor argument in an attribute of the same name,
    which gives it a `repr`:

        class Tilt(Transform):
            def plan(self, plan, rng):
                plan.rotate(rng.uniform(-10, 10))

    To build on other transforms, subclass `Compose`. Calling their `plan` leaves out their `p`.

    Args:
        p: The probability that a sample is transformed. It is applied around `plan`, which need not read it.
    """

    p: Any = 1.0
    _mixes: ClassVar[bool] = False
    _ends_the_list: ClassVar[bool] = False
    _compares_samples: ClassVar[bool] = False

    def __init__(self, p: float = 1.0) -> None:
        self.p = arguments.number("p", p, 0, 1)

    @abstractmethod
    def plan(self, plan: Plan, rng: Rng) -> None:
        """Add the same steps on every call, and let only their numbers and masks follow from `rng`."""

    @property
    def _chance(self) -> float:
        return float(self.p)

    def _children(self) -> Mapping[str, "Transform"]:
        return {}

    def _require_listed(self, plan: Plan) -> None:
        """Raise if another transform calls `plan`, for those that a pipeline has to find in its list."""
        if plan._state.transform is not self:
            raise TypeError(
                f"{plan._state.path} calls {type(self).__name__}.plan itself, which hides that step from "
                "the pipeline. Subclass Compose, hand it the transform, and call super().plan(plan, rng)."
            )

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


def _checked(transform: Any) -> Transform:
    if isinstance(transform, Transform):
        return transform
    if isinstance(transform, type) and issubclass(transform, Transform):
        remedy = f"Make an instance of it: {transform.__name__}(...)."
    elif type(transform).__module__.startswith("torchvision"):
        remedy = "Use the class of that name in tvdata.transforms, or convert it with from_torchvision()."
    elif isinstance(transform, Mapping):
        remedy = "A config entry needs a _target_, and must go through hydra.utils.instantiate."
    elif callable(transform):
        remedy = "To run it on the batch's images, wrap it in tvdata.transforms.Batched."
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
