"""URLs where tvdata writes, and for a checkpoint."""

import io

import pytest
import torch

import tvdata
from tests.helpers import noise
from tests.remote.stores import in_memory
from tvdata import cli
from tvdata import transforms as T
from tvdata.engine import Engine
from tvdata.preprocessing import record

URL = "memory://user:secret@bucket/out.png"
REFUSAL = r"='memory://bucket/out.png' is a URL, but tvdata writes only to local paths"


@pytest.fixture(autouse=True)
def nothing_is_made_of_the_url(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not list(tmp_path.glob("memory*"))


def test_a_cache_is_not_a_url():
    with pytest.raises(ValueError, match=f"cache{REFUSAL}"):
        tvdata.DataModule(cache=URL)


def test_a_preview_is_not_saved_to_a_url():
    with pytest.raises(ValueError, match=f"path{REFUSAL}"):
        tvdata.DataModule(train=[{"image": noise(8, 8)}], backend="torch").preview(path=URL)


@pytest.mark.parametrize("key", ["preview.path", "predict.file"])
def test_a_command_does_not_write_to_a_url(key):
    with pytest.raises(SystemExit, match=f"{key}{REFUSAL}"):
        cli.main([key.partition(".")[0], f"{key}='{URL}'", "data.backend=torch"])


def test_a_pipeline_is_restored_from_a_url():
    state = {"version": 2, "seed": 0, "preprocessing": record(Engine([T.Resize(8)]), ["cat"])}
    torch.save({"DataModule": state}, file := io.BytesIO())
    folder = in_memory({"whole.ckpt": file.getvalue(), "cut.ckpt": file.getvalue()[:99]})
    pipeline = tvdata.Pipeline.from_checkpoint(f"{folder}/whole.ckpt")
    assert (repr(pipeline), pipeline.classes) == (repr(tvdata.Pipeline([T.Resize(8)])), ["cat"])
    with pytest.raises(ValueError, match="is not a checkpoint, or is cut short"):
        tvdata.Pipeline.from_checkpoint(f"{folder}/cut.ckpt")
