"""A bar chart of the results."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.harness import Result
from benchmarks.report import rounded

_COLUMNS = 2
_OURS, _OTHERS = "#1f6fb4", "#b4b8bd"


def draw(results: Sequence[Result], file: Path) -> None:
    """Draw a panel for each result that has a target against a peer, or for all if none has."""
    measured = [each for each in results if each.seconds]
    shown = [each for each in measured if any(verdict.against for verdict in each.verdicts)] or measured
    rows, bars = -(-len(shown) // _COLUMNS), max(len(each.seconds) for each in shown)
    figure = Figure(figsize=(7 * _COLUMNS, 0.3 + (0.7 + 0.2 * bars) * rows), layout="constrained")
    figure.suptitle("Median time, with quartiles. Shorter is better; each panel has its own scale.", size=10)
    for number, result in enumerate(shown, 1):
        axes = figure.add_subplot(rows, _COLUMNS, number)
        names, (scale, unit) = list(result.seconds), result.unit
        times = [scale * median for median in result.medians.values()]
        colours = [_OURS if name == names[0] or name.startswith("tvdata") else _OTHERS for name in names]
        axes.barh(names, times, color=colours, height=0.7)
        for row, name in enumerate(names):
            low, high = (scale * each for each in result.quartiles(name))
            axes.plot([low, high], [row, row], color="black", linewidth=1)
            axes.text(high, row, f"  {rounded(times[row])}", verticalalignment="center", size=9)
        axes.set_title(f"{textwrap.fill(result.title, 60)}\n{unit}", loc="left", size=9, weight="bold")
        axes.set(xticks=[], xlim=(0, 1.15 * axes.get_xlim()[1]), ylim=(len(names) - 0.5, -0.5))
        axes.tick_params(length=0, labelsize=9)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    file.parent.mkdir(exist_ok=True)
    figure.savefig(file, dpi=110)
