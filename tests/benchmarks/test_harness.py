import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

from benchmarks import (
    harness,
    report,
)
from benchmarks.goals import Goal
from benchmarks.harness import Case, Unavailable, cuda_events, measure, self_timed
from benchmarks.publish import figures, publish
from benchmarks.record import Record
from benchmarks.workload import Workload
from tests.benchmarks.helpers import (
    CPU,
)


def test_contenders_take_turns_and_the_warm_up_is_not_counted():
    calls = []

    def contender(name, times):
        return lambda: lambda: calls.append(name) or times.pop(0)

    times = {"a": [9, 0.001, 0.005, 0.002], "b": [9, 0.006, 0.006, 0.006]}
    case = Case("Work", {name: contender(name, each) for name, each in times.items()}, 4, self_timed)
    result = measure(case, rounds=3, seconds=0)
    assert calls == ["a", "b"] * 4
    assert report.table(result).splitlines()[-2:] == [
        "| a | 2.000 | 1.500 to 3.500 | 500.0 | 2,000 | 1.00x | 3 |",
        "| b | 6.000 | 6.000 to 6.000 | 1,500.0 | 667 | 3.00x | 3 |",
    ]


@pytest.mark.parametrize(("least_rounds", "expected"), [(3, [6, 4, 3]), (1, [6, 4, 1])])
def test_a_slow_contender_gets_fewer_rounds(monkeypatch, least_rounds, expected):
    spent = []
    clocks = SimpleNamespace(perf_counter=lambda: sum(spent), process_time=lambda: sum(spent) / 2)
    monkeypatch.setattr(harness, "time", clocks)
    runs = {cost: lambda cost=cost: lambda: spent.append(cost) for cost in (0.1, 0.6, 5)}
    result = measure(Case("Work", runs, least_rounds=least_rounds), rounds=6, seconds=0, budget=2)
    assert [len(times) for times in result.seconds.values()] == expected
    assert list(result.busy.values()) == pytest.approx([0.5] * 3)


class Stream:
    """A model of a CUDA stream, in ms: work starts once it is queued and the work before it is done."""

    def __init__(self):
        self.host = self.device = 0

    def queue(self, milliseconds):
        self.device = max(self.host, self.device) + milliseconds

    def synchronize(self):
        self.host = max(self.host, self.device)

    def _sleep(self, cycles):
        self.queue(cycles / 2e6)

    def Event(self, enable_timing):
        event = SimpleNamespace(synchronize=self.synchronize)
        event.record = lambda: setattr(event, "time", max(self.host, self.device))
        event.query = lambda: event.time <= self.host
        event.elapsed_time = lambda end: end.time - event.time
        return event


@pytest.mark.parametrize("python", [1, 100])
def test_cuda_events_time_the_kernels_and_not_python(monkeypatch, python):
    stream = Stream()
    monkeypatch.setattr(harness, "torch", SimpleNamespace(cuda=stream))

    def launch():
        stream.host += python
        stream.queue(0.25)

    assert cuda_events(launch) == pytest.approx(0.00025)
    _, left_out = Case("Work", {"waits": lambda: stream.synchronize}, clock=cuda_events).prepare(warm_up=True)
    assert left_out == {"waits": "its work could not be queued ahead of the device"}


def test_a_wrong_data_folder_is_not_replaced_by_generated_images(monkeypatch, tmp_path):
    monkeypatch.setenv("TVDATA_TEST_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match=r"No \.jpg file under .*flowers.*TVDATA_TEST_DATA"):
        Workload.load(2, CPU)


def timed(goals=(), **seconds):
    contenders = {name: lambda each=each: lambda: each for name, each in seconds.items()}
    return measure(Case("Work", contenders, 1000, self_timed, goals=goals), rounds=3, seconds=0)


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        (Goal(4, "peer"), ("peer_b", "4.00x", "met")),
        (Goal(5, "peer"), ("peer_b", "4.00x", "missed")),
        (Goal(1.2, "quick", "cost"), ("quick", "2.00x the time", "missed")),
        (Goal(2.5, "quick", "cost"), ("quick", "2.00x the time", "met")),
        (Goal(0.98, "quick", "share"), ("quick", "50.0%", "missed")),
        (Goal(400, kind="rate"), ("", "500 images/s", "met")),
        (Goal(0.2, "peer", "overhead"), ("peer_b", "25.0% of the time", "missed")),
        (Goal(2, kind="calls"), ("", "2.0 calls", "missed")),
        (Goal(3, kind="seconds"), ("", "2.0 s", "met")),
        (Goal(8, "peer", of="quick"), ("peer_b", "8.00x", "met")),
        (Goal(1, "peer", of="absent"), ("peer", "", "not measured")),
        (Goal(1, "absent"), ("absent", "", "not measured")),
    ],
)
def test_a_target_is_judged_against_the_fastest_peer(goal, expected):
    (verdict,) = timed([goal], ours=2, peer_a=20, peer_b=8, quick=1).verdicts
    assert (verdict.against, verdict.measured, verdict.outcome) == expected


