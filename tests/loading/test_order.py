from collections import Counter

import numpy as np
import pytest

from tvdata.loading.order import Order, occurrences
from tvdata.loading.sampler import RankSampler
from tvdata.loading.weights import chances, check_weights


class Labelled(list):
    @property
    def targets(self):
        return list(self)


def test_occurrences_count_earlier_equal_values():
    values = np.random.default_rng(0).integers(0, 5, 40)
    assert occurrences(values).tolist() == [values[:i].tolist().count(v) for i, v in enumerate(values)]


def test_a_shuffle_depends_on_seed_and_epoch_alone():
    def order(seed, epoch):
        return Order(range(30), seed, shuffle=True)(epoch).tolist()

    assert sorted(order(0, 0)) == list(range(30))
    assert order(0, 1) == order(0, 1)
    assert len({tuple(order(seed, epoch)) for seed in range(3) for epoch in range(3)}) == 9


def test_repeats_keep_the_length():
    drawn = Order(range(10), shuffle=True, repeats=3)(0)
    assert sorted(Counter(drawn.tolist()).values()) == [1, 3, 3, 3]


def test_unshuffled_repeats_reach_every_sample():
    order = Order(range(6), repeats=2)
    assert [order(epoch).tolist() for epoch in (0, 1)] == [[0, 0, 1, 1, 2, 2], [3, 3, 4, 4, 5, 5]]


def test_balanced_weights_even_out_the_classes():
    dataset = Labelled([0] * 1900 + [1] * 100)
    drawn = Order(dataset, chances=chances("balanced", dataset, None))(0)
    assert (drawn >= 1900).mean() == pytest.approx(0.5, abs=0.04)


def test_weights_follow_their_samples_through_a_split():
    assert chances(check_weights([5, 1, 7, 3]), range(4), np.array([1, 3])).tolist() == [0.25, 0.75]


@pytest.mark.parametrize("weights", [[1, -1], [0, 0], [1, float("nan")], [[1, 2]], 3, ["a"], "balance"])
def test_bad_weights(weights):
    with pytest.raises(ValueError, match="sample_weights"):
        check_weights(weights)


def test_weights_that_do_not_fit_the_dataset():
    with pytest.raises(ValueError, match="2 weights, but train has 3 samples"):
        chances(np.ones(2), range(3), None)
    with pytest.raises(ValueError, match="known without decoding"):
        chances("balanced", range(3), None)


@pytest.mark.parametrize(
    ("returned", "message"),
    [([], "one or more"), (None, "one or more"), ([0.5], "integer"), ([4], "index 4")],
)
def test_bad_sampler_results(returned, message):
    with pytest.raises(ValueError, match=message):
        Order(range(4), sampler=lambda dataset, epoch: returned)(0)


def rows(request):
    return list(
        zip(request.indices.tolist(), request.occurrences.tolist(), request.filler.tolist(), strict=True)
    )


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("size", [7, 12, 13])
def test_three_ranks_take_the_steps_of_one(size, drop_last):
    order = Order(range(size), shuffle=True, repeats=2)
    alone = RankSampler(order, None, batch_size=6, drop_last=drop_last)
    ranks = [
        RankSampler(order, None, batch_size=2, drop_last=drop_last, rank=r, world_size=3) for r in range(3)
    ]
    for whole, *shares in zip(alone.requests(1), *(rank.requests(1) for rank in ranks), strict=True):
        assert len({len(share.indices) for share in shares}) == 1
        assert sorted(row for share in shares for row in rows(share) if not row[2]) == sorted(rows(whole))


def test_more_ranks_than_samples():
    ranks = [RankSampler(Order(range(2)), None, batch_size=4, rank=r, world_size=5) for r in range(5)]
    assert [rows(*rank.requests(0))[0][::2] for rank in ranks] == [(r % 2, r >= 2) for r in range(5)]


def test_drop_last_that_leaves_nothing():
    with pytest.raises(ValueError, match="drop_last=True leaves no batch"):
        RankSampler(Order(range(3)), None, batch_size=4, drop_last=True)


def test_a_sampler_that_changes_the_number_of_steps():
    rank_sampler = RankSampler(
        Order(range(9), sampler=lambda dataset, epoch: range(2 + epoch)), None, batch_size=2
    )
    with pytest.raises(ValueError, match="2 steps for epoch 1, but this loader has 1"):
        next(rank_sampler.requests(1))
