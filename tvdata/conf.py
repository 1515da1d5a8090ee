"""Makes a checkout's top-level `conf/` folder importable as `tvdata.conf`.

A wheel holds that folder as the package `tvdata/conf/`, which Python prefers to this module.
"""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

_spec = spec_from_file_location(__name__, Path(__file__).resolve().parents[1] / "conf" / "__init__.py")
assert _spec is not None and _spec.loader is not None
sys.modules[__name__] = module_from_spec(_spec)
_spec.loader.exec_module(sys.modules[__name__])