def test_publishing_replaces_only_the_figures_and_shows_losses(tmp_path):
    page, file = tmp_path / "performance.md", tmp_path / "timings.json"
    page.write_text("Before\n<!-- figures -->\nstale\n<!-- /figures -->\nAfter\n")
    Record({"Device": "cpu"}, suites={"work": [timed([Goal(5, "slow")], ours=2, slow=8, quick=1)]}).save(file)
    publish([Record.load(file)], page)
    text = page.read_text()
    assert text.startswith("Before\n<!-- figures -->\n") and text.endswith("<!-- /figures -->\nAfter\n")
    assert "stale" not in text
    assert "Target" not in text
    assert "| Work | slow | at least 5.00x | 4.00x | **missed** |" in figures(Record.load(file))
    assert "| Work | 2,000 ±0% | 8,000 ±0% (4.00x) | 1,000 ±0% (**0.50x**) |" in text
    assert Image.open(tmp_path / "images" / "performance.png").format == "PNG"
    with pytest.raises(SystemExit, match="--quick run is too short"):
        publish([replace(Record.load(file), quick=True)], page)
    assert page.read_text() == text
    page.write_text("No markers")
    with pytest.raises(SystemExit, match="needs the lines <!-- figures -->"):
        publish([Record.load(file)], page)


def test_a_count_of_zero_and_a_case_without_contenders_are_published(tmp_path):
    def absent():
        raise Unavailable("it is absent")

    cases = [
        Case(title, {"ours": prepare}, clock=self_timed, goals=[Goal(2, kind="calls")], counts="Calls")
        for title, prepare in (("None", lambda: lambda: 0), ("Absent", absent))
    ]
    results = [measure(case, rounds=3, seconds=0) for case in cases]
    assert "| ours | 0.0 |" in report.table(results[0])
    page = tmp_path / "performance.md"
    page.write_text("<!-- figures --><!-- /figures -->")
    publish([Record({"Device": "cpu"}, suites={"calls": results})], page)
    text = page.read_text(encoding="utf-8")
    assert "| None |  | under 2.0 calls | 0.0 calls | met |" in report.targets(results)
    assert "| None | 0.0 |" in text and "Left out: ours, as it is absent." in text


def test_a_count_in_another_unit_than_its_table_names_its_own(tmp_path):
    memory = Case("Memory", {"ours": lambda: lambda: 12}, clock=self_timed, counts="MiB")
    results = [timed(ours=2), measure(memory, rounds=3, seconds=0)]
    page = tmp_path / "performance.md"
    page.write_text("<!-- figures --><!-- /figures -->")
    publish([Record({"Device": "cpu"}, suites={"work": results})], page)
    text = page.read_text(encoding="utf-8")
    assert "| µs per image | ours |" in text and "| Memory | 12.0 MiB |" in text


def test_timings_of_another_setup_or_format_are_refused(tmp_path):
    file = tmp_path / "timings.json"
    Record({"CPU": "one"}).save(file)
    with pytest.raises(SystemExit, match=r"another setup \(CPU\)"):
        Record({"CPU": "other"}).take_over(file)
    file.write_text(json.dumps({"version": 1}))
    with pytest.raises(SystemExit, match=r"timings\.json.*version 1, not 2"):
        Record.load(file)


@pytest.mark.slow
def test_the_command_prints_tables_and_merges_into_its_file(tmp_path):
    file = tmp_path / "timings.json"

    def command(suite):
        return subprocess.check_output(
            [sys.executable, "-m", "benchmarks", "--quick", "--only", suite, "--json", file],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"TVDATA_TEST_DATA": "", "OMP_NUM_THREADS": "2"},
            text=True,
        )

    printed = command("layouts")
    record = Record.load(file)
    assert record.setup["Threads"] == 1
    assert "- Input: generated images" in printed
    (result,) = record.results
    assert [len(times) for times in result.seconds.values()] == [3] * 4
    assert all(f"| {name} |" in printed for name in result.seconds)
    assert "slowest array or tensor layout" in printed
    assert "| at most 0.90x the time |" in command("jpeg")
    merged = Record.load(file).suites
    assert (list(merged), merged["layouts"]) == (["jpeg", "layouts"], [result])
    assert file.with_suffix(".md").read_text(encoding="utf-8") == figures(Record.load(file)) + "\n"
