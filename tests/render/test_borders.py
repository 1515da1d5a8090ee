"""Warps that mirror or repeat the image beyond its edge, against OpenCV."""

import numpy as np
import pytest
import torch

from tests.helpers import Steps, as_float, assert_within, noise, render, run
from tvdata import transforms as T
from tvdata.plan import matrices
from tvdata.plan.steps import Border, Kernel, Warp

cv2 = pytest.importorskip("cv2")

BORDERS = {
    Border.EDGE: cv2.BORDER_REPLICATE,
    Border.REFLECT: cv2.BORDER_REFLECT_101,
    Border.SYMMETRIC: cv2.BORDER_REFLECT,
}
every_border = pytest.mark.parametrize("border", BORDERS, ids=lambda border: border.name)
# It shows several copies of the image on every side.
TURN = matrices.affine(np.array([[9.0, 6.0]]), np.array([23.0]), translate=11.3, scale=0.37)[0]


def warp(border, matrix=TURN, kernel=Kernel.LINEAR, antialias=False):
    def add(plan):
        size, forward = np.tile([31, 37], (len(plan), 1)), np.tile(matrix, (len(plan), 1, 1))
        plan._state.start_pass()
        plan._state.move(Warp(plan.active, forward, size, kernel, antialias, (0.0,), False, border=border))

    return Steps(add)


def by_opencv(image, border, interpolation):
    centres = np.stack([*np.indices((31, 37))[::-1] + 0.5, np.ones((31, 37))], axis=2)
    x, y, _ = np.float32(centres @ np.linalg.inv(TURN).T - 0.5).transpose(2, 0, 1).copy()
    return cv2.remap(image, x, y, interpolation, borderMode=BORDERS[border])


@every_border
@pytest.mark.parametrize("size", [(13, 18), (1, 2)])
def test_an_image_and_its_mask_agree_with_opencv(backend, border, size):
    image, mask = noise(*size) // 4, noise(*size, 1, seed=1)[..., 0] % 7
    batch = run([warp(border)], [{"image": image, "mask": mask}], backend)
    # OpenCV rounds positions to 1/32 pixel and values to 8 bits.
    assert_within(batch["image"][0], as_float(by_opencv(image, border, cv2.INTER_LINEAR)), 2.5)
    np.testing.assert_array_equal(batch["mask"][0], by_opencv(mask, border, cv2.INTER_NEAREST))


@every_border
@pytest.mark.parametrize("kernel", [Kernel.LINEAR, Kernel.CUBIC])
def test_backends_agree_on_wide_filters(compiled_backend, border, kernel):
    tilted = np.array([[1, 0, 0], [0, 1, 0], [0.004, 0.002, 1]]) @ TURN
    steps, image = [warp(border, tilted, kernel, antialias=True)], noise(13, 18)
    assert_within(render(steps, image, compiled_backend), render(steps, image, "torch"), 0.05)


def test_later_moves_keep_the_border_and_add_their_own_fill(backend):
    image, steps = noise(13, 18), [warp(Border.REFLECT)]
    alone = render(steps, image, backend)
    later = [*steps, T.Resize((31, 37), antialias=False), T.Pad(2, fill=0.5)]
    assert_within(render(later, image, backend), torch.nn.functional.pad(alone, [2] * 4, value=0.5), 0.05)
