"""The rules by which steps share a pass."""

from dataclasses import dataclass

from tvdata.plan.steps import Fill, Kernel, Move, Reframe, Resize, Warp


@dataclass(frozen=True)
class Cursor:
    """What the open pass may hold. It follows the transform list and never the draws.

    Attributes:
        index: The pass's number in its segment.
        slots: How many ops a sample may have in it.
        sealed: Whether it takes no further move.
        filters: The interpolations of its moves, and whether they antialias.
        fills: Those of its pads.
    """

    index: int = 0
    slots: int = 0
    moved: bool = False
    resized: bool = False
    warped: bool = False
    sealed: bool = False
    filters: frozenset[tuple[Kernel, bool]] = frozenset()
    fills: frozenset[Fill] = frozenset()

    @property
    def empty(self) -> bool:
        return not (self.moved or self.sealed or self.slots)

    def takes(self, move: Move) -> bool:
        """Tell whether `move` merges with what the pass holds."""
        if self.sealed or self.slots:
            return False
        if isinstance(move, Reframe):
            return move.fill is None or self.fills <= {move.fill}
        if isinstance(move, Resize | Warp) and not self.filters <= {(move.kernel, move.antialias)}:
            return False
        if isinstance(move, Warp):
            return self.warped or not self.moved
        return not (isinstance(move, Resize) and self.resized)

    def after(self, move: Move) -> "Cursor":
        resamples = {(move.kernel, move.antialias)} if isinstance(move, Resize | Warp) else set()
        fills = {move.fill} if isinstance(move, Reframe) and move.fill is not None else set()
        resized, warped = self.resized or isinstance(move, Resize), self.warped or isinstance(move, Warp)
        return Cursor(
            self.index, 0, True, resized, warped, False, self.filters | resamples, self.fills | fills
        )

    def joined(self, other: "Cursor") -> "Cursor":
        """Return the cursor after two alternatives, of which one ends here and one at `other`."""
        if self.index != other.index:
            return self if self.index > other.index else other
        return Cursor(
            self.index,
            max(self.slots, other.slots),
            self.moved or other.moved,
            self.resized or other.resized,
            self.warped or other.warped,
            self.sealed or other.sealed,
            self.filters | other.filters,
            self.fills | other.fills,
        )
