"""What the CUDA tests share."""

from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten

import tvdata
from tests.helpers import DEVICE, LEVEL, noise
from tvdata import transforms as T

CROP = [T.RandomResizedCrop(32, scale=(0.5, 1)), T.RandomHorizontalFlip()]


class Upload(NamedTuple):
    size: int
    pinned: bool
    stream: object


class Uploads(TorchDispatchMode):
    """Notes each copy from the host to the GPU."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        position = {torch.ops.aten._to_copy: 0, torch.ops.aten.copy_: 1}.get(function.overloadpacket)
        source = None if position is None else args[position]
        if isinstance(source, torch.Tensor) and source.is_cpu and result.is_cuda:
            self.seen.append(Upload(source.nbytes, source.is_pinned(), torch.cuda.current_stream()))
        return result


class Operations(TorchDispatchMode):
    """Counts torch's own operations on the GPU."""

    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.count += isinstance(result, torch.Tensor) and result.is_cuda and not function.is_view
        return result


@contextmanager
def never_waiting():
    """Make any synchronisation an error, and yield the list of uploads."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        with Uploads() as uploads:
            yield uploads.seen
    finally:
        torch.cuda.set_sync_debug_mode("default")


def assert_same(actual, expected):
    """Compare epochs. A rounding step may put a few pixels on the other side of its threshold."""
    (ours, structure), (theirs, expected_structure) = tree_flatten(actual), tree_flatten(expected)
    assert structure == expected_structure
    for a, b in zip(ours, theirs, strict=True):
        if not isinstance(a, torch.Tensor):
            assert a == b
            continue
        assert (a.device.type, a.shape, a.dtype) == (torch.device(DEVICE).type, b.shape, b.dtype)
        if a.ndim == 4 and a.is_floating_point():
            assert torch.isclose(a.cpu(), b.cpu(), atol=LEVEL, rtol=0).float().mean() > 0.99
        else:
            torch.testing.assert_close(a.cpu(), b.cpu())


class Samples(torch.utils.data.Dataset):
    def __init__(self, targets):
        self.targets = targets

    def __len__(self):
        return 8

    def __getitem__(self, index):
        image = noise(40 + index, 56 - index, seed=index)
        targets = {
            "label": index % 3,
            "mask": image[..., 0] % 4,
            "boxes": np.float32([[4, 6, 30, 34], [10, 2, 44, 20]]),
            "labels": np.array([1, 2]),
        }
        return {"image": image, **{key: targets[key] for key in self.targets}}


def module(train, transforms=CROP, **options):
    options = {"batch_size": 4, "num_workers": 0, "seed": 0, **options}
    return tvdata.DataModule(train=train, train_transforms=transforms, **options)


def epoch(data, device=DEVICE):
    return list(data.batches("train", device=device))
