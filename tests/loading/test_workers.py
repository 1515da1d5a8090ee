import os

import pytest

from tvdata.loading import workers


@pytest.mark.parametrize(
    ("cpus", "quota", "ranks", "expected"),
    [(16, "max 100000", 4, 4), (16, "250000 100000", 1, 3), (2, "", 8, 1), (200, "", 1, 32)],
)
def test_auto_workers(monkeypatch, tmp_path, cpus, quota, ranks, expected):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(workers, "CPU_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(cpus), raising=False)
    assert workers.auto_workers(ranks) == expected


def test_threads_keep_order_and_run_a_bounded_way_ahead():
    class Doubler:
        pin = False

        def __getitem__(self, request):
            return 2 * request

    requests = iter(range(100))
    batches = workers.on_threads(Doubler(), requests, 3)
    assert [next(batches) for _ in range(10)] == list(range(0, 20, 2))
    batches.close()
    assert next(requests) == 14
