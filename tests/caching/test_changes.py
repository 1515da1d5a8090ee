"""A cache never serves what a user's dataset gave before it changed."""

import argparse
import array
import collections
import functools
import json
import multiprocessing
import os
import pickle
import random
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
import torchvision
from omegaconf import OmegaConf
from PIL import Image
from torch import distributed
from torch.utils.data import ConcatDataset, Dataset, Subset

import tvdata
from tests.caching.test_cache import CHAIN, assert_same, epoch
from tests.caching.test_datasets import COUNT, UNPROBED, Labelled, labels, photos
from tests.helpers import noise
from tests.loading.runs import fit
from tvdata import sources
from tvdata.caching.datasets import CachedDataset

pytestmark = pytest.mark.filterwarnings("error:Sample .* is not what", "ignore:.* holds earlier versions")


class Lookup:
    def __init__(self, ids):
        self.ids, self.lock = ids, threading.Lock()

    def __getstate__(self):
        return {}

    def get(self, index):
        return self.ids[index]


def pick(ids, index):
    return ids[index]


def cyclic(ids):
    def read(index):
        return ids[index] if index >= 0 else read(-index)

    return read


class Attributes(dict):
    def __getstate__(self):
        return vars(self)


READERS = {
    "dict with a state": lambda ids: Attributes(enumerate(ids)).get,
    "closure": lambda ids: lambda index: ids[index],
    "recursive closure": cyclic,
    "default": lambda ids: lambda index, ids=ids: ids[index],
    "partial": lambda ids: functools.partial(pick, ids),
    "memoised": lambda ids: functools.cache(lambda index: ids[index]),
    "method of what hides from pickle": lambda ids: Lookup(ids).get,
    "array": lambda ids: array.array("b", ids).__getitem__,
    "deque": lambda ids: collections.deque(ids).__getitem__,
    "ordered dict": lambda ids: collections.OrderedDict(enumerate(ids)).get,
    "tensor": lambda ids: functools.partial(pick, torch.tensor(ids)),
    "series": lambda ids: functools.partial(pick, pd.Series(ids)),
    "arrow": lambda ids: functools.partial(lambda held, index: held[index].as_py(), pa.array(ids)),
}


def calling(read):
    return Labelled(read, lambda held, index: held(index))


@pytest.mark.usefixtures("no_comparison")
@pytest.mark.parametrize("make", READERS.values(), ids=READERS)
def test_one_label_behind_a_function_is_noticed(tmp_path, fills, make):
    ids = [0] * COUNT
    for _ in range(2):
        epoch(calling(make(ids.copy())), tmp_path)
    assert fills == [COUNT]
    ids[UNPROBED] = 1
    assert labels(epoch(calling(make(ids)), tmp_path)) == ids


PROGRAM = """
import torch
GLOBAL, reads = 0, []
def helper(): return 0  # function
class Base(torch.utils.data.Dataset):
    shared = 0
    def inherited(self): return 0  # method
    @property
    def computed(self): return 0  # property
    @staticmethod
    def static(): return 0  # static
class Own(Base):
    def __len__(self): return 30
    def __getitem__(self, index):
        reads.append(index)
        parts = [helper() for _ in "a"] + [self.inherited(), self.computed, self.static(), tools.value()]
        return torch.zeros(3, 4, 4), (index == 1) * (sum(parts) + GLOBAL + self.shared + 0)
"""
TOOLS = "def value(): return 0  # module"
EDITS = [
    *((f"0  # {name}", "1") for name in ("function", "method", "property", "static", "module")),
    ("reads = 0", "reads = 1"),
    ("shared = 0", "shared = 1"),
    ("shared + 0", "shared + 1"),
]


def written(old="", new="", start=""):
    tools, program = ModuleType("own_tools"), ModuleType("own_program")
    exec(TOOLS.replace(old, new), vars(tools))
    program.tools = tools
    exec(start + PROGRAM.replace(old, new), vars(program))
    return program.Own()


