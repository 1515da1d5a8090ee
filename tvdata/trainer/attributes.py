"""What happens when a data module's argument is misnamed, or is assigned as an attribute."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., None])

_INSTEAD = {
    "dataset": "Pass it as train=, val=, test= or predict=.",
    "pin_memory": "Leave it out: batches for a GPU are always pinned.",
    "pin_memory_device": "Leave it out: batches for a GPU are always pinned.",
    "persistent_workers": "Leave it out: workers are always kept between epochs.",
    "prefetch_factor": "Set prefetch_bytes= to bound what is loaded ahead.",
    "collate_fn": (
        "Declare each key's kind in fields=, which decides how it is stacked and padded. For a tuple, pass "
        'output=("image", "label"), and for images of several sizes, end the transforms with PadToLargest().'
    ),
    "batch_sampler": (
        "Pass sampler=tvdata.ClassBatches(classes, samples), or a function sampler(dataset, epoch) that "
        "returns the epoch's indices, batch after batch."
    ),
    "generator": "Pass seed=.",
    "worker_init_fn": "Leave it out: workers are seeded from seed=. Open a dataset's files on first use.",
    "transform": "Pass train_transforms= and eval_transforms=.",
    "transforms": "Pass train_transforms= and eval_transforms=.",
    "val_transforms": "Pass eval_transforms=, which serves val, test and predict.",
    "test_transforms": "Pass eval_transforms=, which serves val, test and predict.",
}


def with_advice(init: F) -> F:
    """Make a constructor say what to write in place of the arguments of a `DataLoader`."""

    @wraps(init)
    def checked(self: object, *positional: Any, **named: Any) -> None:
        for name in named:
            if name in _INSTEAD:
                raise TypeError(f"DataModule has no argument {name!r}. {_INSTEAD[name]}")
        init(self, *positional, **named)

    # Lightning reads the signature without looking through `wraps`.
    checked.__signature__ = inspect.signature(init)  # type: ignore[attr-defined]
    return cast(F, checked)


def warn_if_fixed(data: object, arguments: Mapping[str, Any], name: str, value: Any) -> None:
    """Warn if the attribute `name` is given another value than the argument that alone has an effect."""
    if name not in arguments or name in vars(data) or hasattr(type(data), name):
        return
    plain = isinstance(value, int | float | str) and isinstance(arguments[name], int | float | str)
    if value != arguments[name] if plain else value is not arguments[name]:
        warnings.warn(
            f"Assigning {name} has no effect on the data module's loaders. Pass {name}= to "
            "DataModule.__init__, or give an attribute of your own another name.",
            stacklevel=3,
        )


class Assignable:
    """An argument that is an attribute too. A new value is checked, and applies to the next loader."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, data: Any, owner: type | None = None) -> Any:
        if data is None:
            return self
        return (
            data._arguments.values[self._name] if hasattr(data, "_arguments") else vars(data).get(self._name)
        )

    def __set__(self, data: Any, value: Any) -> None:
        if hasattr(data, "_arguments"):
            data._arguments.assign(self._name, value)
        else:  # A subclass assigns it before it calls `super().__init__()`.
            vars(data)[self._name] = value
