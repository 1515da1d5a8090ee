import pytest

from benchmarks.remote import remote


@pytest.mark.slow
def test_every_contender_packs_the_same_batch_size(work, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for case in remote(work, side=20, files=16):
        runs, left_out = case.prepare()
        assert set(left_out) <= {"s3fs"}
        assert [len(run()) for run in runs.values()] == [len(work.photos)] * len(runs)
