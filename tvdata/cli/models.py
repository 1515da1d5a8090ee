"""The options of the `model` group. Their checkpoints hold the class names, as `hparams.classes`."""

from difflib import get_close_matches
from itertools import pairwise
from typing import Any

from torch import nn

from tvdata.arguments import height_width, integer
from tvdata.cli.classifier import Classifier
from tvdata.errors import install

__all__ = ["Classifier", "SmallClassifier", "TimmClassifier"]


class SmallClassifier(Classifier):
    """Five convolutions and a linear layer, for images of any size.

    Args:
        classes: The class names, in the order of the labels.
        width: The number of features of the first convolution. The last has four times as many.
        channels: The number of channels of the images.
        **training: The other arguments of `Classifier`.
    """

    def __init__(self, classes: list[str], *, width: int = 16, channels: int = 3, **training: Any) -> None:
        width, channels = integer("width", width, 1), integer("channels", channels, 1)
        layers: list[nn.Module] = []
        features = (channels, width, 2 * width, 2 * width, 4 * width, 4 * width)
        for (before, after), stride in zip(pairwise(features), (1, 2, 1, 2, 1), strict=True):
            layers += [nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU()]
        head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(features[-1], len(classes))
        super().__init__(nn.Sequential(*layers, *head), channels=channels, **training)
        self.save_hyperparameters()


class TimmClassifier(Classifier):
    """Any model from timm, with a new head for the classes.

    Args:
        classes: The class names, in the order of the labels.
        name: The model's name, as `timm.create_model` takes it.
        pretrained: Whether to download the model's pretrained weights and start from them.
        size: The size of the images. Only models that are built for one size use it, as most transformers
            are.
        options: Further arguments of `timm.create_model`, such as `drop_path_rate`.
        channels: The number of channels of the images.
        **training: The other arguments of `Classifier`.
    """

    def __init__(
        self,
        classes: list[str],
        *,
        name: str,
        pretrained: bool = False,
        size: int | list[int] | None = None,
        options: dict[str, Any] | None = None,
        channels: int = 3,
        **training: Any,
    ) -> None:
        try:
            import timm
        except ModuleNotFoundError as error:
            raise ImportError(f"model=timm cannot run: {error}. {install('timm')}") from error
        if ":" not in name and not timm.is_model(name):  # a colon marks a hub or a folder
            near = get_close_matches(name, timm.list_models(), n=1)
            hint = f"Did you mean {near[0]!r}? " if near else ""
            raise ValueError(f"timm has no model {name!r}. {hint}`timm.list_models()` names them all.")
        settings = {"num_classes": len(classes), "in_chans": channels, **(options or {})}
        usual = None if ":" in name else timm.get_pretrained_cfg(name)
        if size is not None and usual and usual.fixed_input_size:
            height, width = height_width("size", size)
            settings.setdefault("img_size", height if height == width else (height, width))
        network = timm.create_model(name, pretrained=pretrained, **settings)
        super().__init__(network, channels=channels, **training)
        self.save_hyperparameters(ignore="pretrained")  # Loading a checkpoint must not download.
