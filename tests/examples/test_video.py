import pytest

pytest.importorskip("av")


@pytest.mark.slow
def test_the_recipe_learns_motion_that_no_single_frame_shows(example):
    assert example("video", "augment.frames=8").scores["val/accuracy"] > 0.8  # chance: 1/3
