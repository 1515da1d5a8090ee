"""The data module in programs that were written for other data modules."""

import copy
import gc
import inspect
import pickle
import subprocess
import sys
import warnings

import lightning.pytorch
import numpy as np
import pandas as pd
import pytest
import pytorch_lightning
import torch
from torch import nn, optim

import tvdata
from tests.helpers import noise
from tests.loading.runs import Model, Numbered, fit, module, photos, real, trainer
from tests.trainer.test_combined import QUIET
from tvdata import sources
from tvdata import transforms as T

PACKAGES = [lightning.pytorch, pytorch_lightning]


@pytest.mark.parametrize("package", PACKAGES)
def test_either_package_fits_resumes_and_calls_back(tmp_path, package):
    class Net(package.LightningModule):
        def __init__(self):
            super().__init__()
            self.conv, self.seen, self.hooks = nn.Conv2d(3, 2, 2), [], set()

        def configure_optimizers(self):
            return optim.SGD(self.parameters(), lr=0.1)

        def on_before_batch_transfer(self, batch, dataloader_idx):
            self.hooks.add("before")
            return batch

        def transfer_batch_to_device(self, batch, device, dataloader_idx):
            self.hooks.add("transfer")
            return batch.to(device)

        def training_step(self, batch):
            images, _ = batch
            self.seen.append(images.tolist())
            return self.conv(images).mean()

    def run(steps, path=None):
        data = module(Numbered(10), train_transforms=[T.RandomCrop(4)], output=("image", "label"))
        options = QUIET | {"logger": package.loggers.TensorBoardLogger(tmp_path, version=steps)}
        callbacks = [tvdata.ChannelsLast(), tvdata.LogPreview(samples=1), tvdata.LogPreview(samples=2)]
        own, model = (
            package.Trainer(accelerator="cpu", max_steps=steps, callbacks=callbacks, **options),
            Net(),
        )
        own.fit(model, data, ckpt_path=path)
        own.save_checkpoint(tmp_path / f"{steps}.ckpt")
        assert data.transfer_batch_to_device.__func__ is package.LightningDataModule.transfer_batch_to_device
        return model

    whole, _ = run(6), run(4)
    assert run(6, tmp_path / "4.ckpt").seen == whole.seen[4:]
    assert whole.conv.weight.stride()[1] == 1
    assert whole.hooks == {"before", "transfer"}
    assert not list(tmp_path.rglob("*.png"))  # The logger was recognised, and took the previews.


