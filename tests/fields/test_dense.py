"""Dense fields: unscaled values, holes and vectors."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as F

from tests.helpers import COMPILED, Steps, noise, run
from tvdata import transforms as T

TURN = Steps(lambda plan: plan.rotate(25))


def dense(transforms, values, backend=COMPILED, **options):
    sample = {"image": noise(*values.shape[:2]), "values": values}
    return run(transforms, [sample], backend, fields={"values": {"kind": "dense", **options}})["values"][0]


@pytest.mark.parametrize("interpolation", [None, "nearest", "bicubic"])
def test_values_are_resampled_unscaled_and_unclamped(backend, interpolation):
    values = noise(7, 9, 2).astype(np.uint16) * 200
    mode = {None: "bilinear", "nearest": "nearest-exact"}.get(interpolation, interpolation)
    expected = F.resize(torch.from_numpy(values).permute(2, 0, 1).float(), [5, 16], InterpolationMode(mode))
    actual = dense([T.Resize((5, 16))], values, backend, interpolation=interpolation)
    torch.testing.assert_close(actual, expected, atol=0.2, rtol=0)


def test_a_16_bit_file_keeps_its_depth(tmp_path):
    values = noise(6, 8, 1)[..., 0].astype(np.uint16) * 257
    Image.fromarray(values).save(tmp_path / "depth.png")
    batch = run([], [{"image": noise(6, 8), "depth": tmp_path / "depth.png"}], fields={"depth": "dense"})
    assert np.array_equal(batch["depth"][0, 0], values)


@pytest.mark.parametrize(
    ("invalid", "dtype"), [(0, np.uint16), (-9999.9, np.float64), (0.1, np.float16), (np.nan, np.float32)]
)
@pytest.mark.parametrize("transforms", [[T.Pad(2), T.Resize((9, 23))], [TURN]], ids=["resize", "warp"])
@pytest.mark.parametrize("fills", [False, True])
def test_invalid_values_are_never_blended(backend, transforms, invalid, dtype, fills):
    values = np.full((10, 12), 500, dtype)
    values[3:7, 4:8] = invalid
    fill = invalid if fills and np.isfinite(invalid) else None
    result = dense(transforms, values, backend, invalid=invalid, fill=fill)[0].numpy()
    holes = np.isclose(result, invalid, equal_nan=True)
    assert holes[len(holes) // 2, holes.shape[1] // 2]
    assert holes[0, 0]
    assert 0.1 < holes.mean() < 0.7
    np.testing.assert_allclose(result[~holes], 500, rtol=1e-5)


@pytest.mark.parametrize(("invalid", "dtype"), [(-3.4028235e38, np.float32), (-1.7e308, np.float64)])
def test_the_most_negative_float_can_mark_holes(invalid, dtype):
    result = dense([T.Resize((2, 4))], np.array([[invalid, 5]] * 2, dtype), invalid=invalid)
    assert (result[0, :, :2] < -3e38).all()
    assert (result[0, :, 2:] == 5).all()


@pytest.mark.parametrize("hole", [np.nan, np.inf])
@pytest.mark.parametrize("resize", [[], [T.Resize((12, 14), interpolation="nearest")]])
def test_values_that_are_not_finite_spread_nowhere_without_blending(backend, hole, resize):
    values = np.ones((6, 7), np.float32)
    values[2, 3] = hole
    result = dense([T.RandomHorizontalFlip(1), *resize, T.Pad(1)], values, backend)
    scale = 1 + len(resize)
    np.testing.assert_array_equal(result[0], np.pad(values.repeat(scale, 0).repeat(scale, 1), 1))


def test_fill_may_be_valid_and_differ_by_channel(backend):
    result = dense([T.Pad(1)], np.full((4, 5, 2), 9.0), backend, invalid=0, fill=[7, 0])
    assert result[:, 0, 0].tolist() == [7, 0]
    assert result[:, 1, 1].tolist() == [9, 9]


@pytest.mark.parametrize("invalid", [None, -1])
@pytest.mark.parametrize("fill", [[1, 2], [1, 2, 3, 4, 5, 6]])
def test_a_fill_of_the_wrong_length_is_refused(invalid, fill):
    with pytest.raises(ValueError, match=rf"fill has {len(fill)} values, but 'values' has 3 channel"):
        dense([T.Pad(1)], np.ones((4, 5, 3)), invalid=invalid, fill=fill)


@pytest.mark.parametrize(
    "step",
    [
        T.RandomHorizontalFlip(1),
        T.Resize((18, 7)),
        Steps(lambda plan: plan.rotate90(1)),
        TURN,
        Steps(lambda plan: plan.warp([[1, 0.2, 0], [0, 1.1, 0], [0.01, 0.005, 1]])),
    ],
)
def test_flow_leads_from_one_keypoint_to_the_other(backend, step):
    flow = np.broadcast_to(np.float32([2, -1]), (12, 14, 2))
    sample = {"image": noise(12, 14), "flow": flow, "keypoints": [[[6.5, 6.5], [8.5, 5.5]]]}
    batch = run([step], [sample], backend, fields={"flow": {"kind": "dense", "vectors": "xy"}})
    tail, head = batch["keypoints"][0, 0, :, :2]
    torch.testing.assert_close(
        batch["flow"][0, :, int(tail[1]), int(tail[0])], head - tail, atol=0.03, rtol=0
    )


def test_horizontal_vectors_scale_with_the_width_and_keep_their_holes(backend):
    values = np.full((4, 6), 3, np.float32)
    values[:, :3] = -1
    result = dense([T.Resize((2, 12))], values, backend, vectors="x", invalid=-1)
    np.testing.assert_allclose(result[0], [[-1] * 6 + [6] * 6] * 2, rtol=1e-6)


def test_a_vector_is_invalid_only_as_a_whole():
    flow = np.float32([[[0, 3], [0, 0], [np.nan, 1]]] * 2)
    result = dense([T.RandomVerticalFlip(1)], flow, vectors="xy", invalid=0)
    assert result[:, 0].T.tolist() == [[0, -3], [0, 0], [0, 0]]
