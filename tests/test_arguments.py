import math

import numpy as np
import pytest
import torch
from omegaconf import ListConfig
from PIL import Image
from torchvision.transforms import InterpolationMode

from tvdata import arguments as A


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (lambda: A.number("x", np.float32(0.5), 0, 0.5), 0.5),
        (lambda: A.positive("x", 2), 2.0),
        (lambda: A.integer("x", np.int64(3), 3, 3), 3),
        (lambda: A.flag("x", np.True_), True),
        (lambda: A.numbers("x", 1), (1.0,)),
        (lambda: A.numbers("x", torch.tensor([1, 2])), (1.0, 2.0)),
        (lambda: A.interval("x", ListConfig([1, 2])), (1.0, 2.0)),
        (lambda: A.height_width("x", [4]), (4, 4)),
        (lambda: A.height_width("x", np.array([4, 5])), (4, 5)),
        (lambda: A.height_width("x", torch.Size([4, 5])), (4, 5)),
        (lambda: A.fill(None), (0.0,)),
        (lambda: A.interpolation("Nearest-Exact"), "nearest"),
        (lambda: A.interpolation(InterpolationMode.BICUBIC), "bicubic"),
        (lambda: A.interpolation(Image.Resampling.BILINEAR), "bilinear"),
        (lambda: A.keys("left"), ("left",)),
        (lambda: A.keys(ListConfig(["a", "b"])), ("a", "b")),
    ],
)
def test_arguments_become_plain_values(given, expected):
    assert repr(given()) == repr(expected)


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        (lambda: A.number("x", "0.5"), TypeError, "x must be a number, not '0.5'"),
        (lambda: A.number("x", True), TypeError, "x must be a number, not True"),
        (lambda: A.number("x", math.nan), ValueError, "x must be a finite number"),
        (lambda: A.number("x", math.inf, 0), ValueError, "finite number of at least 0"),
        (lambda: A.number("x", 2, high=1), ValueError, "finite number of at most 1"),
        (lambda: A.positive("x", 0), ValueError, "x must be above 0"),
        (lambda: A.integer("x", 2.0), TypeError, "x must be an integer"),
        (lambda: A.integer("x", 9, 1, 8), ValueError, "integer from 1 to 8, not 9"),
        (lambda: A.integer("x", -1, 0, 2**24), ValueError, "integer from 0 to 16777216"),
        (lambda: A.flag("x", "false"), TypeError, "x must be True or False"),
        (lambda: A.numbers("x", []), TypeError, r"x must be a number, not \[\]"),
        (lambda: A.interval("x", 0.5), ValueError, r"x must be a \(min, max\) pair"),
        (lambda: A.height_width("x", "224"), TypeError, "x must be an integer"),
        (lambda: A.fill({"mask": 0}), TypeError, "ignore_index"),
        (lambda: A.interpolation(InterpolationMode.LANCZOS), ValueError, "nearest, bilinear, bicubic"),
        (lambda: A.interpolation(False), ValueError, "interpolation=False is not valid"),
        (lambda: A.keys([]), TypeError, "one or more image fields"),
    ],
)
def test_a_bad_argument_is_named(given, error, message):
    with pytest.raises(error, match=message):
        given()
