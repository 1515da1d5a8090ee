"""What a user may have meant by a key that the config lacks."""

from collections.abc import Iterator
from difflib import get_close_matches
from importlib.resources import files
from typing import Any

from hydra import compose, initialize_config_module
from omegaconf import DictConfig, OmegaConf

from tvdata.errors import choices


def unknown(path: str, parent: DictConfig) -> str:
    """Explain that `path` is not a key. `parent` is the node that lacks its last part."""
    slot, _, name = path.rpartition(".")
    if not parent:
        return f"{slot} is null, so it has no keys. Set all of it at once: '{slot}={{KEY:VALUE,...}}'."
    names = [str(key) for key in parent if not str(key).startswith("_") and key != "hydra"]
    if not get_close_matches(name, names, cutoff=0.8):
        if options := _options_with(path):
            return f"{path} is not a key here, but it is with {' or '.join(options)}."
        paths = list(_paths(OmegaConf.to_container(parent), slot))
        for ending in (f".{name}", f"_{name}"):  # The second finds trainer.max_epochs for `epochs`.
            if deeper := [key for key in paths if key.endswith(ending)]:
                return f"{path} is not a key. Did you mean {' or '.join(deeper[:3])}?"
    return f"{path} is not a key. {choices(name, names)} A new key needs a leading +."


def _paths(node: Any, start: str) -> Iterator[str]:
    """Yield the paths of all keys below `node`, other than Hydra's own."""
    for key in node if isinstance(node, dict) else ():
        if key != "hydra":
            yield (path := f"{start}.{key}".lstrip("."))
            yield from _paths(node[key], path)


def _options_with(path: str) -> list[str]:
    """Return the shipped options of the key's group, such as `data=folder`, that have the key."""
    group, found = path.partition(".")[0], []
    if (folder := files("tvdata.conf") / group).is_dir():
        with initialize_config_module("tvdata.conf", version_base="1.3"):
            for name in sorted(file.name for file in folder.iterdir() if file.name.endswith(".yaml")):
                option = f"{group}={name.removesuffix('.yaml')}"
                if path in _paths(OmegaConf.to_container(compose("config", [option])), ""):
                    found.append(option)
    return found
