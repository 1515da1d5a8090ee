"""The loaders in a loop of the user's own."""

from itertools import islice

import pytest
from lightning.fabric import Fabric

from tests.trainer.runs import epochs, module, rows


@pytest.mark.parametrize("done", [1, 3, 4, 6])
def test_fabric_counts_epochs_and_resumes(tmp_path, done):
    fabric = Fabric(accelerator="cpu", devices=1)

    def stream(dm, loader):
        wrapped = fabric.setup_dataloaders(loader)
        while True:
            yield from (rows(dm.finish(packed)) for packed in wrapped)

    dm = module(seed=4)
    loader = dm.train_dataloader()
    steps = list(islice(stream(dm, loader), done))
    fabric.save(tmp_path / "run.ckpt", {"data": dm, "loader": loader})

    dm = module()
    fabric.load(tmp_path / "run.ckpt", {"data": dm})
    loader = dm.train_dataloader()
    fabric.load(tmp_path / "run.ckpt", {"loader": loader})
    assert steps + list(islice(stream(dm, loader), 12 - done)) == epochs(module(seed=4), 4)


def test_a_loop_that_sets_the_sampler_s_epoch_resumes():
    dm = module()
    loader = dm.train_dataloader()
    loader.load_state_dict({"version": 1, "epoch": 1, "step": 2})
    steps = []
    for epoch in (1, 2):
        loader.sampler.set_epoch(epoch)
        steps += [rows(dm.finish(packed)) for packed in loader]
    assert steps == epochs(dm, 3)[5:]
