"""Runs a command under Hydra: once, or once for each point of a sweep."""

import argparse
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from importlib import import_module
from typing import Any
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, flag_override

from tvdata.cli import words
from tvdata.cli.messages import explain

_FULL_ERROR = "HYDRA_FULL_ERROR"


def launch(command: str, arguments: list[str]) -> None:
    """Run `command`, and exit with a short message if the user's input is at fault."""
    full_error = os.environ.get(_FULL_ERROR, "0")

    @hydra.main(config_path="pkg://tvdata.conf", config_name="config", version_base="1.3")
    def job(cfg: DictConfig) -> Any:
        # A sweep goes on after a job has failed, and Hydra then names that job.
        with _explained(command, full_error != "1" and HydraConfig.get().mode is not RunMode.MULTIRUN):
            if missing := sorted(OmegaConf.missing_keys(cfg)):
                raise ValueError(f"A value is missing. Add {' '.join(f'{key}=...' for key in missing)}")
            if command in ("fit", "predict", "bench") and OmegaConf.select(cfg, "data.output") is not None:
                raise ValueError(
                    "data.output makes batches tuples, and this command reads dicts. Leave it out."
                )
            run = import_module(f"tvdata.cli.{command}").run
            with (
                patch.object(sys, "argv", [sys.argv[0], command, *_this_job_alone(flags)]),
                patch.dict(os.environ, {_FULL_ERROR: full_error}),  # also undoes what Lightning sets for DDP
                patch.object(warnings, "formatwarning", lambda message, *_, **__: f"warning: {message}\n"),
                chdir(hydra.utils.get_original_cwd()),  # paths mean the same under hydra.job.chdir
            ):
                return run(cfg)

    with _explained(command, full_error != "1"):
        overrides, flags = words.split(command, arguments)
        with (
            patch.object(sys, "argv", [sys.argv[0], *overrides, *flags]),
            patch.dict(os.environ, {_FULL_ERROR: "1"}),  # Hydra then raises instead of printing
            # Since Python 3.14 this check rejects one of Hydra's own help texts.
            patch.object(argparse.ArgumentParser, "_check_help", lambda *_: None, create=True),
            patch.object(argparse.ArgumentParser, "error", staticmethod(words.refuse_flag)),
        ):
            job()


@contextmanager
def _explained(command: str, wanted: bool) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not wanted or (message := explain(error)) is None:
            raise
        sys.exit(f"tvdata {command}: {message}\n(Set {_FULL_ERROR}=1 for the stack trace.)")


def _this_job_alone(flags: list[str]) -> list[str]:
    """Return the arguments with which other DDP ranks join this job instead of repeating its sweep.

    Lightning starts those ranks from `sys.argv`, and sends them to `hydra.run.dir`.
    """
    config = HydraConfig.get()
    assert isinstance(config, DictConfig)
    with flag_override(config, "readonly", False):
        config.run.dir = config.runtime.output_dir
    flags = [word for word in flags if word not in ("-m", "--multirun")]
    return [*flags, *config.overrides.task, *config.overrides.hydra, "hydra.mode=RUN"]