@pytest.mark.usefixtures("no_comparison")
@pytest.mark.parametrize(("old", "new"), EDITS)
def test_an_edit_of_the_code_is_noticed(tmp_path, old, new):
    epoch(written(), tmp_path)
    assert labels(epoch(written(old, new), tmp_path))[:3] == [0, 1, 0]


def test_comments_other_globals_and_logs_of_reads_are_no_change(tmp_path, fills):
    epoch(first := written(), tmp_path)
    epoch(first, tmp_path)
    epoch(written(start="# A comment.\nlearning_rate = 0.1\n"), tmp_path)
    assert fills == [COUNT]


class Settings:
    def __init__(self, ids, run):
        self.ids, self.run, self.reads = ids, run, 0

    def read(self, index):
        self.reads += 1
        return self.pick(index)

    def pick(self, index):
        return self.ids[index] if index >= 0 else self.pick(-index)


def by_attribute(config):
    return lambda index: config.ids[index]


def by_key(config):
    return lambda index: config["ids"][index]


CONFIGS = {
    "arguments": lambda **values: by_attribute(argparse.Namespace(**values)),
    "class": lambda **values: by_attribute(type("Config", (), values)),
    "dict": lambda **values: by_key(values),
    "global": lambda **values: eval("lambda index: args.ids[index]", {"args": Settings(**values)}),
    "method": lambda **values: Settings(**values).read,
    "omegaconf": lambda **values: by_attribute(OmegaConf.create(values)),
    "interpolation": lambda **values: functools.partial(
        pick, OmegaConf.create(values | {"own": [f"${{ids.{n}}}" for n in range(COUNT)]}).own
    ),
    "whole frame": lambda ids, run: (lambda frame: lambda index: frame.iloc[index, 0])(pd.DataFrame(ids)),
}


@pytest.mark.usefixtures("no_comparison")
@pytest.mark.parametrize("make", CONFIGS.values(), ids=CONFIGS)
def test_of_a_config_only_what_is_read_counts(tmp_path, fills, make):
    ids = [0] * COUNT
    for run in ("monday", "tuesday"):
        epoch(calling(make(ids=ids.copy(), run=run)), tmp_path)
    assert fills == [COUNT]
    ids[UNPROBED] = 1
    assert labels(epoch(calling(make(ids=ids, run="tuesday")), tmp_path)) == ids


def test_a_whole_config_counts_as_it_is_written(tmp_path, fills, monkeypatch):
    for run in ("monday", "tuesday"):
        monkeypatch.setenv("RUN", run)
        epoch(Labelled(OmegaConf.create({"log": {"name": "${oc.env:RUN}"}}), lambda *_: 0), tmp_path)
    assert fills == [COUNT]


@pytest.mark.usefixtures("no_comparison")
def test_a_method_that_passes_its_object_on_depends_on_all_of_it(tmp_path):
    class Inheriting(Settings):
        def read(self, index):
            return super().read(index)

    for label in (0, 1):
        ids = [label * (index == UNPROBED) for index in range(COUNT)]
        assert labels(epoch(calling(Inheriting(ids, "").read), tmp_path)) == ids


def test_the_progress_of_a_trainer_is_no_change(tmp_path, fills):
    dataset = calling(bool)
    dataset.data = module(dataset, tmp_path)
    fit(dataset.data, max_epochs=3, reload_dataloaders_every_n_epochs=1)
    assert fills == [COUNT]


@pytest.mark.usefixtures("no_comparison")
@pytest.mark.parametrize("hold", [list, np.array, pd.Series, lambda paths: list(map(Path, paths))])
def test_a_file_that_a_closure_names_is_noticed(tmp_path, hold):
    paths = [str(tmp_path / f"{index}.label") for index in range(COUNT)]
    for path in paths:
        Path(path).write_text("0")
    held = hold(paths)
    epoch(dataset := calling(lambda index: Path(held[index]).read_text()), tmp_path / "cache")
    Path(paths[UNPROBED]).write_text("12")
    assert labels(epoch(dataset, tmp_path / "cache"))[UNPROBED] == 12


