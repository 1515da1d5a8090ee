"""Which of a source's warnings `tvdata check` counts as faults."""

import json
from pathlib import Path

import pytest

from tests.sources.annotated import picture
from tvdata.cli import main


def test_the_category_decides_and_not_the_words(capsys):
    picture(Path("data/cat/1.jpg"))
    picture(Path("data/loose.jpg"))
    Path("data/left out").mkdir()
    with pytest.raises(SystemExit):
        main(["check", "data=folder", "data.train.root=data", "data.val_fraction=null", "check.json=true"])
    report = json.loads(capsys.readouterr().out)
    (fault,), (note,) = report["faults"], report["notes"]
    assert "'loose.jpg'" in fault["message"] and "not classes: 'left out'" in note["message"]
