"""The data module without a Trainer."""

import copy
import gc
import multiprocessing
import pickle
import threading
from itertools import islice

import numpy as np
import pytest
import torch
from omegaconf import OmegaConf
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset, Subset, TensorDataset
from torchvision.datasets import ImageFolder as TorchvisionFolder

import tvdata
from tvdata import sources
from tvdata import transforms as T

PIXELS = torch.randint(0, 256, (10, 3, 8, 9), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
DATA = TensorDataset(PIXELS, torch.arange(10) % 2)


def module(**options):
    defaults = {"train": DATA, "train_transforms": [T.RandomCrop(4)], "batch_size": 4, "num_workers": 0}
    return tvdata.DataModule(**{**defaults, "backend": "torch", **options})


def seen(batches):
    return [(batch["tvdata"]["index"].tolist(), batch["image"].tolist()) for batch in batches]


def indices(batches):
    return [index for batch in batches for index in batch["tvdata"]["index"].tolist()]


def loader_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("tvdata-loader")]


@pytest.fixture(autouse=True)
def no_global_seed(monkeypatch):
    monkeypatch.delenv("PL_GLOBAL_SEED", raising=False)


@pytest.fixture
def photos(tmp_path):
    for index, image in enumerate(PIXELS):
        (tmp_path / "ab"[index // 5]).mkdir(exist_ok=True)
        Image.fromarray(image.permute(1, 2, 0).numpy()).save(tmp_path / "ab"[index // 5] / f"{index}.png")
    return tmp_path


def test_held_out_batches_index_the_whole_dataset():
    dm = module(val_fraction=0.2, test_fraction=0.2, eval_batch_size=1)
    for batch in dm.batches("val"):
        index = batch["tvdata"]["index"]
        assert len(index) == 1
        assert torch.equal(batch["label"], index % 2)
        torch.testing.assert_close(batch["image"], PIXELS[index] / 255)
    assert sorted(i for split in ("train", "val", "test") for i in indices(dm.batches(split))) == [*range(10)]


def test_epochs_and_seeds(monkeypatch):
    first = seen(module().batches("train"))
    assert first == seen(module(seed=0).batches("train")) != seen(module().batches("train", epoch=1))
    dm = module()
    monkeypatch.setenv("PL_GLOBAL_SEED", "7")
    assert seen(dm.batches("train")) == seen(module(seed=7).batches("train")) != first


def test_evaluation_is_the_same_in_every_epoch():
    dm = module(val=DATA, eval_transforms=[T.RandomCrop(4)])
    loader = dm.val_dataloader()
    assert seen(map(dm.finish, loader)) == seen(map(dm.finish, loader)) == seen(dm.batches("val", epoch=3))


def test_repeats_are_augmented_afresh():
    (batch,) = module(repeats=10, batch_size=10).batches("train")
    assert len(set(indices([batch]))) == 1
    assert len(batch["image"].unique(dim=0)) > 5


def test_sampler_indexes_the_training_part():
    dm = module(val_fraction=0.2, sampler=lambda dataset, epoch: [len(dataset) - 1, epoch])
    kept = sorted(set(range(10)) - set(indices(dm.batches("val"))))
    assert indices(dm.batches("train", epoch=3)) == [kept[-1], kept[3]]


def test_weights_and_omegaconf_containers():
    config = OmegaConf.create(
        {"sample_weights": [0] * 9 + [1], "normalize": {"mean": [0.5] * 3, "std": [2] * 3}}
    )
    batch = next(module(train_transforms=None, **config).batches("train"))
    torch.testing.assert_close(batch["image"], (PIXELS[[9] * 4] / 255 - 0.5) / 2)


def test_named_sets():
    dm = module(val={"few": Subset(DATA, [0, 1]), "off": None, "all": lambda: DATA}, val_fraction=0.5)
    assert {name: len(loader) for name, loader in dm.val_dataloader().items()} == {"few": 1, "all": 3}
    assert [len(indices(dm.batches(split))) for split in ("val", "val/few", "train")] == [12, 2, 10]
    with pytest.raises(ValueError, match="Did you mean 'val/few'"):
        dm.batches("val/fwe")


def test_factories_run_once_to_prepare_and_once_to_set_up():
    calls = []
    dm = module(train=lambda: calls.append(1) or DATA)
    assert not calls
    assert (dm.num_classes, dm.classes) == (2, None)
    dm.prepare_data()
    dm.setup("test")
    assert len(calls) == 2


def test_a_plain_loop_gets_new_epochs_and_can_resume():
    dm = module()
    loader = dm.train_dataloader()
    assert isinstance(loader, DataLoader)
    assert seen(map(dm.finish, loader)) == seen(dm.batches("train"))
    start = seen(map(dm.finish, islice(loader, 1)))
    resumed = dm.train_dataloader()
    resumed.load_state_dict(loader.state_dict())
    assert start + seen(map(dm.finish, resumed)) == seen(dm.batches("train", epoch=1))


def test_batch_size_is_read_at_each_loader_call():
    dm = module(drop_last=True)
    before = dm.train_dataloader()
    dm.batch_size = 3
    assert (len(before), len(dm.train_dataloader())) == (2, 3)


def test_only_packed_batches_are_finished():
    dm, other = module(), {"image": PIXELS}
    assert dm.on_after_batch_transfer(other, 0) is other
    with pytest.raises(TypeError, match="already finished"):
        dm.finish(other)


def test_another_module_s_batch_is_finished_by_that_module_s_settings():
    first = module(train_transforms=[T.Batched(torch.zeros_like)])
    second = module(train_transforms=[T.Batched(torch.sqrt)], dtype="float64", shuffle=False)
    packed = next(iter(second.train_dataloader()))
    image = first.on_after_batch_transfer(packed, 0)["image"]
    torch.testing.assert_close(image, (PIXELS[: len(image)].double() / 255).sqrt(), atol=1e-6, rtol=0)
    copied = pickle.loads(pickle.dumps(second))
    del second
    gc.collect()
    assert torch.equal(copied.finish(packed)["image"], image)
    with pytest.raises(ValueError, match="packed by another data module"):
        first.finish(packed)


def test_sources_load_on_threads_that_end(photos):
    expected = seen(module(train=TorchvisionFolder(photos)).batches("train"))
    dm = module(train=Subset(sources.ImageFolder(photos), range(10)), num_workers=2)
    assert dm.classes == ["a", "b"]
    assert seen(dm.batches("train")) == expected
    batches = dm.batches("train")
    next(batches)
    assert loader_threads()
    assert not multiprocessing.active_children()
    del batches
    assert not loader_threads()


def test_an_unreadable_file_ends_the_threads(photos):
    dm = module(train=sources.ImageFolder(photos), num_workers=2)
    (photos / "a" / "3.png").write_bytes(b"no image")
    with pytest.raises(tvdata.SampleError, match=r"3\.png"):
        list(dm.batches("train"))
    assert not loader_threads()


def test_a_source_with_its_own_getitem_is_read_through_it(photos):
    class Blank(sources.ImageFolder):
        def __getitem__(self, index):
            return {**super().__getitem__(index), "image": np.zeros((8, 9, 3), np.uint8)}

    assert not next(module(train=Blank(photos)).batches("train"))["image"].any()


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_worker_processes_last_across_epochs(method):
    dm = module(num_workers=1)
    loader = dm.train_dataloader()
    loader.multiprocessing_context = method
    random_state = torch.get_rng_state()
    next(iter(loader))
    workers = multiprocessing.active_children()
    assert seen(map(dm.finish, loader)) == seen(module().batches("train", epoch=1))
    assert len(workers) == 1
    assert multiprocessing.active_children() == workers
    assert torch.equal(torch.get_rng_state(), random_state)
    assert seen(pickle.loads(pickle.dumps(dm)).batches("train")) == seen(module().batches("train"))
    assert len(copy.deepcopy(loader)) == 3
    dm.teardown()
    assert not multiprocessing.active_children()


def test_two_passes_at_once_do_not_disturb_each_other():
    dm = module(val=DATA, num_workers=1)
    loader = dm.val_dataloader()
    pairs = [indices(map(dm.finish, pair)) for pair in zip(loader, loader, strict=True)]
    dm.teardown()
    assert pairs == [[0, 1, 2, 3] * 2, [4, 5, 6, 7] * 2, [8, 9] * 2]


class Stream(IterableDataset):
    def __iter__(self):
        return iter(DATA)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train": "photos"}, r"ImageFolder\('photos'\)"),
        ({"train": iter(Stream())}, "one epoch would use up"),
        ({"train": DataLoader(DATA)}, r"Pass its `\.dataset`"),
        ({"train": {"a": DATA}}, "only val= and test= take named sets"),
        ({"val": {"a": 3}}, "val/a must be a dataset"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"eval_batch_size": 1.5}, "eval_batch_size must be"),
        ({"num_workers": "many"}, "num_workers.*auto.*many"),
        ({"repeats": 0}, "repeats must be"),
        ({"seed": -1}, "seed must be"),
        ({"shuffle": "false"}, "shuffle must be"),
        ({"val_fraction": 10}, "val_fraction must be"),
        ({"val_fraction": 0.5, "test_fraction": 0.5}, "nothing is left"),
        ({"train": None, "val_fraction": 0.1}, "needs train="),
        ({"sampler": [1]}, "sampler must be a function"),
        ({"sampler": print, "sample_weights": "balanced"}, "Give only one"),
        ({"backend": "cuda"}, "backend"),
    ],
)
def test_bad_arguments_fail_at_once(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        module(**options)


@pytest.mark.parametrize(
    ("options", "split", "message"),
    [
        ({"train": lambda: None}, "train", "must return a dataset"),
        ({"train": []}, "train", "has no samples"),
        ({}, "test", "no test data. Pass test=, or test_fraction="),
    ],
)
def test_missing_data(options, split, message):
    with pytest.raises((TypeError, ValueError), match=message):
        module(**options).batches(split)
