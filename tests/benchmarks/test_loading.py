import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import Dataset

from benchmarks import (
    calls,
    gil,
    loaders,
    loading,
    startup,
    workload,
)
from benchmarks.harness import measure
from tests.benchmarks.helpers import (
    assert_comparable,
    assert_cropped_and_flipped,
    batches,
    ramps,
)
from tvdata import sources


@pytest.mark.parametrize("suite", [loading.files, loading.cores])
def test_every_loader_crops_flips_and_normalises_with_the_right_labels(suite, monkeypatch):
    monkeypatch.setattr(loading, "all_workers", lambda: 2)
    threads = torch.get_num_threads()
    for case in suite(ramps(64)):
        made = batches(case)
        assert_comparable(made)
        for name, batch in made.items():
            assert batch["image"].shape == (64, 3, 16, 16)
            assert_cropped_and_flipped(batch["image"], batch["label"], name)
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize("suite", [loading.files, loading.jpeg, loading.cache, loading.threads])
def test_every_call_handles_as_many_images_as_its_case_says(few, suite, monkeypatch):
    def images(item):
        if isinstance(item, np.ndarray):
            return 1
        return len(item["image"] if isinstance(item, dict) else item)

    monkeypatch.setattr(loaders, "last", lambda items: sum(map(images, items)))
    for case in suite(few):
        assert set(batches(case).values()) == {case.images}


def test_only_the_first_epoch_has_a_new_data_module_each_time(few, monkeypatch):
    made, make = [], loaders.data_module
    monkeypatch.setattr(
        loaders, "data_module", lambda *args, **kwargs: made.append(1) or make(*args, **kwargs)
    )
    for case in loading.jpeg(few):
        for name, modules in (("tvdata, later epochs", 1), ("tvdata, first epoch", 3)):
            made.clear()
            run = case.contenders[name]()
            run(), run(), run()
            assert len(made) == modules


def test_cached_contenders_read_no_jpeg_and_one_packs_no_pixels(few, monkeypatch):
    folders, make = [], loaders.data_module
    monkeypatch.setattr(
        loaders,
        "data_module",
        lambda work, folder, **rest: folders.append(folder) or make(work, folder, **rest),
    )
    for case in loading.cache(few):
        runs, _ = case.prepare(warm_up=True)
        for file in loaders.jpeg_files(folders[0]):
            file.unlink()
        packed, on_device, rendered = (run() for run in runs.values())
        assert on_device.buffer.numel() < packed.buffer.numel()
        assert rendered["image"].shape == (4, 3, 16, 16)


@pytest.mark.skipif(sys.platform != "linux", reason="binds threads through /proc")
def test_all_threads_are_bound_to_one_core_only_during_the_work():
    cores = os.sched_getaffinity(0)
    with ThreadPoolExecutor(1) as pool:

        def affinities():
            return os.sched_getaffinity(0), pool.submit(os.sched_getaffinity, 0).result()

        assert loaders.on_one_core(affinities)() == ({max(cores)}, {max(cores)})
        assert affinities() == (cores, cores)


def test_timing_the_first_batch_leaves_no_thread_at_work(few):
    for case in loading.first_batch(few, workers=2):
        runs, _ = case.prepare()
        before = set(threading.enumerate())
        assert [run() > 0 for run in runs.values()] == [True, True]
        assert set(threading.enumerate()) <= before


def test_further_calls_in_a_dataset_are_counted_per_sample():
    class Calling(Dataset):
        def __init__(self, calls):
            self.calls = calls

        def __len__(self):
            return 16

        def __getitem__(self, index):
            for _ in range(self.calls):
                abs(index)
            return {"image": np.zeros((8, 8, 3), np.uint8)}

    none, seven = (calls.per_further_sample(partial(Calling, n), [])() for n in (0, 7))
    assert seven - none == pytest.approx(7, abs=0.5)


def test_calls_are_counted_for_every_kind_of_dataset(few):
    results = [measure(case, rounds=1, seconds=0) for case in calls.calls(few)]
    assert [verdict.wanted for result in results for verdict in result.verdicts] == ["under 2.0 calls"] * 5
    assert [list(result.seconds) for result in results[:4]] == [["tvdata"]] * 4
    assert bool(results[4].seconds) == hasattr(sources, "Arrays")
    with few.on_disk(batches=1) as (folder, _):
        sample = calls.with_boxes(folder)[0]
    expected = workload.generated_targets(0, *few.photos[0].shape[:2])["boxes"]
    np.testing.assert_array_equal(sample["boxes"], expected)


def test_the_gil_is_held_by_the_loading_loop_and_its_threads_but_not_by_the_start():
    main, thread = (
        "<module> (gil.py);_watched (gil.py)",
        "_bootstrap (threading.py);_bootstrap_inner (threading.py)",
    )
    profile = (
        f"{main};data_module (loaders.py) 5000\n"
        f"{main};_hold_the_gil (gil.py) 1000\n"
        f"{main};_load_epochs (gil.py);last (loaders.py) 20\n"
        f"{thread};run (threading.py);read (a folder/reader.py) 230\n"
    )
    assert gil.seconds_held(profile) == 0.5


def test_a_missing_profiler_is_named(few, monkeypatch):
    monkeypatch.setattr(gil.shutil, "which", lambda *_, **__: None)
    for case in gil.gil(few):
        result = measure(case, rounds=1, seconds=0)
        assert result.left_out == {"tvdata, holding the GIL": "py-spy is not installed"}
        assert result.verdicts[0].outcome == "not measured"


def test_a_cold_start_has_empty_caches_and_the_second_start_has_its_files(few, monkeypatch):
    def start(command, cwd, env):
        kernels = [Path(env[name], "kernel") for name in ("NUMBA_CACHE_DIR", "TRITON_CACHE_DIR")]
        missing = sum(not kernel.exists() for kernel in kernels)
        for kernel in kernels:
            kernel.touch()
        return b"%d" % (1 + 10 * missing)

    monkeypatch.setattr(startup.subprocess, "check_output", start)
    results = [measure(case, rounds=2, seconds=0).seconds for case in startup.startup(few)]
    assert results == [{"Cold start": [21, 21], "Second start": [1, 1]}] * 2
