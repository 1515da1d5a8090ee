"""`tvdata preview`: saves a contact sheet of the configured data and augmentation."""

from hydra.utils import instantiate
from omegaconf import DictConfig

from tvdata.cli import outputs
from tvdata.cli.builders import seed


def run(cfg: DictConfig) -> None:
    """Draw the sheet, and say where it is."""
    seed(cfg.seed)
    options = {str(key): value for key, value in cfg.preview.items()}
    path = outputs.destination("preview.path", options.pop("path") or None, "preview.png")
    instantiate(cfg.data).preview(path=path, **options)
    print(f"preview: {path}")
