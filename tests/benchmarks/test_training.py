from types import SimpleNamespace

import torch

from benchmarks import training
from tests.benchmarks.helpers import assert_cropped_and_flipped, ramps


class Watcher(torch.nn.Sequential):
    """A tiny network that keeps what it is given."""

    def __init__(self):
        super().__init__(torch.nn.Conv2d(3, 2, 16), torch.nn.Flatten())
        self.seen = []

    def forward(self, images):
        assert torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16
        self.seen.append(images.clone())
        return super().forward(images)


def test_every_contender_trains_on_comparable_batches_and_only_the_later_steps_are_timed(monkeypatch):
    networks, labels, loss = [], [], torch.nn.functional.cross_entropy

    def network():
        networks.append(Watcher())
        return networks[-1]

    monkeypatch.setattr(torch.nn.functional, "cross_entropy", lambda x, y: labels.append(y) or loss(x, y))
    monkeypatch.setattr(training, "all_workers", lambda: 1)
    monkeypatch.setattr(training, "time", SimpleNamespace(perf_counter=lambda: len(labels)))  # Counts steps.
    goals = [goal for _, goals in training.NETWORKS.values() for goal in goals]
    for case in training.training(ramps(16), {"Tiny": (network, goals)}, untimed=2, timed=3):
        runs, left_out = case.prepare()
        assert set(left_out) <= {"DALI"} and case.images == 3 * 16
        for (name, run), model in zip(runs.items(), networks, strict=False):
            labels.clear(), model.seen.clear()
            before = model[0].weight.clone()
            assert run() == 3
            assert not torch.equal(model[0].weight, before)
            assert [images.shape for images in model.seen] == [(16, 3, 16, 16)] * 5
            assert all(images.stride(1) == 1 for images in model.seen), name
            if name != "Synthetic tensors":
                assert_cropped_and_flipped(torch.cat(model.seen), torch.cat(labels), name)
        medians = dict.fromkeys(runs, 1.0)
        assert [goal.judge("", medians, 1).outcome for goal in case.goals] == ["met", "met", "missed"]
