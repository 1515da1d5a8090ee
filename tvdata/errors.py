"""Errors, and the wording that they share."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

# As in pyproject.toml. An extra's packages install from any folder, whereas tvdata itself needs its checkout.
_EXTRAS = {
    "coco": ["pycocotools>=2.0.7"],
    "export": ["onnx>=1.17", "onnxscript>=0.6"],
    "gpu-decode": ["torchcodec>=1.0"],
    "parquet": ["pyarrow>=15"],
    "s3": ["s3fs>=2024.6"],
    "tiff": ["imagecodecs>=2024.9.22"],
    "timm": ["timm>=1.0.16"],
    "video": ["av>=18.1"],
}


class SampleError(OSError):
    """A sample could not be read. The message names the file and the cause.

    Attributes:
        row: The sample's position in its batch, or `None` if that is not known.
    """

    row: int | None = None


def choices(given: object, valid: Iterable[object]) -> str:
    """Return the remedy for a wrong choice: the nearest valid one, then all of them."""
    names = [str(name) for name in valid]
    near = get_close_matches(str(given), names, n=1)
    hint = f"Did you mean {near[0]!r}? " if near else ""
    return f"{hint}Choose from: {', '.join(names)}."


def install(extra: str) -> str:
    """Return the remedy for a missing extra."""
    packages = " ".join(f'"{package}"' for package in _EXTRAS[extra])
    return f"Install tvdata's extra `{extra}` by running `pip install {packages}`."


def one_of(argument: str, given: Any, valid: Iterable[Any]) -> Any:
    """Return `given` if it is among `valid`, else raise a `ValueError` that names `argument`."""
    valid = valid if isinstance(valid, tuple) else tuple(valid)
    if given not in valid:
        raise ValueError(f"{argument}={given!r} is not valid. {choices(given, valid)}")
    return given
