"""tvdata timed beside its peers: `python -m benchmarks --help`.

A new pipeline is an entry in `recipes.RECIPES`. Any other measurement is a function in `suites.SUITES`
that yields `harness.Case`s, each with its `goals.Goal`s.
"""

import os

# Albumentations would otherwise ask the network for a newer version as it is imported.
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
