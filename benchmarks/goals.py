"""Targets, and whether a case's measurements meet them."""

from collections.abc import Mapping
from dataclasses import dataclass
from operator import ge, le, lt
from typing import Literal

_AT_LEAST, _AT_MOST, _UNDER = ("at least", ge), ("at most", le), ("under", lt)
_KINDS = {
    "speed": (_AT_LEAST, "{:,.2f}x"),
    "share": (_AT_LEAST, "{:.1%}"),
    "cost": (_AT_MOST, "{:,.2f}x the time"),
    "overhead": (_UNDER, "{:.1%} of the time"),
    "rate": (_AT_LEAST, "{:,.0f} images/s"),
    "seconds": (_AT_MOST, "{:,.1f} s"),
    "calls": (_UNDER, "{:,.1f} calls"),
}


@dataclass(frozen=True)
class Verdict:
    """A goal as it is reported. `outcome` is "met", "missed" or "not measured"."""

    against: str
    wanted: str
    measured: str
    outcome: str
    of: str = ""


@dataclass(frozen=True)
class Goal:
    """What one contender of a case should reach.

    Attributes:
        against: The fastest contender whose name starts with this is the peer.
        kind: `"speed"` and `"share"` are the peer's time over ours, and `"cost"` and `"overhead"` are ours
            over the peer's. The others have no peer: `"rate"` is images per second, and `"seconds"` and
            `"calls"` limit the median itself.
        of: The contender that is judged. By default it is the first.
    """

    bound: float
    against: str = ""
    kind: Literal["speed", "share", "cost", "overhead", "rate", "seconds", "calls"] = "speed"
    of: str = ""

    def judge(self, first: str, medians: Mapping[str, float], images: int) -> Verdict:
        """Return the verdict, given the name of the first contender and the medians of all that ran."""
        (words, holds), form = _KINDS[self.kind]
        ours, wanted = self.of or first, f"{words} {form.format(self.bound)}"
        peers = [name for name in medians if self.against and name != ours and name.startswith(self.against)]
        if ours not in medians or (self.against and not peers):
            return Verdict(self.against, wanted, "", "not measured", self.of)
        peer, value = min(peers, key=medians.__getitem__, default=""), medians[ours]
        if self.kind in ("speed", "share"):
            value = medians[peer] / value
        elif self.kind in ("cost", "overhead"):
            value /= medians[peer]
        elif self.kind == "rate":
            value = images / value
        return Verdict(
            peer, wanted, form.format(value), "met" if holds(value, self.bound) else "missed", self.of
        )
