"""The recipes for scenes and super-resolution learn their generated data, and take folders."""

import pytest

from tests.scenes.test_configs import PAIRS, SCENES, write_pairs, write_scenes

pytestmark = pytest.mark.slow


def test_stitched_scenes_are_mapped(example):
    assert example("scenes").scores["val/miou"] > 0.75  # Calling everything one class scores under 1/5.


def test_enlargement_beats_bicubic(example):
    assert example("super_resolution").scores["val/gain"] > 0.25


@pytest.mark.parametrize(("name", "overrides"), [("scenes", SCENES), ("super_resolution", PAIRS)])
def test_the_recipes_take_folders(example, name, overrides):
    write_scenes()
    write_pairs()
    run = example(name, *overrides, "trainer.max_epochs=1", "data.epoch_size=32")
    assert run.trainer.global_step == 2
    assert all(value.isfinite() for value in run.trainer.callback_metrics.values())
