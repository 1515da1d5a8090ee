"""`tvdata compile`: fills numba's cache with every CPU kernel, so that no later process has to compile."""

import argparse
import sys
from collections.abc import Sequence

_DESCRIPTION = (
    "Compile every CPU kernel into numba's cache. NUMBA_CACHE_DIR chooses the folder. The kernels are only "
    "used on the same model of CPU. To use them on others, set NUMBA_CPU_NAME and NUMBA_CPU_FEATURES to the "
    "same values now and when you run them."
)


def run(arguments: Sequence[str]) -> None:
    """Compile the kernels that are not in the cache yet, and say where they are."""
    argparse.ArgumentParser("tvdata compile", description=_DESCRIPTION).parse_args(arguments)
    import numba

    from tvdata.compiled import jit
    from tvdata.io import native
    from tvdata.render.numba import runs, workspace

    if numba.config.DISABLE_JIT:
        sys.exit("tvdata compile: NUMBA_DISABLE_JIT is set, so nothing can be compiled. Unset it.")
    if workspace.lay_out.stats.cache_path is None:  # type: ignore[attr-defined]
        sys.exit("tvdata compile: numba has no folder that it may write to. Set NUMBA_CACHE_DIR to one.")
    jit.announces = False
    print("Compiling the CPU kernels, which can take half a minute.", flush=True)
    workspace.compile()
    runs.compile()
    native.compile()
    stats = [each.stats for each in jit.entry_points if each.signatures]
    compiled = sum(bool(each.cache_misses) for each in stats)
    print(f"kernels: {compiled} compiled, {len(stats) - compiled} already in the cache")
    for folder in sorted({str(each.cache_path) for each in stats}):
        print(f"cache: {folder}")
