"""The `tvdata` command. Torch is imported only once a job starts."""

import sys
from collections.abc import Sequence

from tvdata.errors import choices

# A command is the function `run(cfg)` in the module of its name. `compile` alone has no config.
COMMANDS = {
    "fit": "train a classifier or regressor; with no arguments, on generated shapes",
    "predict": "write a checkpoint's predictions on a folder or a split, as CSV",
    "export": "write a checkpoint's model with its preprocessing, as ONNX",
    "preview": "draw samples beside their augmentations, into a PNG",
    "check": "read all data; report faults, class counts, sizes, mean and std",
    "bench": "time fetch, transfer, render and the model; name the bottleneck",
    "cache": "decode the data once into the folder data.cache, or compact it",
    "compile": "compile the CPU kernels ahead of time, as for a container image",
}

_USAGE = """\
usage: tvdata COMMAND [GROUP=OPTION ...] [KEY=VALUE ...]

commands:
{commands}

examples:
  tvdata fit
  tvdata fit data=folder data.train.root=photos data.batch_size=64 trainer.max_epochs=3
  tvdata predict ckpt_path=FILE predict.root=new_photos predict.file=out.csv
  tvdata preview data=folder data.train.root=photos augment=randaugment
  tvdata fit -m data.batch_size=32,64

`tvdata COMMAND --help` lists the groups and the keys."""


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command in `argv`, by default the process's own arguments."""
    command, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in ("-h", "--help", "help"):
        print(_USAGE.format(commands="\n".join(f"  {name:9}{text}" for name, text in COMMANDS.items())))
    elif command == "--version":
        from importlib.metadata import version

        print(version("tvdata-lightning"))
    elif command == "compile":
        from tvdata.cli.compile import run

        run(arguments)
    elif command in COMMANDS:
        from tvdata.cli.launch import launch

        launch(command, arguments)
    else:
        sys.exit(f"tvdata: {command!r} is not a command. {choices(command, COMMANDS)}")
