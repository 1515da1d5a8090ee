"""The resolver `${tvdata.timm:NAME,KEY}`: what a timm model's weights expect of their input."""

from functools import cache
from importlib import import_module
from typing import Any

from tvdata.errors import install, one_of


def expected(name: str, key: str) -> Any:
    """Return `size`, or an entry of timm's data config, such as `crop_pct`, `interpolation` or `mean`."""
    config = _data_config(str(name))
    value = config[one_of("key", key, config)]
    return list(value) if isinstance(value, tuple) else value


@cache
def _data_config(name: str) -> dict[str, Any]:
    # Composing a config imports this module, and must not wait for torch.
    try:
        data = import_module("timm.data")
    except ModuleNotFoundError as error:
        raise ImportError(f"recipe=finetune cannot run: {error}. {install('timm')}") from error
    from tvdata.transforms._timm import _pretrained_cfg

    config: dict[str, Any] = data.resolve_data_config(pretrained_cfg=_pretrained_cfg(name))
    _, height, width = config["input_size"]
    return config | {"size": height if height == width else (height, width)}
