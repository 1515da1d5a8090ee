"""Counting what is doubtful about samples, and telling when that is substantial."""

from dataclasses import dataclass
from typing import Any, NamedTuple


class DataWarning(UserWarning):
    """Warns that data is left out or is probably labelled wrongly. `tvdata check` counts it as a fault."""


class Check(NamedTuple):
    """Something that a sample may have wrong.

    Attributes:
        problem: The message, which names the cause and the remedy. It is the same for all samples.
        share: The share of the checked cases that must fail for a finding to be substantial.
        least: The number of cases that must fail as well.
        unit: What the cases are.
        always: Whether the user hears of it during training even if it is not substantial.
    """

    problem: str
    share: float = 0.1
    least: int = 1
    unit: str = "samples"
    always: bool = False

    @property
    def only_if_usual(self) -> bool:
        """Whether it is a guess that says nothing unless most samples bear it out."""
        return self.share > 0.5


class Finding(NamedTuple):
    """What to tell the user about a check."""

    check: Check
    message: str
    substantial: bool

    @property
    def category(self) -> type[Warning]:
        return DataWarning if self.substantial else UserWarning


@dataclass
class _Count:
    checked: int = 0
    found: int = 0
    first: tuple[int, str] | None = None


class Findings:
    """The counts of all checks. Several threads may add to it.

    Attributes:
        memory: What checks keep of earlier samples, under keys of their own.
    """

    def __init__(self) -> None:
        self.memory: dict[Any, Any] = {}
        self._counts: dict[Check, _Count] = {}

    def count(self, check: Check, found: int, index: int, detail: str = "", checked: int = 1) -> None:
        """Count that the sample at `index` fails `found` of `checked` cases. `detail` follows its number."""
        count = self._counts.setdefault(check, _Count())
        count.checked += checked
        if found:
            count.first = min(count.first or (index, detail), (index, detail))
            count.found += int(found)

    def report(self) -> list[Finding]:
        """Return a finding for each check that anything has failed."""
        return [
            Finding(
                check,
                f"{check.problem} Found in {count.found} of {count.checked} {check.unit} checked, first in "
                f"sample {count.first[0]}{count.first[1]}.",
                count.found >= max(check.least, check.share * count.checked),
            )
            for check, count in self._counts.copy().items()
            if count.first
        ]