@pytest.mark.slow
def test_lightning_keeps_its_own_logger():
    code = (
        "import tvdata.datamodule; from lightning_utilities.core import rank_zero; print(rank_zero.log.name)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).startswith("lightning.pytorch")


def test_output_makes_a_tuple():
    unlabelled = [{"image": noise(8, 8)}]
    data = module(Numbered(3), predict=unlabelled, shuffle=False, output=["image", "label", "tvdata"])
    image, label, about = next(data.batches("train"))
    assert torch.equal(image, next(module(Numbered(3), shuffle=False).batches("train"))["image"])
    assert label.tolist() == about["index"].tolist() == [0, 1, 2]
    assert next(data.batches("predict"))[1] is None
    with pytest.raises(KeyError, match=r"'lable'.*Did you mean 'label'"):
        next(module(Numbered(3), output=("image", "lable")).batches("train"))
    with pytest.raises(TypeError, match="output must list"):
        module(output="image")


class Late(tvdata.DataModule):
    def __init__(self, calls_super=False):
        self.train_transforms, self.calls_super = [T.CenterCrop(2)], calls_super
        super().__init__(val_fraction=0.2, batch_size=4, num_workers=0, backend="torch")

    def setup(self, stage):
        if self.calls_super:
            super().setup(stage)
        self.test = Numbered(3)
        self.train = Numbered(10)
        self.count = self.num_classes


@pytest.mark.parametrize("calls_super", [False, True])
def test_a_subclass_sets_its_datasets_in_setup(tmp_path, calls_super):
    expected = fit(module(Numbered(10), val_fraction=0.2, train_transforms=[T.CenterCrop(2)]), max_epochs=2)
    stopped = trainer(max_steps=1)
    stopped.fit(model := Model(), Late(calls_super))
    stopped.save_checkpoint(tmp_path / "a.ckpt")
    assert model.steps + fit(Late(calls_super), ckpt_path=tmp_path / "a.ckpt", max_epochs=2) == expected
    assert next(Late(calls_super).batches("test"))["label"].tolist() == [0, 1, 2]


def test_a_subclass_that_looks_at_the_stage_needs_no_trainer():
    class Staged(tvdata.DataModule):
        def setup(self, stage):
            if stage == "fit":
                self.train = named("abc")
            if stage == "test":
                self.test = named("c")

    assert Staged().classes == ["a", "b", "c"]
    assert next(Staged(backend="torch").batches("test"))["label"].tolist() == [2]
    with pytest.raises(ValueError, match="no val data"):
        Staged().batches("val")


def test_assignments_apply_to_the_next_loader_only():
    data = module(Numbered(4), train_transforms=[T.CenterCrop(6)])
    loaders = [data.train_dataloader()]
    data.train_transforms = [T.CenterCrop(4)]
    loaders.append(data.train_dataloader())
    data.train_transforms.append(T.Resize(2))
    loaders.append(data.train_dataloader())
    data.train = Numbered(3)
    loaders.append(data.train_dataloader())
    gc.collect()
    shapes = [data.finish(next(iter(loader)))["image"].shape[::3] for loader in loaders]
    assert shapes == [(4, 6), (4, 4), (4, 2), (3, 2)]


def test_changes_in_place_to_named_sets_and_named_transforms_take_effect():
    data = module(val={"a": Numbered(1)}, eval_transforms={"crop": T.CenterCrop(6)})
    first = data.val_dataloader()["a"]
    data.eval_transforms["crop"] = T.CenterCrop(4)
    assert next(data.batches("val"))["image"].shape[-1] == 4
    data.val["b"] = Numbered(2)
    assert list(data.val_dataloader()) == ["a", "b"]
    assert data.finish(next(iter(first)))["image"].shape[-1] == 6


def test_a_dataset_function_that_is_replaced_gives_way_to_the_new_one():
    data = module(lambda: Numbered(4))
    assert len(data.train_dataloader()) == 1
    data.train = lambda: Numbered(9)
    assert len(data.train_dataloader()) == 3


def test_a_subclass_that_never_calls_setup_resumes_with_the_seed_of_its_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setenv("PL_GLOBAL_SEED", "3")
    whole, stopped = fit(Late()), trainer(max_steps=1)
    stopped.fit(Model(), data := Late())
    stopped.save_checkpoint(tmp_path / "a.ckpt")
    monkeypatch.setenv("PL_GLOBAL_SEED", "4")
    assert fit(data, ckpt_path=tmp_path / "a.ckpt") == whole[1:]
    assert fit(data) == fit(Late()) != whole


def test_a_reloading_trainer_follows_assignments():
    def grow(model):
        model.trainer.datamodule.train = Numbered(6)

    steps = fit(module(Numbered(5)), Model(grow), max_epochs=2, reload_dataloaders_every_n_epochs=1)
    assert [sorted(real(steps, epoch=epoch)) for epoch in (0, 1)] == [list(range(5)), list(range(6))]


def test_assigning_one_split_calls_no_other_s_function_again_and_keeps_the_held_out_samples():
    calls = []
    data = module(lambda: calls.append(1) or Numbered(10), val_fraction=0.3)
    held, before = next(data.batches("val"))["label"].tolist(), len(calls)
    data.predict = Numbered(2)
    assert len(next(data.batches("predict"))["label"]) == 2
    assert (next(data.batches("val"))["label"].tolist(), len(calls)) == (held, before)


def test_a_bad_assignment_changes_nothing():
    data = module(train := Numbered(4))
    with pytest.raises(TypeError, match="not a dataset"):
        data.train = "photos"
    with pytest.raises(TypeError):
        data.eval_transforms = [print]
    assert (data.train, data.eval_transforms, len(data.train_dataloader())) == (train, None, 1)


def test_a_copy_has_its_own_arguments():
    data = module(Numbered(4))
    for other in (copy.copy(data), copy.deepcopy(data), pickle.loads(pickle.dumps(data))):
        other.train = Numbered(9)
        assert (len(data.train_dataloader()), len(other.train_dataloader())) == (1, 3)


def test_an_assignment_that_has_no_effect_draws_a_warning():
    data = module(Numbered(4), folds=2, fold=0, normalize="imagenet")
    with warnings.catch_warnings(action="error"):
        data.batch_size, data.normalize, data.anything = 2, "imagenet", 1
    with pytest.warns(UserWarning, match="Assigning fold has no effect"):
        data.fold = 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pin_memory": True}, "always pinned"),
        ({"collate_fn": list}, "fields="),
        ({"batch_sampler": []}, "ClassBatches"),
        ({"train": (np.zeros((5, 8, 8, 3)), np.zeros(5))}, "Arrays"),
        ({"val": [torch.zeros(5, 8, 8), [0, 1, 0, 1, 0]]}, "Arrays"),
        ({"train": (["a.jpg", "b.jpg", "c.jpg"], ["cat", "dog", "cat"])}, "Arrays"),
        ({"train": "train.csv"}, r"sources\.Table\('train"),
        ({"train": pd.DataFrame({"image": ["a.jpg"]})}, r"sources\.Table"),
    ],
)
def test_habits_from_other_libraries_get_advice(options, message):
    with pytest.raises(TypeError, match=message):
        tvdata.DataModule(**options)


