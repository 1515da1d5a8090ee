import random

import numpy as np
import pytest
import torch
from scipy import stats

from tests.helpers import noise, run
from tvdata import transforms as T
from tvdata.plan.random import Rng, sample_keys

COUNT = 20_000
METHODS = {
    "random": lambda rng: rng.random((2, 3)),
    "uniform": lambda rng: rng.uniform(-1, 1),
    "integers": lambda rng: rng.integers(0, 100, 2),
    "chance": lambda rng: rng.chance(0.5, 8),
    "normal": lambda rng: rng.normal(shape=2),
    "choice": lambda rng: rng.choice([1, 2, 3]),
    "permutation": lambda rng: rng.permutation(5),
    "dirichlet": lambda rng: rng.dirichlet(0.4, 3),
}


def stream(indices=range(COUNT), seed=0, epoch=0, occurrence=0):
    indices = np.array(indices)
    return Rng(sample_keys(seed, epoch, indices, np.full_like(indices, occurrence)))


class Recorder(T.Transform):
    def plan(self, plan, rng):
        self.drawn = rng.random().tolist()


def drawn(arrange=lambda recorder: [recorder], indices=(0, 1, 2), **options):
    recorder = Recorder()
    run(arrange(recorder), [{"image": noise(2, 2)}] * len(indices), indices=indices, **options)
    return recorder.drawn


@pytest.mark.parametrize(
    ("draw", "reference"),
    [
        (lambda rng: rng.random(), stats.uniform()),
        (lambda rng: rng.uniform(-2, 3, 2)[:, 1], stats.uniform(-2, 5)),
        (lambda rng: rng.normal(1, 3), stats.norm(1, 3)),
        (lambda rng: rng.dirichlet(0.2, 2)[:, 0], stats.beta(0.2, 0.2)),
        (lambda rng: rng.dirichlet(1, 3)[:, 2], stats.beta(1, 2)),
        (lambda rng: rng.dirichlet(8, 2)[:, 0], stats.beta(8, 8)),
    ],
)
def test_continuous_draws_follow_their_distribution(draw, reference):
    assert stats.kstest(draw(stream()), reference.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("draw", "shares"),
    [
        (lambda rng: rng.integers(-2, 2), dict.fromkeys([-2, -1, 0, 1], 0.25)),
        (lambda rng: rng.chance(0.1), {False: 0.9, True: 0.1}),
        (lambda rng: rng.choice([0, 1, 0, 3, 0]), {1: 0.25, 3: 0.75}),
        (lambda rng: rng.permutation(3) @ [100, 10, 1], dict.fromkeys([12, 21, 102, 120, 201, 210], 1 / 6)),
    ],
)
def test_discrete_draws_follow_their_distribution(draw, shares):
    values, counts = np.unique(draw(stream()), return_counts=True)
    assert values.tolist() == list(shares)
    assert stats.chisquare(counts, COUNT * np.array(list(shares.values()))).pvalue > 1e-3


def test_bounds_may_differ_by_sample():
    low = np.arange(COUNT)
    assert set(stream().integers(low, low + 2) - low) == {0, 1}


def test_neighbouring_streams_are_uncorrelated():
    rng = stream()
    draws = [rng.random(), rng.random(), *rng.random(3).T, rng.child("a").random(), rng.child("b").random()]
    draws += [stream(**{part: 1}).random() for part in ("seed", "epoch", "occurrence")]
    draws += [stream(range(1, COUNT + 1)).random(), stream(seed=-1).random()]
    assert np.abs(np.corrcoef(draws) - np.eye(len(draws))).max() < 4.5 / COUNT**0.5


@pytest.mark.parametrize("draw", METHODS.values(), ids=METHODS)
def test_a_row_does_not_depend_on_the_others(draw):
    np.testing.assert_array_equal(draw(stream([7, 3, 5])), draw(stream(range(10)))[[7, 3, 5]])


def test_draws_follow_the_index_and_not_the_place_in_the_batch():
    first, second, third = drawn()
    assert len({first, second, third}) == 3
    assert drawn(indices=[2, 0, 2]) == [third, first, third]


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"epoch": 1},
        {"indices": (3, 4, 2**40)},
        {"arrange": lambda recorder: {"named": recorder}},
        {"arrange": lambda recorder: [Recorder(), recorder]},
    ],
    ids=["seed", "epoch", "index", "name", "count"],
)
def test_every_part_of_the_key_changes_the_draws(change):
    assert not set(drawn()) & set(drawn(**change))


def test_other_transforms_do_not_change_the_draws():
    assert drawn(lambda recorder: [T.RandomCrop(1), recorder, T.RandomVerticalFlip()]) == drawn()
    assert drawn(lambda r: {"a": Recorder(), "b": None, "c": r}) == drawn(lambda r: {"c": r})


def test_global_generators_are_neither_read_nor_advanced():
    def after_seeding(seed, work):
        for seeder in (random.seed, np.random.seed, torch.manual_seed):
            seeder(seed)
        return work(), (random.random(), np.random.random(), torch.rand(()).item())

    def crops():
        return run([T.RandomResizedCrop(3), T.RandomHorizontalFlip()], [{"image": noise(9, 9)}] * 4)["image"]

    images, following = after_seeding(1, crops)
    assert torch.equal(after_seeding(2, crops)[0], images)
    assert following == after_seeding(1, list)[1]


@pytest.mark.parametrize("weights", [3, [], [0, 0], [-90, 90], [[1, 2]]])
def test_choice_takes_weights_and_not_values(weights):
    with pytest.raises(ValueError, match="takes a list of weights"):
        Rng(np.zeros(2, np.uint64)).choice(weights)