@pytest.mark.usefixtures("no_comparison")
@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_memory_map_counts_by_its_values(tmp_path, mode):
    ids = np.zeros((2, COUNT), int)
    for row, value in ((0, 0), (0, 1), (1, 1)):
        if ids[0, UNPROBED] != value or not (tmp_path / "ids.npy").exists():
            ids[0, UNPROBED] = value
            np.save(tmp_path / "ids.npy", ids)
        mapped = np.load(tmp_path / "ids.npy", mmap_mode=mode)[row]
        assert labels(epoch(Labelled(mapped, pick), tmp_path / "cache")) == ids[row].tolist()


STABLE = """
import albumentations as A, numpy as np, omegaconf, torch
from tvdata.caching.snapshots import Snapshot

class Own:
    def __init__(self):
        self.resize, self.model = A.Compose([A.Resize(6, 6)]), torch.nn.BatchNorm2d(2)
        self.names, self.config = {"cat", "dog", "eel", "fox"}, omegaconf.OmegaConf.create({"a": [1]})
    def __getitem__(self, name):
        return self.resize(image=np.zeros((9, 9, 3), np.uint8)), name in {"cat", "dog", "eel", "fox"}

(own := Own())["cat"]
print((now := Snapshot(own)).values, now.code)
"""


def test_a_dataset_is_the_same_in_another_process(capsys, monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    monkeypatch.setenv("PYTHONHASHSEED", "random")
    exec(STABLE, {"__name__": "own_program"})
    printed = subprocess.check_output(
        [sys.executable, "-c", STABLE], cwd=Path(__file__).parents[2], text=True
    )
    assert printed == capsys.readouterr().out


class Packed(Dataset):
    """Opens its file at the first read, so that each worker of a plain loader has a handle of its own."""

    def __init__(self, folder, ids):
        self.parts, self.file = (bytes(folder), b"ids"), None
        if not (folder / "ids").exists() or (folder / "ids").read_bytes() != bytes(ids):
            (folder / "ids").write_bytes(bytes(ids))

    def __len__(self):
        return 300

    def __getitem__(self, index):
        self.file = self.file or open(os.fsdecode(os.path.join(*self.parts)), "rb", buffering=0)  # noqa: SIM115
        self.file.seek(index)
        time.sleep(1e-4)  # Another worker would seek now.
        return noise(4, 4), self.file.read(1)[0]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning", "ignore::ResourceWarning")
@pytest.mark.usefixtures("no_comparison")
class TestOpenFiles:
    def test_workers_do_not_share_a_position(self, tmp_path):
        ids = [index % 251 for index in range(300)]
        assert labels(epoch(Packed(tmp_path, ids), tmp_path / "cache", num_workers=2)) == ids

    def test_a_change_of_the_file_is_noticed(self, tmp_path, fills):
        for label in (0, 0, 1):
            ids = [label * (index == UNPROBED) for index in range(300)]
            assert labels(epoch(Packed(tmp_path, ids), tmp_path / "cache")) == ids
        assert fills == [300, 300]


def test_a_dataset_that_lets_go_of_its_data_when_pickled_keeps_it(tmp_path):
    class Forgetting(Labelled):
        def __getstate__(self):
            self.held = None
            return vars(self)

    assert labels(epoch(Forgetting([1] * COUNT, pick), tmp_path)) == [1] * COUNT


class Database(Dataset):
    """Its labels and pixels lie where no digest can see them."""

    def __init__(self, count=COUNT):
        self.count, self.connection = count, sqlite3.connect(":memory:")
        self.connection.execute("create table rows (label, shade)")
        self.connection.executemany("insert into rows values (0, ?)", [(n % 200,) for n in range(count)])

    def set(self, column, value, indices):
        for index in indices:
            self.connection.execute(f"update rows set {column} = ? where rowid = ?", (value, index + 1))
        return self

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        label, shade = self.connection.execute("select * from rows where rowid = ?", (index + 1,)).fetchone()
        return {"image": np.full((4, 4, 3), shade, np.uint8), "label": label}


@pytest.mark.parametrize("column", ["label", "shade"])
def test_a_change_that_no_digest_shows_is_found_by_comparing(tmp_path, fills, column):
    epoch(Database(), tmp_path)
    changed = Database().set(column, 2, [UNPROBED])
    with pytest.warns(UserWarning, match=r"Sample 1 of Database is not what the cache .* Cache\(key="):
        assert_same(epoch(changed, tmp_path), epoch(changed))
    assert_same(epoch(changed, tmp_path), epoch(changed))
    assert fills == [COUNT, COUNT]


@pytest.mark.usefixtures("no_comparison")
def test_a_key_states_the_version(tmp_path, fills):
    for key, label in ((None, 0), ("a", 1), ("a", 1), (2, 2)):
        dataset = Database().set("label", label, [UNPROBED])
        assert labels(epoch(dataset, tvdata.Cache(tmp_path, key=key)))[UNPROBED] == label
    assert fills == [COUNT] * 3


@pytest.fixture
def compared(monkeypatch):
    indices, compare = [], CachedDataset._is_stored_as_read
    monkeypatch.setattr(
        CachedDataset, "_is_stored_as_read", lambda own, i: indices.append(i) or compare(own, i)
    )
    return indices


def test_each_run_compares_other_samples_and_leaves_the_global_generators_alone(tmp_path, compared):
    def draw():
        return random.random(), np.random.rand(), torch.rand(()).item()

    def run(cache):
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(0)
        compared.clear()
        tvdata.DataModule(val=samples, cache=cache, num_workers=0).val_dataloader()
        return frozenset(compared), draw()

    samples = ConcatDataset([Database(250), calling(lambda _: 0 * sum(draw()))])
    chosen, draws = zip(*map(run, [None, tmp_path, tmp_path, tmp_path]), strict=True)
    assert (len(set(chosen)), len(set(draws))) == (4, 1)


def test_rounding_is_no_change(tmp_path, fills):
    class Rounded(Database):
        def __getitem__(self, index):
            factor = np.float32(1 + 2e-7 * super().__getitem__(index)["label"])
            return {"image": noise(4, 4) / np.float32(255) * factor, "mean": torch.tensor(0.3 * factor)}

    epoch(Rounded(), tmp_path)
    epoch(Rounded().set("label", 1, [UNPROBED]), tmp_path)
    assert fills == [COUNT]


def as_rank(rank, folder, results):
    distributed.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=2)
    warnings.simplefilter("ignore")
    if rank == 0:  # The other rank takes no part in this loader.
        epoch(Database(5), folder / "other")
    found = []
    for number in range(12):  # The comparison finds about half of these changes.
        changed = Database(128).set("label", 1, [number + 1])
        found.append(labels(epoch(changed, folder / str(number), batch_size=64))[number + 1])
    distributed.barrier()
    results.put(found)


