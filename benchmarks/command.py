"""The command line."""

import argparse
import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import torch

from benchmarks import report
from benchmarks.harness import measure
from benchmarks.suites import SUITES
from benchmarks.workload import Workload

_JSON_VERSION = 1
_SECONDS_A_CONTENDER = 2.5


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Time tvdata beside its peers, on the photos in $TVDATA_TEST_DATA/flowers "
        "or else on generated images.",
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument(
        "--only", nargs="+", choices=SUITES, default=SUITES, metavar="NAME", help=", ".join(SUITES)
    )
    parser.add_argument("--quick", action="store_true", help="small batches and few rounds, as a trial")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every timing there")
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error(f"--device cuda needs a GPU, but torch {torch.__version__} finds none.")
    if options.json and (options.json.is_dir() or not options.json.parent.is_dir()):
        parser.error(f"--json must name a file in a folder that exists, not '{options.json}'.")
    return options


def main() -> None:
    options = _parse()
    torch.set_num_threads(1)
    with suppress(ImportError):
        import cv2

        cv2.setNumThreads(1)
    device = torch.device(options.device)
    count = 8 if options.quick else 256 if device.type == "cuda" else 64
    rounds, seconds = (3, 0.0) if options.quick else (11, 0.2)
    try:
        work = Workload.load(count, device)
    except FileNotFoundError as error:
        raise SystemExit(str(error)) from None
    setup = report.environment(device) | {"Input": work.origin, "Batch size": count}
    print(report.heading(setup), flush=True)
    results = []
    for name in options.only:
        for case in SUITES[name](work):
            result = measure(case, rounds, seconds, _SECONDS_A_CONTENDER)
            print(report.table(result), flush=True)
            results.append({"suite": name, **asdict(result)})
            if options.json:
                record = {"version": _JSON_VERSION, "setup": setup, "results": results}
                options.json.write_text(json.dumps(record, indent=2) + "\n")
