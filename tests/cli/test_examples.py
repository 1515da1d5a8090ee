from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_own_model_learns_a_folder(python, photos):
    assert "accuracy: 100.0%" in python(EXAMPLES / "own_model.py", photos)