def test_ranks_find_the_same_changes_without_waiting_for_each_other(tmp_path, monkeypatch):
    for number in range(12):
        epoch(Database(128), tmp_path / str(number), batch_size=128)
    monkeypatch.setattr("tvdata.trainer.running.ranks", lambda _: (0, 1))
    monkeypatch.setattr("tvdata.trainer.running.in_turn", warnings.catch_warnings)
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    ranks = [context.Process(target=as_rank, args=(rank, tmp_path, results), daemon=True) for rank in (0, 1)]
    for rank in ranks:
        rank.start()
    first, second = (results.get(timeout=120) for _ in ranks)
    assert first == second


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.random.default_rng(0).random,
        lambda: np.random.RandomState(0).rand,
        lambda: random.Random(0).random,
        lambda: functools.partial(torch.rand, (), generator=torch.Generator().manual_seed(0)),
    ],
)
@pytest.mark.usefixtures("no_comparison")
def test_a_rare_transform_with_its_own_generator_is_refused(tmp_path, make):
    with pytest.raises(ValueError, match="returns another sample each time"):
        epoch(Labelled(make(), lambda draw, _: draw() < 0.01), tmp_path)


def test_a_sample_that_differed_only_when_it_was_stored_is_refused_and_not_kept(tmp_path, fills, monkeypatch):
    for _ in range(2):
        monkeypatch.setenv("DRAW", "1")
        with pytest.raises(ValueError, match="returns another sample each time"):
            epoch(calling(lambda index: index == UNPROBED and os.environ.pop("DRAW", 0)), tmp_path)
    assert fills == [COUNT, COUNT]


