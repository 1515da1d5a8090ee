"""What a user is told who lacks an extra."""

import re
import shlex
import sys
import tomllib
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from tvdata import sources
from tvdata import transforms as T
from tvdata.cli import export, models, pretrained
from tvdata.errors import install

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]


@pytest.mark.parametrize("extra", sorted(EXTRAS.keys() - {"bench", "dev", "docs"}))
def test_the_command_installs_the_packages_of_the_extra(extra):
    name, command = re.findall("`(.*?)`", install(extra))
    assert name == extra
    assert shlex.split(command) == ["pip", "install", *EXTRAS[extra]]


@pytest.mark.parametrize(
    ("extra", "module", "use"),
    [
        ("video", "av", lambda: sources.VideoFolder(".")),
        ("export", "onnxscript", lambda: export.run(OmegaConf.create())),
        ("timm", "timm", lambda: models.TimmClassifier(classes=["a", "b"], name="resnet18")),
        ("timm", "timm.data", lambda: pretrained._data_config.__wrapped__("resnet18")),
        ("timm", "timm.data", lambda: T.from_timm("resnet18")),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, extra, module, use):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=re.escape(install(extra))):
        use()
