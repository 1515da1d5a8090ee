"""The command and its configs, as each kind of installation finds them."""

import re
import shutil
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

ROOT = Path(__file__).parents[2]

OWN_APP = """
import sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in repr(finder).lower()]
import hydra, tvdata.conf
with hydra.initialize_config_dir(sys.argv[1], version_base="1.3"):
    cfg = hydra.compose("app", ["augment.size=96"])
print(cfg.data.train_transforms.crop.size, tvdata.conf.__file__)
"""


@pytest.mark.parametrize("arguments", [["--help"], ["fit", "--help"], ["fit", "--cfg", "job"]])
def test_help_does_not_import_torch(python, arguments):
    Path("torch.py").write_text("raise SystemExit('torch was imported')")
    assert "batch_size" in python("-m", "tvdata", *arguments)


def test_the_library_imports_without_hydra(python):
    Path("hydra.py").write_text("raise ImportError('no Hydra here')")
    assert "DataModule" in python("-c", "import tvdata; print(tvdata.DataModule)")


def test_the_installed_script_finds_the_configs(python):
    script = Path(sys.executable).with_name("tvdata")
    if not script.exists():
        pytest.skip("tvdata is not installed in this environment")
    listed = re.search(r"\bdata: (\w+(?:,\s+\w+)*)", python(script, "fit", "--help"))
    assert set(re.findall(r"\w+", listed[1])) == {path.stem for path in ROOT.glob("conf/data/*.yaml")}


def test_a_wheel_is_whole_and_its_configs_are_found_from_anywhere(python, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in ("tvdata", "conf"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    expected = {path.relative_to(source).as_posix() for path in source.glob("*/**/*") if path.is_file()}
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source)
    (wheel,) = tmp_path.glob("*.whl")
    with ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info" not in name}
    assert shipped == {f"tvdata/{name}" if name.startswith("conf/") else name for name in expected}

    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel)
    Path("app.yaml").write_text(
        "defaults: [data: folder, augment: basic, _self_]\nhydra: {searchpath: [pkg://tvdata.conf]}"
    )
    for start, conf in ((tmp_path, site / "tvdata" / "conf"), (source, source / "conf")):
        output = python("-c", OWN_APP, tmp_path, cwd=start, PYTHONPATH=str(site))
        assert output.strip() == f"96 {conf / '__init__.py'}"
