"""Images in every layout reach the kernels intact, whether they are copied or read where they lie."""

import copy
import pickle

import numpy as np
import pytest
import torch

from tests.helpers import noise
from tvdata import transforms as T
from tvdata.engine import Engine
from tvdata.io import native

CPU = torch.device("cpu")
LAYOUTS = {
    "interleaved": lambda x: x,
    "planar": lambda x: np.moveaxis(np.moveaxis(x, -1, -3).copy(), -3, -1),
    "without alpha": lambda x: np.concatenate([x, x[..., :1]], -1)[..., :-1],
    "reversed channels": lambda x: x[..., ::-1].copy()[..., ::-1],
    "upside down": lambda x: np.flip(np.flip(x, -3).copy(), -3),
    "transposed": lambda x: x.swapaxes(-2, -3).copy().swapaxes(-2, -3),
    "every other column": lambda x: x.repeat(2, -2)[..., ::2, :],
    "column-major": np.asfortranarray,
}


@pytest.fixture(params=["compiled", "numpy", "borrowed"])
def packed(request, monkeypatch):
    if request.param == "numpy":
        monkeypatch.setattr(native, "line_copier", lambda: native._copy_with_numpy)
    else:
        assert native.line_copier() is not native._copy_with_numpy

    def pack(engine, samples):
        return engine.pack(
            samples, indices=range, target=engine.target(CPU, at_once=request.param == "borrowed")
        )

    return pack


@pytest.mark.parametrize("stacked", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("dtype", "channels"), [(np.uint8, 3), (np.uint8, 1), (np.uint16, 2), (np.float32, 3)]
)
def test_a_crop_is_the_same_slice_in_any_layout(packed, dtype, channels, layout, stacked):
    stack = np.stack([noise(21, 47, channels, seed) for seed in range(3)]).astype(dtype)
    engine = Engine([T.Pad([-3, -2, -1, 0])], fields={"image": "dense"})
    arrange = LAYOUTS[layout]
    samples = {"image": arrange(stack)} if stacked else [{"image": arrange(each)} for each in stack]
    actual = engine.finish(packed(engine, samples))["image"]
    np.testing.assert_array_equal(actual.permute(0, 2, 3, 1), stack[:, 2:, 3:-1])


def test_only_the_windows_of_a_stack_are_packed():
    stack = torch.zeros(4, 3, 500, 500, dtype=torch.uint8)
    assert (
        Engine([T.CenterCrop(20)]).pack({"image": stack}, indices=range).buffer.numel()
        < 4 * 3 * 24 * 32 + 4000
    )


def test_a_batch_that_points_into_memory_cannot_be_sent_elsewhere():
    engine = Engine([])
    borrowing = engine.pack([{"image": noise(4, 4)}], indices=range, target=engine.target(CPU, at_once=True))
    assert torch.equal(engine.finish(copy.deepcopy(borrowing))["image"], engine.finish(borrowing)["image"])
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(borrowing)
