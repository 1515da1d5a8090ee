"""The command line."""

import argparse
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from benchmarks import report
from benchmarks.harness import measure
from benchmarks.publish import PAGE, figures, publish
from benchmarks.record import Record
from benchmarks.suites import SUITES
from benchmarks.workload import Workload

_ROUNDS, _SECONDS_A_TURN, _SECONDS_A_CONTENDER = 9, 0.1, 1.5


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Time tvdata beside its peers, on the photos in $TVDATA_TEST_DATA/flowers "
        "or else on generated images.",
    )
    add = parser.add_argument
    names = "; ".join(f"on {device}: {', '.join(suites)}" for device, suites in SUITES.items())
    add("--device", choices=SUITES, default="cpu")
    add("--only", nargs="+", metavar="NAME", help=f"run these suites, and keep the file's others ({names})")
    add("--quick", action="store_true", help="small batches and few rounds, as a trial")
    add(
        "--json",
        type=Path,
        metavar="FILE",
        help="for every timing, with the tables beside it as .md (default: outputs/bench-DEVICE.json)",
    )
    add("--publish", action="store_true", help="rewrite the figures and the chart of docs/performance.md")
    add("--from", dest="saved", nargs="+", type=Path, metavar="FILE", help="take saved runs, time nothing")
    options = parser.parse_args()
    if options.saved and (options.only or options.quick or options.json):
        parser.error("--from times nothing, so it does not go with --only, --quick or --json.")
    if options.quick and options.publish:
        parser.error("A --quick run is too short to --publish.")
    if options.device == "cuda" and not options.saved and not torch.cuda.is_available():
        parser.error(f"--device cuda needs a GPU, but torch {torch.__version__} finds none.")
    if unknown := [name for name in options.only or () if name not in SUITES[options.device]]:
        parser.error(f"There is no suite '{unknown[0]}' on {options.device}. The suites are, {names}.")
    if options.json and (options.json.is_dir() or not options.json.parent.is_dir()):
        parser.error(f"--json must name a file in a folder that exists, not '{options.json}'.")
    if options.json and options.json.suffix == ".md":
        parser.error(f"The tables would overwrite the timings in '{options.json}'. Name a .json file.")
    return options


def _run(options: argparse.Namespace) -> Record:
    torch.set_num_threads(1)
    with suppress(ImportError):
        import cv2

        cv2.setNumThreads(1)
    # Once glibc has freed a block this large, it keeps smaller ones for reuse, as in any long-running
    # process. A contender's page faults then do not depend on which suites ran before it.
    np.empty(31 << 20, np.uint8)
    device, suites = torch.device(options.device), SUITES[options.device]
    count = 8 if options.quick else 256 if device.type == "cuda" else 64
    rounds, seconds = (3, 0.0) if options.quick else (_ROUNDS, _SECONDS_A_TURN)
    try:
        work = Workload.load(count, device)
    except FileNotFoundError as error:
        raise SystemExit(str(error)) from None
    record = Record(report.environment(device) | {"Input": work.origin, "Batch size": count}, options.quick)
    file = options.json or Path("outputs", f"bench-{device}{'-quick' if options.quick else ''}.json")
    tables = file.with_suffix(".md")
    file.parent.mkdir(exist_ok=True)
    if options.only and file.exists():
        record.take_over(file)
    print(f"# Benchmarks\n\n{report.listing(record.setup)}\n", flush=True)
    for name in options.only or suites:
        results = []
        for case in suites[name](work):
            results.append(measure(case, rounds, seconds, _SECONDS_A_CONTENDER))
            print(report.table(results[-1]), flush=True)
        done = record.suites | {name: results}
        record.suites = {each: done[each] for each in suites if each in done}
        record.save(file)
        tables.write_text(figures(record) + "\n", encoding="utf-8")
    print(report.targets(record.results), f"The timings are in '{file}' and '{tables}'.", sep="\n\n")
    return record


def main() -> None:
    options = _parse()
    records = [Record.load(file) for file in options.saved] if options.saved else [_run(options)]
    if options.publish:
        publish(records)
        print(f"The figures are in '{PAGE}'.")
    elif options.saved:
        print(*map(figures, records), sep="\n\n")
