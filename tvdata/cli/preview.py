"""`tvdata preview`: saves a contact sheet of the configured data and augmentation."""

from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.utils import instantiate
from omegaconf import DictConfig

from tvdata.cli.builders import seed


def run(cfg: DictConfig) -> None:
    """Draw the sheet, and say where it is."""
    seed(cfg.seed)
    options = {str(key): value for key, value in cfg.preview.items()}
    path = Path(str(options.pop("path") or Path(HydraConfig.get().runtime.output_dir, "preview.png")))
    path = path.expanduser()
    instantiate(cfg.data).preview(path=path, **options)
    print(f"preview: {path.resolve()}")
