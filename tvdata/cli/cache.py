"""`tvdata cache`: fills the configured cache, so that training starts at once."""

from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf

from tvdata.caching.settings import parse_cache


def run(cfg: DictConfig) -> None:
    """Store what is new or has changed, and say how large the cache is."""
    cache = parse_cache(instantiate(cfg.data.cache) if OmegaConf.is_dict(cfg.data.cache) else cfg.data.cache)
    if cache is None:
        raise ValueError("No cache is set. Name its folder, as in `tvdata cache data.cache=decoded`.")
    data = instantiate(cfg.data)
    for key in data._ready().parts:
        print(f"{key}: {len(data._read_from(key)):,} samples")
    size = sum(path.stat().st_size for path in cache.folder.rglob("pixels-*.bin"))
    print(f"cache: {cache.folder} ({size / 1e6:,.1f} MB)")
