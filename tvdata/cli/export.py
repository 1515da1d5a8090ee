"""`tvdata export`: writes a checkpoint's model, with its preprocessing in front, as one ONNX graph."""

import json
import logging
import warnings
from importlib.util import find_spec

import torch
from omegaconf import DictConfig
from torch import Tensor, nn

from tvdata.cli import outputs
from tvdata.cli.classifier import Classifier
from tvdata.cli.trained import Trained
from tvdata.errors import install
from tvdata.pipeline import Pipeline

_EXAMPLE = (307, 401)  # The size of the images that are traced, unless the model takes no other.


class _Served(nn.Module):
    def __init__(self, preprocessing: nn.Module, model: Classifier) -> None:
        super().__init__()
        self.preprocessing, self.model = preprocessing, model

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        result = self.model(self.preprocessing(image))
        return (result,) if self.model.regression else (result, self.model.scores(result))


def run(cfg: DictConfig) -> None:
    """Write the graph, and say what it takes and gives."""
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise ImportError(f"Exporting needs onnx and onnxscript. {install('export')}")
    file = outputs.destination("export.file", cfg.export.file, "model.onnx")
    trained = Trained(cfg)
    trained.settings["memory_format"] = "contiguous"
    pipeline = Pipeline(**trained.settings)
    model, names = trained.model, ["values"] if trained.model.regression else ["logits", "scores"]
    served = _Served(pipeline.to_module("image"), model).eval()
    channels = len(trained.mode) if trained.mode else model.channels
    example = torch.zeros(2, channels, *_EXAMPLE, dtype=torch.uint8)
    with torch.no_grad():
        served(example)  # The exporter would bury a mistake in the settings under its own report.

    logging.disable(logging.WARNING)  # The exporter's notes on its own passes.
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            free = ({0: "batch", 2: "height", 3: "width"},)
            program = torch.onnx.export(
                served, (example,), output_names=names, dynamic_shapes=free, dynamo=True, verbose=False
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise ValueError(
            f"torch cannot export this model ({cause}). If the size of its input varies, end the evaluation "
            "transforms with a crop."
        ) from error
    finally:
        logging.disable(logging.NOTSET)
    assert program is not None
    task = "regression" if model.regression else "multi-label" if model.multi_label else "single-label"
    program.model.metadata_props.update(classes=json.dumps(trained.classes), task=task)
    with outputs.replacing(file) as draft:
        program.save(draft)
    shape = ", ".join(map(str, program.model.graph.inputs[0].shape or ()))
    print(f"input: image, uint8 ({shape})")
    print(f"outputs: {' and '.join(names)}, float32 (batch, {len(trained.classes)})")
    print(f"model: {file}")