def test_a_list_of_two_samples_is_a_dataset_and_the_signature_is_whole():
    assert next(module(val=[(noise(8, 8), 3), (noise(8, 8), 4)]).batches("val"))["label"].tolist() == [3, 4]
    signature = inspect.getfullargspec(tvdata.DataModule.__init__)
    assert (signature.varkw, "folds" in signature.kwonlyargs) == (None, True)


def named(classes):
    images = np.stack([noise(8, 8, seed=n) for n in range(len(classes))])
    return sources.Arrays({"image": images, "label": np.arange(len(classes))}, classes=list(classes))


@pytest.fixture
def checkpoint(tmp_path):
    data = module(
        named("abc"), eval_transforms=[T.CenterCrop(4)], normalize="imagenet", memory_format="contiguous"
    )
    fitted = trainer()
    fitted.fit(Model(), data)
    fitted.save_checkpoint(tmp_path / "a.ckpt")
    return tmp_path / "a.ckpt"


def test_a_loaded_data_module_has_the_preprocessing_and_the_classes(checkpoint):
    data = tvdata.DataModule.load_from_checkpoint(checkpoint, test=named("bc"), backend="torch")
    batch = next(data.batches("test"))
    pipeline = tvdata.Pipeline([T.CenterCrop(4)], normalize="imagenet", backend="torch")
    assert torch.equal(batch["image"], pipeline(list(named("bc")))["image"])
    assert batch["image"].is_contiguous()
    assert (data.classes, batch["label"].tolist()) == (["a", "b", "c"], [1, 2])
    assert tvdata.DataModule.load_from_checkpoint(checkpoint).num_classes == 3


def test_what_is_passed_takes_precedence_over_the_checkpoint(checkpoint):
    data = tvdata.DataModule.load_from_checkpoint(
        checkpoint, test=named("a"), normalize=None, backend="torch"
    )
    image = next(data.batches("test"))["image"]
    assert (image.shape[-1], image.min() >= 0) == (4, True)
    with pytest.warns(UserWarning, match="no training transforms"):
        tvdata.DataModule.load_from_checkpoint(checkpoint, train=named("abc"), batch_size=4)


def test_an_argument_that_lightning_drops_is_named_and_leaves_the_checkpoint_s_value(checkpoint):
    class Own(tvdata.DataModule):
        __qualname__ = "DataModule"

        def __init__(self):
            super().__init__(test=named("a"), backend="torch")

    with pytest.warns(UserWarning, match="does not take eval_transform, which"):
        tvdata.DataModule.load_from_checkpoint(checkpoint, eval_transform=[], map_location="cpu")
    with pytest.warns(UserWarning, match="does not take eval_transforms, which"):
        data = Own.load_from_checkpoint(checkpoint, eval_transforms=[])
    assert next(data.batches("test"))["image"].shape[-1] == 4


def test_the_preprocessing_of_a_subclass_s_checkpoint_is_loaded_too(checkpoint):
    saved = torch.load(checkpoint, weights_only=True)
    saved["Photos"] = saved.pop("DataModule")
    torch.save(saved, checkpoint)
    data = tvdata.DataModule.load_from_checkpoint(checkpoint, test=named("bc"), backend="torch")
    batch = next(data.batches("test"))
    assert (batch["image"].shape[-1], batch["label"].tolist()) == (4, [1, 2])


def test_an_older_checkpoint_says_what_it_lacks(checkpoint):
    saved = torch.load(checkpoint, weights_only=True)
    saved["DataModule"] = {"version": 1, "seed": 0}
    torch.save(saved, checkpoint)
    with pytest.warns(UserWarning, match="holds no evaluation transforms"):
        tvdata.DataModule.load_from_checkpoint(checkpoint)


def test_scoring_with_other_classes_draws_a_warning(checkpoint):
    with pytest.warns(sources.DataWarning, match=r"Label 0 was the class 'a'.*now 'b'"):
        trainer().validate(Model(), module(val=named("bc")), checkpoint)


def test_a_further_label_keeps_the_checkpoint_s_classes_or_draws_a_warning(tmp_path):
    files = list(map(str, photos(tmp_path, 5)))
    frame = pd.DataFrame({"image": files, "label": "cat", "site": list("abccb")})
    train, val = (sources.Table(rows, columns={"site": "label"}) for rows in (frame[:3], frame[3:]))
    fitted = trainer()
    fitted.fit(Model(), module(train))
    fitted.save_checkpoint(path := tmp_path / "a.ckpt")
    data = tvdata.DataModule.load_from_checkpoint(path, val=val, backend="torch")
    assert next(data.batches("val"))["site"].tolist() == [2, 1]
    with pytest.warns(sources.DataWarning, match=r"Label 0 of 'site' was the class 'a'.*now 'b'"):
        trainer().validate(Model(), module(val=val), path)
