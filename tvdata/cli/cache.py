"""`tvdata cache`: fills the configured cache, so that training starts at once, or compacts it."""

import math
import time
import warnings
from pathlib import Path

from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf

from tvdata import arguments
from tvdata.caching.compaction import compact
from tvdata.caching.settings import parse_cache
from tvdata.datamodule import prepared
from tvdata.loading.wrappers import leaves

_DAY = 86_400  # Seconds.


def run(cfg: DictConfig) -> None:
    """Store what is new or has changed, or else drop what is dead, and say how large the cache is."""
    if cfg.data.cache is None:
        raise ValueError("No cache is set. Name its folder, as in `tvdata cache data.cache=decoded`.")
    if arguments.flag("cache.compact", cfg.cache.compact):
        _compact(cfg)
    elif cfg.cache.unused_days is not None:
        raise ValueError("cache.unused_days applies only to compacting. Add cache.compact=true.")
    else:
        _fill(cfg)


def _megabytes(folder: Path) -> str:
    return f"{sum(path.stat().st_size for path in folder.rglob('pixels-*.bin')) / 1e6:,.1f} MB"


def _fill(cfg: DictConfig) -> None:
    factory, settings = prepared(instantiate(cfg.data))
    assert factory.cache is not None
    parts = {key: factory.read_from(key, settings.workers, check=False) for key in factory.build().parts}
    for key, part in parts.items():
        print(f"{key}: {len(part):,} samples")
    print(f"cache: {factory.cache.folder} ({_megabytes(factory.cache.folder)})")
    datasets = {id(leaf): leaf for part in parts.values() for leaf in leaves(part.whole)}
    if count := sum(dataset.count_unreadable() for dataset in datasets.values()):
        message = f"{count:,} sample(s) cannot be read, and are not cached. `tvdata check` names them."
        warnings.warn(message, stacklevel=1)


def _compact(cfg: DictConfig) -> None:
    """Compact every store in the folder. That needs no dataset, so it serves any program's cache."""
    given, days = cfg.data.cache, cfg.cache.unused_days
    cache = parse_cache(instantiate(given) if OmegaConf.is_dict(given) else given)
    assert cache is not None
    since = -math.inf if days is None else time.time() - _DAY * arguments.positive("cache.unused_days", days)
    patterns = "full-size/index.npz", "max-side-*/index.npz"
    stores = sorted(index.parent for pattern in patterns for index in cache.folder.glob(pattern))
    if not stores:
        raise ValueError(
            f"There is no cache in '{cache.folder}'. Set data.cache to the folder that runs use."
        )
    for folder in stores:
        before = _megabytes(folder)
        compact(folder, since)
        print(f"{folder}: {before} before, {_megabytes(folder)} now")
        if len(list(folder.glob("pixels-*.bin"))) > 1:
            print("A run still reads the old pixel file, which stays. Compact again once that run has ended.")
