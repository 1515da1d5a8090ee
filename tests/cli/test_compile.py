"""`tvdata compile`, and the notice that a process gives when it has to compile."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import tvdata
from tvdata.cli import main

NOTICE = "tvdata compile"
ROOT = str(Path(tvdata.__file__).parents[1])

COMPILES_EVERY_KERNEL = """
import importlib, pathlib, tvdata
from tvdata.cli import main
from tvdata.compiled import jit

main(["compile"])
root = pathlib.Path(tvdata.__file__).parent
for file in root.rglob("*.py"):
    if "compiled.jit import" in file.read_text():
        name = ".".join(file.relative_to(root.parent).with_suffix("").parts)
        importlib.import_module(name.removesuffix(".__init__"))
missed = [each for each in jit.entry_points if not each.signatures]
assert jit.entry_points and not missed, missed
"""

TWO_SMALL_KERNELS = """
import gc
from tvdata.compiled.jit import kernel

@kernel
def double(x):
    return 2 * x

@kernel
def triple(x):
    return 3 * x

print(double(1), triple(1), gc.isenabled())
"""


def run(*arguments, **environment):
    environment = os.environ | {"PYTHONPATH": ROOT} | environment
    done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_the_command_leaves_no_kernel_out_and_names_the_cache():
    done = run("-c", COMPILES_EVERY_KERNEL)
    folders = [line.removeprefix("cache: ") for line in done.stdout.splitlines() if line.startswith("cache:")]
    kept = " ".join(file.name for folder in folders for file in Path(folder).glob("*.nbc"))
    assert all(name in kept for name in ("render_resizes", "render_everything", "copy_lines"))
    assert NOTICE not in done.stderr


def test_a_process_says_once_that_it_compiles_and_loads_in_silence(tmp_path):
    (tmp_path / "small.py").write_text(TWO_SMALL_KERNELS)
    first, second = (run("small.py", NUMBA_CACHE_DIR=str(tmp_path / "cache")) for _ in range(2))
    assert first.stdout == second.stdout == "2 3 True\n"
    assert (first.stderr.count(NOTICE), second.stderr.count(NOTICE)) == (1, 0)


def test_the_command_fails_where_nothing_can_be_kept(monkeypatch):
    from numba.core.caching import NullCache

    from tvdata.render.numba.workspace import lay_out

    monkeypatch.setattr(lay_out, "_cache", NullCache())
    with pytest.raises(SystemExit, match="no folder that it may write to"):
        main(["compile"])


def test_the_command_fails_where_numba_is_switched_off(monkeypatch):
    monkeypatch.setattr("numba.config.DISABLE_JIT", 1)
    with pytest.raises(SystemExit, match="NUMBA_DISABLE_JIT is set"):
        main(["compile"])


def test_the_command_takes_no_config(capsys):
    with pytest.raises(SystemExit):
        main(["compile", "data=folder"])
    assert "unrecognized arguments: data=folder" in capsys.readouterr().err
