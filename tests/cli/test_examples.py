import os
import runpy
import sys
from pathlib import Path
from unittest.mock import patch

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_own_model_learns_a_folder(photos, capsys):
    with patch.object(sys, "argv", ["own_model.py", photos]), patch.dict(os.environ):
        runpy.run_path(str(EXAMPLES / "own_model.py"), run_name="__main__")
    assert "accuracy: 100.0%" in capsys.readouterr().out
