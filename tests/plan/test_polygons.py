"""Clipping outlines."""

import numpy as np
import pytest

from tvdata.plan import matrices, polygons


@pytest.mark.parametrize("seed", range(5))
def test_rectangles_are_clipped_alike_with_and_without_a_slanted_outline_in_the_batch(seed):
    rng = np.random.default_rng(seed)
    # On a coarse grid many edges touch, and some boxes are mirrored.
    rectangles = matrices.corners(np.tile(rng.integers(0, 7, (400, 2)), 2) + np.array([0, 0, 2.5, -2]))
    boxes = np.sort(rng.integers(0, 9, (401, 2, 2)), axis=1).reshape(-1, 4)
    slanted = np.concatenate([rectangles, [[[0, 1], [1, 0], [2, 1], [1, 2]]]])
    alone, beside = polygons.clip(rectangles, boxes[:-1]), polygons.clip(slanted, boxes)[:-1]
    kept = polygons.has_area(alone)
    assert 20 < kept.sum() < 380
    np.testing.assert_array_equal(kept, polygons.has_area(beside))
    np.testing.assert_array_equal(polygons.area(alone), polygons.area(beside))
    np.testing.assert_array_equal(polygons.enclose(alone), polygons.enclose(beside))
