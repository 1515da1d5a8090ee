"""The engine for use without Lightning."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch

from tvdata import arguments, preprocessing
from tvdata.engine import Engine
from tvdata.exporting import to_module
from tvdata.io import storage
from tvdata.io.bands import bands_of
from tvdata.io.files import ENCODED, ImageFile
from tvdata.samples import columns
from tvdata.samples.values import Columns


class Pipeline:
    """Turns samples into an augmented batch, as `DataModule` does, but without Lightning.

    ```python
    pipeline = tvdata.Pipeline([T.Resize(256), T.CenterCrop(224)], normalize="imagenet")
    images = pipeline([{"image": "photos/cat/0.jpg"}, {"image": "photos/dog/1.jpg"}])["image"]
    ```

    Args:
        transforms: A list of transforms, or a mapping of names to transforms in which `None` turns an entry
            off.
        fields: The kind of each key of a sample, such as `{"depth": "dense"}`. In place of a kind, you can
            give a mapping that holds `kind` and its options.
        normalize: `"imagenet"`, a mapping with `mean` and `std`, or `None` to leave values in 0..1.
        memory_format: The layout of the images in memory, `"channels_last"` or `"contiguous"`.
        dtype: The dtype of the images in a batch. By default it is float32.
        seed: Together with the epoch and a sample's index, the seed decides all of that sample's draws.
        backend: The kernels that render the batches: `"triton"`, `"numba"`, `"torch"`, or `"auto"` for the
            fastest that work on the device.

    Attributes:
        classes: The class names of the training run if the pipeline comes from `from_checkpoint`, and
            otherwise `None`.
    """

    classes: list[Any] | None = None
    _reading: Mapping[str, Any] | None = None  # The `mode` and `bands` of the training sources.

    def __init__(
        self,
        transforms: Any,
        *,
        fields: Mapping[str, Any] | None = None,
        normalize: str | Mapping[str, Any] | None = None,
        memory_format: str | torch.memory_format = "channels_last",
        dtype: str | torch.dtype | None = None,
        seed: int = 0,
        backend: str = "auto",
    ) -> None:
        self._engine = Engine(
            transforms,
            fields=fields,
            normalize=normalize,
            memory_format=memory_format,
            dtype=dtype,
            seed=seed,
            backend=backend,
        )
        self._seen = 0

    @classmethod
    def from_checkpoint(cls, path: str | os.PathLike[str] | Mapping[str, Any], **options: Any) -> Self:
        """Return the evaluation pipeline of the run that wrote a checkpoint, with its `classes`.

        Images that you pass as paths or bytes are read in the `mode` of that run's source. No code from the
        file runs: it is loaded with `weights_only=True`, and only tvdata's own transforms are built.

        Args:
            path: The checkpoint's path or URL, or what `torch.load` returned for it.
            options: Arguments of `Pipeline` that replace the saved ones, such as `transforms` or `dtype`.

        Raises:
            ValueError: If the checkpoint holds no preprocessing, or names a transform that is not tvdata's.
        """
        if isinstance(path, Mapping):
            state = preprocessing.data_state(path, "The checkpoint")
        else:
            name = f"'{storage.redact(os.fspath(path))}'"
            state = preprocessing.data_state(preprocessing.load("path", path), name)
        recorded = state["preprocessing"]
        pipeline = cls(**{"seed": state["seed"], **preprocessing.restore(recorded, **options)})
        pipeline.classes = recorded["classes"]
        pipeline._reading = {name: recorded[name] for name in ("mode", "bands") if name in recorded}
        return pipeline

    def to_module(self, key: str | None = None) -> torch.nn.Module:
        """Return plain torch operations that turn uint8 `(B, C, H, W)` images into the model's input.

        The module can be exported with `torch.export` or to ONNX, with a dynamic batch size, height and
        width.

        Args:
            key: The image field whose steps and normalisation the module applies. By default it is the only
                one that is declared, or else `"image"`.

        Raises:
            ValueError: If a transform is random, or does more than resize, crop, pad, flip or change the
                number of channels. The message names it.
        """
        return to_module(self._engine, key)

    def __call__(
        self,
        samples: Sequence[Any] | Mapping[str, Any],
        *,
        indices: Sequence[int] | torch.Tensor | None = None,
        epoch: int = 0,
        device: str | torch.device | None = None,
    ) -> dict[str, Any]:
        """Transform `samples`, and return them as one batch.

        Args:
            samples: A list of dicts or tuples, or one dict of stacked tensors.
            indices: The index of each sample, which decides its draws. By default the pipeline numbers the
                samples as they come, so every call makes new draws.
            epoch: The epoch. Each has different draws, and a `Schedule` picks its transforms by it.
            device: The device that renders the batch. By default it is the one that holds the stacked
                tensors, or else the CPU.
        """
        if device is None:
            stacked = samples.values() if isinstance(samples, Mapping) else ()
            devices = [value.device for value in stacked if isinstance(value, torch.Tensor)]
            device = next((each for each in devices if each.type != "cpu"), "cpu")
        device = torch.device(device)
        packed = self._engine.pack(
            self._with_files(samples) if self._reading else samples,
            indices=self._count if indices is None else indices,
            epoch=arguments.integer("epoch", epoch, 0),
            target=self._engine.target(device, at_once=True),
        )
        return self._engine.finish(packed.to(device))

    def __repr__(self) -> str:
        return f"Pipeline({list(self._engine.transforms.values())})"

    def _with_files(self, samples: Any) -> Columns:
        """Return the samples with each image that is a path or bytes as a file, read as in training."""
        values, _ = columns.gather(samples, self._engine.fields)
        files, reading = (str, os.PathLike, *ENCODED), self._reading or {}

        def opened(key: str, each: Any) -> ImageFile:
            return ImageFile(each, reading["mode"], bands_of(reading.get("bands"), key))

        images = {
            key: [opened(key, each) if isinstance(each, files) else each for each in values[key]]
            for key, field in columns.classify(values, self._engine.fields).items()
            if field.kind == "image" and isinstance(values[key], list)
        }
        return Columns(values | images)

    def _count(self, samples: int) -> range:
        self._seen += samples
        return range(self._seen - samples, self._seen)