def test_a_random_stand_in_for_one_sample_draws_a_warning_and_keeps_the_cache(tmp_path, fills):
    for _ in range(2):
        with pytest.warns(sources.DataWarning, match="Sample 1 of Labelled is different each time"):
            epoch(calling(lambda index: index == UNPROBED and int.from_bytes(os.urandom(3))), tmp_path)
    assert fills == [COUNT]


def module(dataset, cache, **options):
    return tvdata.DataModule(train=dataset, cache=cache, shuffle=False, num_workers=0, **options)


@pytest.mark.usefixtures("no_comparison")
def test_a_later_loader_follows_labels_and_indices(tmp_path, fills):
    whole = Labelled(list(range(COUNT)), pick)
    data = module(pool := Subset(whole, [0, 1]), tmp_path, predict=whole)
    assert labels(data.batches("predict")) == list(range(COUNT))
    whole.held[UNPROBED] = 7
    assert labels(data.batches("train")) == [0, 7]
    pool.indices = [4, 1, 5]
    assert labels(data.batches("train")) == [4, 7, 5]
    assert fills == [COUNT, COUNT]


@pytest.mark.parametrize("cached", [False, True])
def test_a_later_loader_follows_the_indices_into_a_dataset_with_classes(tmp_path, cached):
    pool = Subset(whole := sources.ImageFolder(photos(tmp_path / "data")), [0, 1])
    data = module(pool, tmp_path / "cache" if cached else None, train_transforms=CHAIN)
    data.train_dataloader()
    pool.indices = [5, 0, 4]
    assert next(data.batches("train"))["path"] == [whole[index]["path"] for index in pool.indices]


def test_a_later_loader_follows_a_list_that_grows(tmp_path):
    data = module(samples := [(noise(4, 4), 0)], tmp_path)
    assert labels(data.batches("train")) == [0]
    samples.append((noise(4, 4), 1))
    assert labels(data.batches("train")) == [0, 1]


def test_a_later_loader_compares_samples(tmp_path):
    data = module(dataset := Database(), tmp_path)
    data.train_dataloader()
    dataset.set("label", 3, [UNPROBED])
    with pytest.warns(UserWarning, match="Sample 1 of Database"):
        assert labels(data.batches("train"))[UNPROBED] == 3


class Remembering(Dataset):
    def __init__(self):
        self.seen = {}

    def __len__(self):
        return 200

    def __getitem__(self, index):
        self.seen[index] = self.seen.get(index, 0) + 1
        return noise(4, 4, seed=index), 0


def test_what_reading_changes_is_no_change_for_later_loaders(tmp_path, fills):
    dataset = Remembering()
    dataset.data = data = module(dataset, tmp_path, val_fraction=0.5)
    for copy in (data, data, pickle.loads(pickle.dumps(data))):
        copy.train_dataloader(), copy.val_dataloader()
    assert fills == [200]


