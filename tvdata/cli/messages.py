"""Turns the exceptions that bad input causes into a line or two."""

import inspect
import os
import re
import traceback
from importlib import import_module

from hydra.errors import (
    ConfigCompositionException,
    HydraException,
    InstantiationException,
    MissingConfigException,
)
from hydra.utils import get_object
from omegaconf import DictConfig
from omegaconf.errors import (
    ConfigAttributeError,
    ConfigKeyError,
    InterpolationResolutionError,
    OmegaConfBaseException,
)

from tvdata import arguments
from tvdata.cli import keys, words
from tvdata.errors import SampleError, choices

_INPUT_ERRORS = (HydraException, OmegaConfBaseException, ValueError, OSError, ImportError)
_IN_RESOLVER = r"(?:Value|Import)Error raised while resolving interpolation: (.*)"
_ARGUMENT_CHECK = "tvdata.trainer.attributes"  # It wraps the data module's constructor.


def explain(error: BaseException) -> str | None:
    """Return what was wrong and the remedy, or `None` for an error that needs its stack trace."""
    cause = error.__cause__
    if isinstance(error, MissingConfigException):
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        if group.partition("/")[0] == "data":
            given = str(error.missing_cfg_file).removeprefix("data/")
            if os.path.isdir(os.path.expanduser(given)):
                return f"data={given} is not an option, but a path. {words.usual('fit')}"
        if error.options:
            return f"{group}={option} is not an option. {choices(option, error.options)}"
        return str(error).partition("Config search path:")[0].strip()
    if isinstance(error, InstantiationException) and cause is not None:
        key = re.search(r"full_key: (\S+)", str(error))
        return (f"{key[1]}: " if key else "") + _failed_target(str(error), cause)
    if (
        isinstance(error, ConfigCompositionException)
        and isinstance(cause, ConfigAttributeError | ConfigKeyError)
        and isinstance(cause.parent_node, DictConfig)
    ):
        return keys.unknown(str(cause.full_key), cause.parent_node)
    if isinstance(error, InterpolationResolutionError) and (raised := re.search(_IN_RESOLVER, str(error))):
        return raised[1]
    if isinstance(error, TypeError) and _modules(error)[-1:] == [arguments.__name__]:
        return str(error)
    if isinstance(error, RuntimeError) and re.match(r"backend='\w+' cannot run", str(error)):
        return str(error)
    # Lightning's own exception is matched by name, since importing it would import torch.
    if isinstance(error, _INPUT_ERRORS) or type(error).__name__ == "MisconfigurationException":
        # A loader worker sends its stack trace as the message; the last entry is the error itself.
        text = re.sub(r"(?s)\ACaught \w+ in DataLoader.*\n[\w.]+Error: ", "", str(error)).strip()
        return f"{text} `tvdata check` lists all bad files." if isinstance(error, SampleError) else text
    return None


def _modules(error: BaseException) -> list[str]:
    """Return the module of each call in the error's stack trace, outermost first."""
    return [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]


def _failed_target(report: str, cause: BaseException) -> str:
    """Explain why a `_target_` could not be found or called, given Hydra's report."""
    if unknown := re.match(r"Error locating target '(.*)\.(\w+)'", report):
        try:
            module = import_module(unknown[1])
        except ImportError as error:
            return f"cannot import {unknown[1]}: {error}."
        names = getattr(module, "__all__", [name for name in dir(module) if not name.startswith("_")])
        return f"{unknown[1]} has no {unknown[2]!r}. {choices(unknown[2], names)}"
    target = re.match(r"Error in call to target '(.*)'", report)
    argument = re.search(r"unexpected keyword argument '(\w+)'", str(cause))
    calls = [module for module in _modules(cause) if module != _ARGUMENT_CHECK]
    if target and argument and len(calls) == 1:  # Deeper down, it is another callable's.
        parameters = inspect.signature(get_object(target[1])).parameters.values()
        if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters):
            names = [parameter.name for parameter in parameters]
            return f"{argument[1]!r} is not an argument. {choices(argument[1], names)}"
    return str(cause)
