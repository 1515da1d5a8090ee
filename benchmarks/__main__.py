"""Limits every library to one thread, which must precede their import, and runs the command."""

import os

for library in ("OMP", "MKL", "OPENBLAS", "NUMBA", "RAYON"):
    os.environ[f"{library}_NUM_THREADS"] = "1"

if __name__ == "__main__":
    from benchmarks.command import main

    main()
