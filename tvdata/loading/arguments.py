"""A data module's arguments, and the factory that follows those that can be assigned."""

from collections.abc import Mapping
from functools import partial
from operator import is_
from typing import Any
from uuid import uuid4

from tvdata.arguments import flag, integer, is_sequence, number
from tvdata.caching.settings import parse_cache
from tvdata.engine import Engine
from tvdata.errors import one_of
from tvdata.io.device import decodes_on_device
from tvdata.loading import datasets
from tvdata.loading.factory import LoaderFactory
from tvdata.loading.prefetching import DEFAULT_BYTES
from tvdata.loading.settings import Sampling, holding
from tvdata.loading.splits import Trained

_LISTS = ("train", "eval", "predict")
_SHARED = ("fields", "normalize", "memory_format", "dtype", "backend")
_SAMPLING = ("shuffle", "sample_weights", "sampler", "repeats", "epoch_size", "batch_by")


def _output(given: Any) -> tuple[str, ...] | None:
    if given is not None and not (is_sequence(given) and given and all(isinstance(x, str) for x in given)):
        raise TypeError(f'output must list the keys of a batch, as in ("image", "label"), not {given!r}.')
    return None if given is None else tuple(given)


def _members(value: Any, lists: bool) -> list[Any]:
    """Return an argument and what it holds, so that a change in place shows."""
    if isinstance(value, dict):
        return [value, *value, *value.values()]
    return [value, *value] if lists and isinstance(value, list) else [value]


def _are_same(before: list[Any], now: list[Any]) -> bool:
    return len(before) == len(now) and all(map(is_, before, now))


class Arguments:
    """Holds the arguments by name in `values`, and checks them at once.

    Attributes:
        latest: The factory that was made last.
    """

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values, self._owner = dict(values), uuid4().hex
        self._trained: Trained | None = None
        self.latest, self._seen = self._new_factory(None), self._look()

    def factory(self) -> LoaderFactory:
        """Return a factory of the datasets and transforms as they are now."""
        now = self._look()
        if not _are_same(self._seen[0], now[0]):
            self.latest = self._new_factory(self.latest)
        elif not _are_same(self._seen[1], now[1]):
            self.latest = self.latest.with_transforms(self._transforms(self.latest.new_engine))
        self._seen = now
        return self.latest

    def assign(self, name: str, value: Any) -> None:
        """Change one argument, unless the new value is not valid."""
        before, self.values[name] = self.values[name], value
        try:
            self.factory()
        except Exception:
            self.values[name] = before
            raise

    def restore(self, values: Mapping[str, Any], trained: Trained) -> None:
        """Take over arguments and classes from a checkpoint."""
        self.values.update(values)
        self._trained = trained
        self.latest, self._seen = self._new_factory(self.latest), self._look()

    def _look(self) -> tuple[list[Any], list[Any]]:
        splits = [each for split in datasets.SPLITS for each in _members(self.values[split], False)]
        return splits, [each for name in _LISTS for each in _members(self.values[f"{name}_transforms"], True)]

    def _transforms(self, new_engine: Any) -> dict[str, Any]:
        lists = {name: self.values[f"{name}_transforms"] for name in _LISTS}
        for each in lists.values():  # Fail now, not at the first batch.
            new_engine(() if each is None else each)
        return {name: each.copy() if isinstance(each, list | dict) else each for name, each in lists.items()}

    def _new_factory(self, earlier: LoaderFactory | None) -> LoaderFactory:
        values, given = self.values, dict[str, Any]()
        on = values["predict"] if isinstance(values["predict"], str) else None
        on = on if on and on.partition("/")[0] in ("val", "test") else None
        for split in datasets.SPLITS:
            given.update({} if split == "predict" and on else datasets.entries(split, values[split]))
        held = holding(values, given)
        new_engine = partial(Engine, **{name: values[name] for name in _SHARED})
        called = earlier.called if earlier else {}
        limit = values["prefetch_bytes"]
        return LoaderFactory(
            given=given,
            called={
                key: each for key, each in called.items() if earlier and earlier.given[key] is given.get(key)
            },
            holding=held,
            predict_on=on,
            trained=self._trained,
            sampling=Sampling(**{name: values[name] for name in _SAMPLING}),
            drop_last=flag("drop_last", values["drop_last"]),
            cache=parse_cache(values["cache"]),
            fields=values["fields"],
            split_transforms=self._transforms(new_engine),
            output=_output(values["output"]),
            owner=self._owner,
            new_engine=new_engine,
            encoded=decodes_on_device(values["decode"]),
            skip=one_of("on_error", values["on_error"], ("raise", "skip")) == "skip",
            max_skipped=number("max_skipped", values["max_skipped"], 0, 1),
            prefetch_bytes=DEFAULT_BYTES if limit is None else integer("prefetch_bytes", limit, 0),
        )
