from collections import deque

import numpy as np
import pytest
import torch

import tvdata
from tvdata import memory

SHAPE = (256, 512)


@pytest.fixture(autouse=True)
def empty_pool(monkeypatch):
    monkeypatch.setattr(memory, "_free", deque(maxlen=memory._free.maxlen))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.float32, torch.int64])
@pytest.mark.parametrize("shape", [(0,), (3, 5), (3, 301, 299)])
def test_a_tensor_is_as_asked_and_saves_no_spare_bytes(shape, dtype):
    tensor = memory.empty(shape, dtype)
    assert (tensor.shape, tensor.dtype, tensor.is_contiguous()) == (shape, dtype, True)
    assert tensor.data_ptr() % 64 == 0
    assert tensor.untyped_storage().nbytes() == tensor.nbytes


def test_memory_is_used_again_once_its_tensor_is_gone():
    address = memory.empty(SHAPE, torch.float32).data_ptr()
    assert len(memory._free) == 1
    again = memory.empty(SHAPE, torch.int32)
    assert (again.data_ptr(), len(memory._free)) == (address, 0)


@pytest.mark.parametrize("shape", [(2048, 512), (2048 * 8, 512)], ids=["much smaller", "larger"])
def test_a_block_of_another_size_is_left_in_the_pool(shape):
    address = memory.empty((2048 * 4, 512), torch.uint8).data_ptr()
    assert memory.empty(shape, torch.uint8).data_ptr() != address


HOLDERS = {
    "tensor": lambda images: images,
    "view": lambda images: images[1, :, 2:],
    "detached": lambda images: images.detach(),
    "numpy": lambda images: images.numpy()[1],
    "dlpack": torch.from_dlpack,
    "shared": lambda images: images.share_memory_(),
}


@pytest.fixture
def images():
    """Makes a batch of one grey level that is large enough to come from the pool."""
    pipeline = tvdata.Pipeline([])
    return lambda level: pipeline([{"image": np.full((128, 128, 3), level, np.uint8)}] * 2)["image"]


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_what_a_caller_holds_of_a_batch_is_never_overwritten(images, hold):
    held = hold(images(255))
    later = [images(0) for _ in range(3)]
    assert held.min() > 0.99
    assert not any(each.any() for each in later)


def test_a_batch_that_only_autograd_holds_is_never_overwritten(images):
    weight = torch.ones((), requires_grad=True)
    loss = (images(255) * weight).mean()
    images(0)
    loss.backward()
    assert weight.grad.item() == pytest.approx(1, abs=1e-4)
