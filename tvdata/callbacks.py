"""Lightning callbacks."""

from itertools import chain

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch.nn.parameter import is_lazy


class ChannelsLast(Callback):
    """Converts the model's 4-D weights and buffers to channels-last, the layout of tvdata's batches.

    It acts before the optimiser and DDP see the weights, also on layers made in `setup` or
    `configure_model`. Values are unchanged, and checkpoints load with or without it.
    """

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        """Arrange for the conversion to follow `configure_model`."""
        # No callback hook lies between `configure_model` and the strategy's setup, so this stands in for
        # that method for one call.
        configure_model = pl_module.configure_model

        def configure_and_convert() -> None:
            self._withdraw(pl_module)
            configure_model()
            _convert(pl_module)

        vars(pl_module)["configure_model"] = configure_and_convert

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        """Leave the model's own `configure_model` in place."""
        self._withdraw(pl_module)

    @staticmethod
    def _withdraw(pl_module: LightningModule) -> None:
        vars(pl_module).pop("configure_model", None)


def _convert(module: torch.nn.Module) -> None:
    # `module.to(memory_format=...)` fails on the 5-D weights of a 3-D convolution.
    for tensor in chain(module.parameters(), module.buffers()):
        if not is_lazy(tensor) and tensor.dim() == 4:
            tensor.data = tensor.data.to(memory_format=torch.channels_last)
