import numpy as np
import pytest
import torch

from benchmarks import clips
from tests.benchmarks.helpers import assert_comparable, batches
from tests.clips.videos import sequential, write


@pytest.fixture(autouse=True)
def small_frames(monkeypatch):
    monkeypatch.setattr(clips, "_HEIGHT", 32)
    monkeypatch.setattr(clips, "_WIDTH", 48)


@pytest.mark.parametrize("suite", [clips.clips, clips.videos])
def test_contenders_make_comparable_clips(work, suite):
    for case in suite(work, 16):
        made = {name: batch["clip"] for name, batch in batches(case).items()}
        assert {clip.shape for clip in made.values()} == {torch.Size([8, 3, 16, 16, 16])}
        assert_comparable({name: {"image": clip.flatten(2, 3)} for name, clip in made.items()})


@pytest.mark.parametrize("tuned", [False, True])
def test_the_peer_reads_the_frames_of_a_clip(tmp_path, tuned):
    path = write(tmp_path / "a.mp4", 70)
    np.testing.assert_array_equal(clips.read_with_pyav(path, 2, 0.5, tuned=tuned), sequential(path)[20:51:2])
