"""Lightning callbacks."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from lightning.fabric.utilities.cloud_io import get_filesystem
from lightning.pytorch import LightningModule, Trainer
from PIL import Image
from torch.nn.parameter import is_lazy

from tvdata.arguments import integer
from tvdata.combined import Combined
from tvdata.datamodule import DataModule, prepared
from tvdata.preview.drawing import check_options
from tvdata.trainer.packages import BaseCallback, both


class ChannelsLast(BaseCallback):
    """Converts the model's 4-D weights and buffers to channels-last, the layout of tvdata's batches.

    ```python
    trainer = L.Trainer(callbacks=[tvdata.ChannelsLast()])
    ```

    If the data module declares a `clip` field, 5-D weights become `channels_last_3d` too. The conversion
    happens before the optimiser and DDP see the weights, and includes layers that are made in `setup` or
    `configure_model`. No value changes, so checkpoints load with or without this callback.
    """

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        """Arrange for the conversion to follow `configure_model`."""
        # No callback hook lies between `configure_model` and the strategy's setup, so this stands in for
        # that method for one call.
        configure_model = pl_module.configure_model

        def configure_and_convert() -> None:
            self._withdraw(pl_module)
            configure_model()
            _convert(pl_module, getattr(trainer, "datamodule", None))

        vars(pl_module)["configure_model"] = configure_and_convert

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        """Leave the model's own `configure_model` in place."""
        self._withdraw(pl_module)

    @staticmethod
    def _withdraw(pl_module: LightningModule) -> None:
        vars(pl_module).pop("configure_model", None)


def _convert(module: torch.nn.Module, data: object) -> None:
    # `module.to(memory_format=...)` fails on a model with both 4-D and 5-D weights.
    tensors = [each for each in chain(module.parameters(), module.buffers()) if not is_lazy(each)]
    formats = {4: torch.channels_last}
    if any(each.dim() == 5 for each in tensors) and has_clips(data):
        formats[5] = torch.channels_last_3d
    for tensor in tensors:
        if tensor.dim() in formats:
            tensor.data = tensor.data.to(memory_format=formats[tensor.dim()])


def has_clips(data: object) -> bool:
    """Tell whether `data` is a data module of tvdata's that declares a `clip` field."""
    if isinstance(data, Combined):
        return any(map(has_clips, data.members.values()))
    if not isinstance(data, DataModule):
        return False
    factory = prepared(data)[0]
    fields = (field for key in factory.build().parts for field in factory.fields_of(key).values())
    return any(field.kind == "clip" for field in fields)


class LogPreview(BaseCallback):
    """Sends the data module's `preview()` to the Trainer's loggers when training starts, on rank 0.

    ```python
    trainer = L.Trainer(callbacks=[tvdata.LogPreview(every_n_epochs=10)])
    ```

    TensorBoard, MLflow and any logger with a `log_image` method, such as Weights & Biases, get the picture
    under `preview/SPLIT`. If the Trainer has none of these, the picture is saved in the log folder as
    `preview/SPLIT-epoch-N.png`. With a `Combined`, each member that has the split gets its own picture, under
    `preview/MEMBER/SPLIT`.

    Args:
        split: The split to show.
        samples: The number of samples to show, or their indices.
        draws: The number of augmentations per sample. The default is that of `DataModule.preview`.
        size: The longer side of each image, in pixels.
        every_n_epochs: If given, a picture is also sent at the start of each epoch whose number is a multiple
            of this.
    """

    def __init__(
        self,
        split: str = "train",
        *,
        samples: int | Sequence[int] = 4,
        draws: int | None = None,
        size: int = 224,
        every_n_epochs: int | None = None,
    ) -> None:
        check_options(samples, draws, size)
        self._split, self._due = split, False
        self._options: dict[str, Any] = {"samples": samples, "draws": draws, "size": size}
        self._every = None if every_n_epochs is None else integer("every_n_epochs", every_n_epochs, 1)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Check on every rank that there is something to show."""
        self._shown(trainer)
        self._due = True

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Send a preview of this epoch's draws, if one is due."""
        epoch = trainer.current_epoch
        due, self._due = self._due or (self._every and epoch % self._every == 0), False
        if not due or not trainer.is_global_zero:
            return
        for key, data in self._shown(trainer).items():
            picture = data.preview(self._split, epoch=epoch, device=pl_module.device, **self._options)
            self._log(trainer, picture, key, epoch)

    def _shown(self, trainer: Trainer) -> dict[str, DataModule]:
        data = getattr(trainer, "datamodule", None)
        if isinstance(data, Combined):
            return {f"preview/{name}/{self._split}": each for name, each in data._having(self._split).items()}
        if not isinstance(data, DataModule):
            raise TypeError("LogPreview needs a tvdata.DataModule. Call trainer.fit(model, datamodule=dm).")
        prepared(data)[0].keys(self._split)
        return {f"preview/{self._split}": data}

    @staticmethod
    def _log(trainer: Trainer, picture: Image.Image, key: str, epoch: int) -> None:
        file = f"{key}-epoch-{epoch}.png"
        sent = [_send(logger, picture, key, file, trainer.global_step) for logger in trainer.loggers]
        if not any(sent):
            # `trainer.log_dir` would wait for the other ranks.
            path = f"{getattr(trainer.logger, 'log_dir', None) or trainer.default_root_dir}/{file}"
            files = get_filesystem(path)
            files.makedirs(path.rpartition("/")[0], exist_ok=True)
            with files.open(path, "wb") as stream:
                picture.save(stream, "PNG")


def _send(logger: Any, picture: Image.Image, key: str, file: str, step: int) -> bool:
    """Log a picture, and return whether the logger takes pictures."""
    if isinstance(logger, both("loggers", "TensorBoardLogger")):
        logger.experiment.add_image(key, np.array(picture), step, dataformats="HWC")
    elif isinstance(logger, both("loggers", "MLFlowLogger")):
        logger.experiment.log_image(logger.run_id, picture, file)
    elif hasattr(logger, "log_image"):
        logger.log_image(key=key, images=[picture], step=step)
    else:
        return False
    return True
