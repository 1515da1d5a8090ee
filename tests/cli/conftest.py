import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Runs each test in a folder of its own, since Hydra and Lightning write where they are started."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HYDRA_FULL_ERROR", raising=False)


@pytest.fixture
def photos(tmp_path):
    """A relative folder of 20 red and 20 blue pictures of differing sizes."""
    rng = np.random.default_rng(0)
    for name, colour in {"blue": (0, 0, 200), "red": (200, 0, 0)}.items():
        (tmp_path / "photos" / name).mkdir(parents=True)
        for number in range(20):
            pixels = rng.integers(0, 50, (*rng.integers(20, 40, 2), 3)) + colour
            Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "photos" / name / f"{number}.png")
    return "photos"


@pytest.fixture
def python():
    """Runs a new interpreter, expects it to succeed, and returns what it printed."""

    def run(*arguments, cwd=None, **environment):
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=cwd,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
