"""Lightning comes as two packages with the same contents. These classes belong to both."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import lightning.pytorch
from lightning_utilities.core import rank_zero

# Each package claims the logger and the warning class that they share as it is imported.
_SHARED = {name: getattr(rank_zero, name) for name in ("log", "rank_zero_deprecation_category")}
pytorch_lightning = import_module("pytorch_lightning")
vars(rank_zero).update(_SHARED)

_PACKAGES = (lightning.pytorch, pytorch_lightning)


def both(module: str, name: str) -> tuple[type[Any], ...]:
    """Return a class of each package, for `isinstance`."""
    return tuple(getattr(import_module(f"{each.__name__}.{module}"), name) for each in _PACKAGES)


def package_of(trainer: object) -> Any:
    """Return the package of a Trainer, and `lightning.pytorch` if there is none."""
    return pytorch_lightning if isinstance(trainer, pytorch_lightning.Trainer) else lightning.pytorch


class _DefaultHook:
    """The hook of the Trainer's own package. That of another version would pass for an override."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        package = package_of(getattr(instance, "trainer", None))
        return getattr(package.LightningDataModule, self._name).__get__(instance, owner)


if TYPE_CHECKING:
    BaseDataModule = lightning.pytorch.LightningDataModule
    BaseCallback = lightning.pytorch.Callback
else:

    class BaseDataModule(lightning.pytorch.LightningDataModule, pytorch_lightning.LightningDataModule):
        on_before_batch_transfer = _DefaultHook()
        transfer_batch_to_device = _DefaultHook()

    class BaseCallback(lightning.pytorch.Callback, pytorch_lightning.Callback):
        pass
