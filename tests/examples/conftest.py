import os
import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import lightning as L
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)


@pytest.fixture
def example(capsys):
    """Runs a script as from the shell, and returns its printed scores, its trainer, model and data."""

    def run(name, *arguments):
        with (
            patch.object(sys, "argv", [name, *arguments]),
            patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
            patch.object(L.Trainer, "fit", autospec=True, side_effect=L.Trainer.fit) as fit,
        ):
            runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        printed = re.findall(r"^(val/\w+): ([\d.]+)%$", capsys.readouterr().out, re.MULTILINE)
        trainer, model = fit.call_args.args
        scores = {key: float(value) / 100 for key, value in printed}
        return SimpleNamespace(scores=scores, trainer=trainer, model=model, data=trainer.datamodule)

    return run
