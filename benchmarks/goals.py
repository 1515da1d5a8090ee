"""Speed targets, and whether a case's timings meet them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

_FORMS = {"speed": "{:,.2f}x", "cost": "{:,.2f}x the time", "share": "{:.1%}", "rate": "{:,.0f} images/s"}


@dataclass(frozen=True)
class Verdict:
    """A goal as it is reported. `outcome` is "met", "missed" or "not measured"."""

    against: str
    wanted: str
    measured: str
    outcome: str


@dataclass(frozen=True)
class Goal:
    """What a case's first contender should reach.

    Attributes:
        against: The fastest contender whose name starts so is the peer. A rate has none.
        kind: `"speed"` and `"share"` are the peer's time over ours, `"cost"` is the inverse and so an upper
            bound, and `"rate"` is images a second.
    """

    bound: float
    against: str = ""
    kind: Literal["speed", "cost", "share", "rate"] = "speed"

    def judge(self, first: str, medians: Mapping[str, float], images: int) -> Verdict:
        """Return how the contender `first` did, given the median seconds of all that ran."""
        show = _FORMS[self.kind].format
        wanted = f"{'at most' if self.kind == 'cost' else 'at least'} {show(self.bound)}"
        peers = [name for name in medians if name != first and name.startswith(self.against)]
        if first not in medians or not (peers or self.kind == "rate"):
            return Verdict(self.against, wanted, "", "not measured")
        peer = "" if self.kind == "rate" else min(peers, key=medians.__getitem__)
        value = (medians[peer] if peer else images) / medians[first]
        if self.kind == "cost":
            return Verdict(peer, wanted, show(1 / value), "met" if 1 / value <= self.bound else "missed")
        return Verdict(peer, wanted, show(value), "met" if value >= self.bound else "missed")
