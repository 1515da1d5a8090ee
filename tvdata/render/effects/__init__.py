"""The steps on whole images, as torch functions that take all samples that drew them at once.

They are the specification, and what a GPU runs. Their operations do not grow in number with the batch, and
none waits for the device.
"""

import torch

from tvdata.plan.steps import Opcode
from tvdata.plan.table import Launch
from tvdata.render.effects import blur, clahe, jpeg
from tvdata.render.effects.images import Images

_FUNCTIONS = {
    Opcode.CONVOLVE: blur.convolve,
    Opcode.MEDIAN: blur.median,
    Opcode.JPEG: jpeg.compress,
    Opcode.CLAHE: clahe.equalise,
}


def apply(launch: Launch, source: torch.Tensor) -> None:
    """Run a launch's effects in place on its input."""
    for effect in launch.effects:
        if launch.floats[:, effect.at].any():
            images = Images(launch, effect, source)
            images.write(_FUNCTIONS[effect.code](images))
