"""The command and its configs, as each kind of installation finds them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# An editable install of the checkout would supply whatever the installation under test lacks.
HIDE_CHECKOUT = """
import sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in repr(finder).lower()]
"""

OWN_APP = """
import sys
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


def wheel(python, source):
    """Return a wheel of the working tree, and the files that it must hold."""
    for folder in ("tvdata", "conf"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    files = [path.relative_to(source).as_posix() for path in source.glob("*/**/*") if path.is_file()]
    python("-m", "build", "--wheel", "--no-isolation", source)
    (built,) = source.glob("dist/*.whl")
    return built, files


def git_url(python, source):
    """Return the URL of the checkout's last commit, and the files that it must install."""
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("needs git and a git checkout")

    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).splitlines()

    (commit,) = git("rev-parse", "HEAD")
    return f"git+{ROOT.as_uri()}@{commit}", git("ls-tree", "-r", "--name-only", commit, "tvdata", "conf")


@pytest.mark.parametrize("origin", [wheel, git_url])
@pytest.mark.slow
def test_an_installation_is_whole_and_works_outside_the_checkout(python, tmp_path, origin):
    source, site, hooks = tmp_path / "source", tmp_path / "site", tmp_path / "hooks"
    requirement, files = origin(python, source)
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir", "--no-compile"]
    python("-m", "pip", "install", *options, "--target", site, requirement)
    installed = {path.relative_to(site).as_posix() for path in site.glob("tvdata/**/*") if path.is_file()}
    assert installed == {f"tvdata/{name}" if name.startswith("conf/") else name for name in files}
    assert {path.name.split("-")[0] for path in site.iterdir()} == {"bin", "tvdata", "tvdata_lightning"}

    hooks.mkdir()
    (hooks / "sitecustomize.py").write_text(HIDE_CHECKOUT)
    environment = {"PYTHONPATH": os.pathsep.join([str(site), str(hooks)])}
    steps = ["data.backend=torch", "trainer.max_epochs=1", "trainer.limit_train_batches=3"]
    output = python(site / "bin" / "tvdata", "fit", *steps, "hydra.run.dir=run", **environment)
    assert "val/accuracy" in output
    assert [path.name for path in Path("run/checkpoints").iterdir()] == ["epoch=0-step=3.ckpt"]

    Path("app.yaml").write_text(
        "defaults: [data: folder, augment: basic, _self_]\nhydra: {searchpath: [pkg://tvdata.conf]}"
    )
    # From a checkout's root, the source folder hides the installed package.
    for start, conf in ((tmp_path, site / "tvdata" / "conf"), (ROOT, ROOT / "conf")):
        output = python("-c", OWN_APP, tmp_path, cwd=start, **environment)
        assert output.strip() == f"96 {conf / '__init__.py'}"
