"""`tvdata cache`: fills the configured cache, so that training starts at once."""

import warnings

from hydra.utils import instantiate
from omegaconf import DictConfig

from tvdata.datamodule import prepared
from tvdata.loading.wrappers import leaves


def run(cfg: DictConfig) -> None:
    """Store what is new or has changed, and say how large the cache is."""
    if cfg.data.cache is None:
        raise ValueError("No cache is set. Name its folder, as in `tvdata cache data.cache=decoded`.")
    factory, settings = prepared(instantiate(cfg.data))
    assert factory.cache is not None
    parts = {key: factory.read_from(key, settings.workers) for key in factory.build().parts}
    for key, part in parts.items():
        print(f"{key}: {len(part):,} samples")
    size = sum(path.stat().st_size for path in factory.cache.folder.rglob("pixels-*.bin"))
    print(f"cache: {factory.cache.folder} ({size / 1e6:,.1f} MB)")
    datasets = {id(leaf): leaf for part in parts.values() for leaf in leaves(part.whole)}
    if count := sum(dataset.count_unreadable() for dataset in datasets.values()):
        message = f"{count:,} sample(s) cannot be read, and are not cached. `tvdata check` names them."
        warnings.warn(message, stacklevel=1)
