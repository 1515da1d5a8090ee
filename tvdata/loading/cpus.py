"""How many CPUs a rank has to itself."""

import os
from contextlib import suppress
from pathlib import Path

MAX_AUTO_WORKERS = 32
CGROUP = Path("/sys/fs/cgroup")


def _allowed(pid: int) -> int:
    return len(os.sched_getaffinity(pid)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _of_the_job(own: int) -> int:
    """Return how many CPUs a node's ranks have between them, where this one may use `own`."""
    bounds = [os.cpu_count() or 1]
    with suppress(OSError, ValueError):  # A container's CPUs, written as in "0-3,8".
        spans = [part.split("-") for part in (CGROUP / "cpuset.cpus.effective").read_text().split(",")]
        bounds.append(sum(int(span[-1]) - int(span[0]) + 1 for span in spans))
    with suppress(KeyError, ValueError):
        bounds.append(int(os.environ["SLURM_CPUS_ON_NODE"]))
    if "TORCHELASTIC_RUN_ID" in os.environ:  # torchrun deals out no more than it has itself.
        with suppress(OSError):
            bounds.append(_allowed(os.getppid()))
    return min((bound for bound in bounds if bound >= own), default=own)


def auto_workers(local_ranks: int, may_be_bound: bool = True) -> int:
    """Return one rank's share of the CPUs.

    Args:
        may_be_bound: Whether a launcher may have given each rank CPUs of its own, which are then not shared.
    """
    own = _allowed(0)
    shared = _of_the_job(own) if may_be_bound else own
    with suppress(OSError, ValueError):  # No such file, or "max" for no limit.
        quota, period = map(int, (CGROUP / "cpu.max").read_text().split())
        shared = min(shared, -(-quota // period))
    return max(1, min(own, shared // local_ranks, MAX_AUTO_WORKERS))
