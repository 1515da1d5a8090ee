import pytest

from tvdata.caching.base import Cached
from tvdata.caching.datasets import CachedDataset
from tvdata.caching.sources import CachedSource


@pytest.fixture
def no_comparison(monkeypatch):
    """Leaves changes to the digests, as a dataset does that is too large for the comparison to find them."""
    monkeypatch.setattr(Cached, "_first_changed", lambda *_: None)


@pytest.fixture
def fills(monkeypatch):
    """How many samples each filling of a store has read."""
    counts = []
    for kind in (CachedDataset, CachedSource):

        def fill(cached, writer, digests, missing, workers, fill=kind._fill):
            counts.append(int(missing.any(1).sum()))
            return fill(cached, writer, digests, missing, workers)

        monkeypatch.setattr(kind, "_fill", fill)
    return counts
