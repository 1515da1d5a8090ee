"""Transforms that are made of others."""

from collections.abc import Mapping, Sequence
from typing import Any

from tvdata import arguments
from tvdata.errors import choices
from tvdata.plan.plan import Plan
from tvdata.plan.random import Rng
from tvdata.plan.transform import Container, Transform


class Compose(Container):
    """Applies transforms in order.

    A pipeline takes a plain list too, so `Compose` is needed only to group transforms inside another
    container, or to give the group a probability.

    Args:
        transforms: A list of transforms, or a mapping of names to transforms. Entries that are `None` are
            skipped.
        p: The probability that a sample is transformed.
    """

    def plan(self, plan: Plan, rng: Rng) -> None:
        self.chain(plan, rng)


class RandomApply(Compose):
    """Applies all of its transforms to a sample with probability `p`, and otherwise none of them.

        T.RandomApply([T.ColorJitter(0.4, 0.4), T.GaussianBlur(9)], p=0.8)

    Args:
        transforms: A list of transforms, or a mapping of names to transforms. Entries that are `None` are
            skipped.
        p: The probability that a sample is transformed.
    """

    def __init__(self, transforms: Any, p: float = 0.5) -> None:
        super().__init__(transforms, p)


class RandomChoice(Container):
    """Applies one of its transforms, which is drawn per sample.

        T.RandomChoice([T.MixUp(0.8), T.CutMix(1.0)], p=[0.3, 0.7])

    Args:
        transforms: A list of transforms, or a mapping of names to transforms. Entries that are `None` are
            skipped.
        p: One weight per entry of `transforms`. By default, all are equally likely.
    """

    _takes_one = True

    def __init__(self, transforms: Any, p: Sequence[float] | None = None) -> None:
        super().__init__(transforms)
        if not self._named:
            raise ValueError("RandomChoice needs at least one transform to choose from.")
        self.p = None
        if p is not None:
            listed = transforms if arguments.is_sequence(transforms) else [transforms]
            entries = list(transforms.values() if isinstance(transforms, Mapping) else listed)
            weights = arguments.numbers("p", p, 0)
            self.p = tuple(weight for weight, each in zip(weights, entries, strict=False) if each is not None)
            if len(weights) != len(entries) or not any(self.p):
                raise ValueError(
                    f"p must be {len(entries)} weights, one per transform and not all 0, not {p!r}."
                )

    @property
    def _chance(self) -> float:
        return 1.0

    def plan(self, plan: Plan, rng: Rng) -> None:
        self.choose(plan, rng, rng.choice(self.p or [1] * len(self._named)))


class RandomOrder(Container):
    """Applies all of its transforms, in an order that is drawn per sample.

    Args:
        transforms: A list of transforms, or a mapping of names to transforms. Entries that are `None` are
            skipped.
        p: The probability that a sample is transformed.
    """

    def plan(self, plan: Plan, rng: Rng) -> None:
        for choice in rng.permutation(len(self._named)).T:
            self.choose(plan, rng, choice)


def _lists(argument: str, lists: Any, example: str) -> dict[Any, Compose]:
    if not isinstance(lists, Mapping) or not lists:
        raise ValueError(f"{argument} must be a mapping such as {example}, not {lists!r}.")
    return {key: Compose(transforms) for key, transforms in lists.items()}


class Schedule(Transform):
    """Switches to other transforms at given epochs. Evaluation always counts as epoch 0.

        T.Schedule({0: [T.RandomResizedCrop(128)], 60: [T.RandomResizedCrop(224)]})

    Args:
        stages: Maps the first epoch of each stage to its transforms. One stage must start at epoch 0.
    """

    def __init__(self, stages: Mapping[int, Any]) -> None:
        self._stages = {
            arguments.integer("An epoch of stages", int(key) if str(key).isdigit() else key, 0): stage
            for key, stage in _lists("stages", stages, "{0: [...], 90: [...]}").items()
        }
        if 0 not in self._stages:
            raise ValueError(
                f"stages starts at epoch {min(self._stages)}. Add epoch 0, whose list of transforms may be "
                "empty."
            )
        self.stages = {epoch: stage.transforms for epoch, stage in self._stages.items()}

    def _children(self) -> Mapping[str, Transform]:
        return {str(epoch): stage for epoch, stage in self._stages.items()}

    def plan(self, plan: Plan, rng: Rng) -> None:
        first = max(epoch for epoch in self._stages if epoch <= plan.epoch)
        Compose({str(first): self._stages[first]}).plan(plan, rng)


class Views(Transform):
    """Makes several independently augmented views of each sample, from one decode and one transfer.

        T.Views(
            {"large": [T.RandomResizedCrop(224)], "small": [T.RandomResizedCrop(96)]},
            counts={"large": 2, "small": 8},
        )

    It must be the last transform. `batch["views"][name]` is then a list with one batch per view of that name.
    The batch itself holds only the labels, the fields of kind `keep` and `"tvdata"`.

    Args:
        views: Maps each name to the transforms that make its views.
        counts: Maps names to their number of views. A name that is left out has one view.
    """

    _ends_the_list = True

    def __init__(self, views: Mapping[str, Any], counts: Mapping[str, int] | None = None) -> None:
        self._views = {str(name): view for name, view in _lists("views", views, "{'global': [...]}").items()}
        self.views = {name: view.transforms for name, view in self._views.items()}
        if counts is not None and not isinstance(counts, Mapping):
            raise TypeError(f"counts must map the names of views to numbers, not {counts!r}.")
        self.counts = {
            name: arguments.integer(f"counts[{name!r}]", n, 0) for name, n in (counts or {}).items()
        }
        for name in set(self.counts) - set(self.views):
            raise ValueError(f"counts names {name!r}, which is not a view. {choices(name, self.views)}")
        if not any(self.counts.get(name, 1) for name in self.views):
            raise ValueError("counts is 0 for every view. Give at least one view a count above 0.")

    def _children(self) -> Mapping[str, Transform]:
        return self._views

    def plan(self, plan: Plan, rng: Rng) -> None:
        for name, view in self._views.items():
            for number, fork in enumerate(plan.fork(name, self.counts.get(name, 1))):
                Compose({name: view}).plan(fork, rng.child(str(number)))