def test_splits_that_share_a_memo_are_stored_once(tmp_path, fills):
    for _ in range(2):
        shared = Remembering()
        train, val = (
            Labelled([shared, start], lambda held, index: held[0][held[1] + index][1]) for start in (0, 100)
        )
        data = module(train, tmp_path, val=val)
        for _ in range(2):
            data.train_dataloader(), data.val_dataloader()
    assert fills == [COUNT, COUNT]
    train.read = lambda held, index: held[0][index][1] + (index == UNPROBED)
    data.val_dataloader()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CachedDataset, "_first_changed", lambda *_: None)
        assert labels(data.batches("train"))[UNPROBED] == 1


def test_a_later_loader_follows_a_source_s_rewritten_files(tmp_path):
    source = sources.ImageFolder(photos(tmp_path / "data"))
    data = module(source, tmp_path / "cache")
    data.train_dataloader()
    Image.fromarray(noise(14, 15, seed=50)).save(tmp_path / "data" / "a" / "0.png")
    assert_same(list(data.batches("train")), list(module(source, None).batches("train")))


@pytest.mark.parametrize("make", [sources.ImageFolder, torchvision.datasets.ImageFolder])
def test_a_later_loader_still_serves_files_that_were_deleted(tmp_path, make):
    data = module(make(photos(tmp_path / "data")), tmp_path / "cache")
    expected = list(data.batches("train"))
    shutil.rmtree(tmp_path / "data")
    assert_same(list(data.batches("train")), expected)


class Own(sources.Source):
    def __init__(self, root, make):
        self.paths, self.make = sorted(photos(root).rglob("*.png")), make

    def __len__(self):
        return len(self.paths)

    def record(self, index):
        return {"image": self.make(self.paths[index])}


def by_code(shift, _):
    space = {"ImageFile": sources.ImageFile, "__name__": "own_files"}
    exec(f"class Shifted(ImageFile):\n def load(self, *a): return super().load(*a) >> {shift}", space)
    return space["Shifted"]


class Mapped(sources.ImageFile):
    def __init__(self, path, how):
        super().__init__(path)
        self.how = how

    def load(self, reduction=1):
        pixels = super().load(reduction)
        if isinstance(self.how, np.ndarray):
            return self.how[1000:][pixels]
        return self.how(pixels) if callable(self.how) else pixels >> json.loads(self.how.read_text())


def by_file(shift, folder):
    if not (path := folder / "shift").exists() or path.read_text() != str(shift):
        path.write_text(str(shift))
    return functools.partial(Mapped, how=path)


def by_table(shift, _):
    table = np.zeros(3000, np.uint8)  # The `repr` of a long array leaves its middle out.
    table[1000:1256] = np.arange(256) >> shift
    return functools.partial(Mapped, how=table)


@pytest.mark.usefixtures("no_comparison")
@pytest.mark.parametrize(
    "make", [by_code, by_file, by_table, lambda shift, _: functools.partial(Mapped, how=lambda x: x >> shift)]
)
def test_a_user_s_kind_of_file_is_decoded_again_when_it_changes(tmp_path, fills, make):
    for shift in (1, 1, 2):
        source = Own(tmp_path / "data", make(shift, tmp_path))
        assert_same(epoch(source, tmp_path / "cache"), epoch(source))
    assert fills == [6, 6]


def test_a_user_s_kind_of_file_is_compared(tmp_path, monkeypatch):
    source = Own(tmp_path / "data", functools.partial(Mapped, how=lambda x: x >> int(os.environ["SHIFT"])))
    monkeypatch.setenv("SHIFT", "1")
    epoch(source, tmp_path / "cache")
    monkeypatch.setenv("SHIFT", "2")
    with pytest.warns(UserWarning, match="of Own is not what the cache"):
        assert_same(epoch(source, tmp_path / "cache"), epoch(source))
