"""`tvdata check`: reads all the configured data, and reports what is wrong with it and what it holds."""

import json
import shlex
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig

from tvdata.arguments import flag, integer
from tvdata.cli.builders import seed
from tvdata.cli.messages import explain
from tvdata.cli.survey import Survey
from tvdata.sources import DataWarning
from tvdata.sources._base import some

_SHOWN = 20


def run(cfg: DictConfig) -> None:
    """Print the report, save it as JSON, and exit with status 1 if it holds a fault."""
    as_json = flag("check.json", cfg.check.json)
    limit = None if cfg.check.limit is None else integer("check.limit", cfg.check.limit, 1)
    seed(cfg.seed)
    survey = Survey()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            survey.read(instantiate(cfg.data), limit)
        except (InstantiationException, OSError, ValueError) as error:
            survey.add(True, "source", None, explain(error) or str(error))
    for message, category in {str(each.message): each.category for each in caught}.items():
        if category in (UserWarning, DataWarning):
            survey.add(category is DataWarning, "source", None, message)

    report, path = survey.report(), Path(HydraConfig.get().runtime.output_dir, "check.json")
    path.write_text(text := json.dumps(report, indent=2), encoding="utf-8")
    shown = text if as_json else "\n".join([*_lines(report), f"full report: {path}"])
    encoding = sys.stdout.encoding or "utf-8"
    print(shown.encode(encoding, "backslashreplace").decode(encoding))  # A file's name may be in no encoding.
    if survey.faults:
        sys.exit(1)


def _lines(report: dict[str, Any]) -> Iterator[str]:
    for key, split in report["splits"].items():
        yield f"{key}: {split['samples']:,} sample{'s' * (split['samples'] != 1)}"
        for side, sizes in split["sizes"].items():
            yield f"  {side}: {sizes['min']} to {sizes['max']}, median {sizes['median']:g}"
        for name, counts in split["counts"].items():
            yield f"  {name}: {_counts(counts)}"
    if report["overrides"]:
        yield f"\nTo normalise by the mean and std of train, add:\n  {shlex.join(report['overrides'])}"
    for title in ("notes", "faults"):
        if entries := report[title]:
            yield f"\n{title}: {len(entries):,}"
        for kind in dict.fromkeys(entry["kind"] for entry in entries):
            alike = [entry for entry in entries if entry["kind"] == kind]
            for entry in alike[:_SHOWN]:
                yield f"  {kind}: {' '.join(filter(None, (entry['split'], entry['message'])))}"
            if len(alike) > _SHOWN:
                yield f"  {kind}: and {len(alike) - _SHOWN:,} more"
    yield "\nNo faults." if report["ok"] else ""


def _counts(counts: dict[str, int]) -> str:
    """Return the classes from the largest to the smallest, and of a long list only both ends."""
    ranked = [
        f"{name} ({count:,})" for name, count in sorted(counts.items(), key=lambda item: -item[1]) if count
    ]
    if len(ranked) > _SHOWN:
        ranked[_SHOWN // 2 : -_SHOWN // 2] = [f"{len(ranked) - _SHOWN:,} more"]
    if absent := [name for name, count in counts.items() if not count]:
        ranked.append(f"none of {some(absent)}")
    return ", ".join(ranked)
