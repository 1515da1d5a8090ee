"""A run's timings and setup, as a JSON file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.goals import Verdict
from benchmarks.harness import Result, Section

_VERSION = 2


def _result(saved: dict[str, Any]) -> Result:
    verdicts = [Verdict(**verdict) for verdict in saved["verdicts"]]
    nested: dict[str, Any] = {"section": Section(**saved["section"]), "verdicts": verdicts}
    return Result(**saved | nested)


@dataclass
class Record:
    """What was measured with one `setup`, by suite. A `quick` run is only a trial."""

    setup: dict[str, object]
    quick: bool = False
    suites: dict[str, list[Result]] = field(default_factory=dict)

    @property
    def results(self) -> list[Result]:
        return [result for results in self.suites.values() for result in results]

    def save(self, file: Path) -> None:
        draft = file.with_name(f"{file.name}.part")
        draft.write_text(json.dumps({"version": _VERSION, **asdict(self)}, indent=2) + "\n")
        draft.replace(file)

    @classmethod
    def load(cls, file: Path) -> "Record":
        try:
            saved = json.loads(file.read_text())
            if saved["version"] != _VERSION:
                raise ValueError(f"its format is version {saved['version']}, not {_VERSION}")
            suites = {name: list(map(_result, results)) for name, results in saved["suites"].items()}
            return cls(saved["setup"], saved["quick"], suites)
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise SystemExit(f"'{file}' holds no usable timings ({error}). Name another file.") from None

    def take_over(self, file: Path) -> None:
        """Start from the suites in `file`, which must have been measured in the same way."""
        saved = self.load(file)
        if changed := [name for name, value in self.setup.items() if saved.setup.get(name) != value]:
            raise SystemExit(
                f"'{file}' was measured with another setup ({', '.join(changed)}), so --only cannot add to "
                "it. Name another file with --json, or run every suite."
            )
        self.suites = saved.suites
