"""The words of a command line, put in the form that Hydra's parser needs."""

from itertools import pairwise
from typing import NoReturn

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

_PATH_FLAGS = ("--config-dir", "-cd", "--config-path", "-cp", "--experimental-rerun")

_FOLDER = "A folder of photos is `data=folder data.train.root=FOLDER`."
_USUAL = {
    "predict": "To predict on a folder, write `ckpt_path=FILE predict.root=FOLDER`.",
    "export": "A checkpoint is `ckpt_path=FILE`.",
}


def usual(command: str) -> str:
    """Return how to name the files that `command` is most often given."""
    return _USUAL.get(command, _FOLDER)


def refuse_flag(message: str) -> NoReturn:
    """Raise what Hydra's parser says of a flag, which is most often a key that was written with dashes."""
    raise ValueError(
        f"{message}. Write a setting as KEY=VALUE, without dashes, as in data.batch_size=64. --help lists "
        "the keys, and --hydra-help the flags."
    )


def split(command: str, arguments: list[str]) -> tuple[list[str], list[str]]:
    """Return the overrides, which Hydra's parser needs in one run, and the flags with their values."""
    overrides: list[str] = []
    flags: list[str] = []
    for before, word in pairwise(["", *arguments]):
        takes_value = before.startswith("-") and before not in ("-m", "--multirun") and "=" not in before
        if word.startswith("-") or before in _PATH_FLAGS or (takes_value and not {"=", "~"} & set(word)):
            flags.append(word)
        else:
            overrides.append(_quoted(command, word))
    return overrides, flags


def _quoted(command: str, override: str) -> str:
    """Quote a path that Hydra's grammar would refuse, such as `~/fotos (1)` or `epoch=9-step=320.ckpt`."""
    key, equals, value = override.partition("=")
    if not (key and equals) and not key.startswith("~"):
        raise ValueError(
            f"{override!r} is not an override. Write KEY=VALUE, with no spaces around the `=`. "
            + usual(command)
        )
    try:
        OverridesParser.create().parse_overrides([override])
    except HydraException as error:
        if value.startswith(("[", "{", "'", '"')) or "," in value or not value:
            raise ValueError(
                f"Cannot parse {override}. Close its brackets, and quote any text in it that has accents, "
                "`~` or `=`, as in \"KEY={folder:'~/cache'}\"."
            ) from error
        return f"{key}={QuotedString(value, Quote.single).with_quotes()}"
    return override
