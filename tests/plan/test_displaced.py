"""Boxes and keypoints under a displacement field, against scipy's interpolation and root finding."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.optimize import fixed_point

from tests.helpers import Steps, run

HEIGHT, WIDTH = 37, 61
BOXES = np.array([[9.0, 8, 30, 20], [25, 15.5, 52, 29], [40, 6, 43, 9]])
JOINTS = np.array([[[10.5, 9.25], [0.1, 36.9]], [[30, 20], [60.8, 0.2]], [[41, 7], [42, 8]]])


def field(seed, spacing):
    shape = [(side + spacing - 2) // spacing + 1 for side in (HEIGHT, WIDTH)]
    smooth = gaussian_filter(np.random.default_rng(seed).normal(size=(*shape, 2)), (6 / spacing,) * 2 + (0,))
    return (3 * smooth / np.abs(smooth).max()).astype(np.float32)


def landing(points, grid, spacing):
    planes = grid.transpose(2, 0, 1)

    def step(guess):
        nodes = (guess.T[::-1] - 0.5) / spacing
        return points - np.stack([map_coordinates(g, nodes, order=1, mode="nearest") for g in planes], 1)

    return fixed_point(step, points, method="iteration", xtol=1e-6)


def border(box):
    x, y = np.meshgrid(np.linspace(*box[::2], 200), np.linspace(*box[1::2], 200))
    return np.stack([x, y], 2)[np.isin(x, box[::2]) | np.isin(y, box[1::2])]


@pytest.mark.parametrize("spacing", [1, 3])
def test_instances_land_where_their_pixels_do(spacing):
    counts, grids = [3, 2, 0, 3], {row: field(row, spacing) for row in (0, 2, 3)}
    image = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    samples = [{"image": image, "boxes": BOXES[:n], "keypoints": JOINTS[:n]} for n in counts]
    batch = run([Steps(lambda plan: plan.displace(grids, spacing))], samples, "torch")
    assert batch["instance_valid"].sum(1).tolist() == counts
    assert batch["boxes"][1, :2].tolist() == BOXES[:2].tolist()
    for row in (0, 3):
        edges = [landing(border(box), grids[row], spacing) for box in BOXES]
        expected = [[*edge.min(0), *edge.max(0)] for edge in edges]
        assert np.abs(expected - BOXES).max() > 1
        np.testing.assert_allclose(batch["boxes"][row], expected, atol=0.05)
        joints = landing(JOINTS.reshape(-1, 2), grids[row], spacing)
        np.testing.assert_allclose(batch["keypoints"][row, ..., :2].reshape(-1, 2), joints, atol=2e-3)
