import os
from pathlib import Path

import pytest
import torch
from torch.utils.data import BatchSampler, DataLoader

from tests.helpers import DEVICE

KERNEL_BACKENDS = ["numba", "triton"] if DEVICE == "cpu" else ["triton"]

if DEVICE == "cpu":
    os.environ.setdefault("TRITON_INTERPRET", "1")
if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)


def pytest_sessionstart():
    if DEVICE != "cpu" and not torch.cuda.is_available():
        raise pytest.UsageError(f"TVDATA_TEST_DEVICE={DEVICE}, but torch finds no GPU.")


def pytest_itemcollected(item):
    if DEVICE == "cpu" and item.get_closest_marker("cuda"):
        item.add_marker(pytest.mark.skip("needs a GPU: run `make gpu-check`"))


@pytest.fixture(scope="session")
def test_data():
    if not os.environ.get("TVDATA_TEST_DATA"):
        pytest.skip("needs real data: set TVDATA_TEST_DATA")
    return Path(os.environ["TVDATA_TEST_DATA"])


@pytest.fixture(autouse=True)
def _unpatched_loaders():
    """Undo what Lightning does to these classes, and leaves if a `*_dataloader` method raises."""
    names = ("__init__", "__setattr__", "__delattr__")
    classes = [each for base in (DataLoader, BatchSampler) for each in (base, *_subclasses(base))]
    before = {(each, name): getattr(each, name) for each in classes for name in names}
    yield
    for (each, name), method in before.items():
        if f"__old{name}" in vars(each):
            setattr(each, name, method)
            delattr(each, f"__old{name}")


def _subclasses(base):
    return [each for child in base.__subclasses__() for each in (child, *_subclasses(child))]


def _usable(backend):
    if backend == "triton":
        pytest.importorskip("triton")
    return backend


@pytest.fixture(params=["torch", *KERNEL_BACKENDS])
def backend(request):
    """Each backend that runs on the device under test. Without a GPU, Triton runs in its interpreter."""
    return _usable(request.param)


@pytest.fixture(params=KERNEL_BACKENDS)
def compiled_backend(request):
    return _usable(request.param)
