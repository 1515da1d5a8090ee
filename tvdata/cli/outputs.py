"""Where a command's result goes."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig

from tvdata.io import storage


def destination(key: str, given: Any, name: str) -> Path:
    """Return the file that `key` gives, or else `name` in the run's folder, once it is known to be usable."""
    path = (
        Path(HydraConfig.get().runtime.output_dir, name) if given is None else storage.local(key, str(given))
    )
    path = path.expanduser().resolve()
    if path.exists() and not path.is_file():
        raise ValueError(f"{key}={given} is not a file. Name one, as in {key}={name}.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"{key}={given} lies in a folder that cannot be written to. Choose another.")
    return path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a file to write, which takes the place of `path` only if the block succeeds."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".tvdata-") as folder:
        yield (draft := Path(folder, path.name))
        for file in sorted(Path(folder).iterdir(), key=draft.__eq__):  # ONNX may put weights beside it.
            file.replace(path.with_name(file.name))
