"""A recipe in each library, from decoded pixels to a normalised float32 batch on the device.

Peers are imported where they are used, so that a missing one is only left out.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

import tvdata
from benchmarks.harness import Run
from benchmarks.recipes import Recipe, Steps
from benchmarks.workload import Workload
from tvdata import transforms as T
from tvdata.engine import Engine
from tvdata.fields import parse_normalize

_IMAGENET = parse_normalize("imagenet")


def tvdata_name(device: torch.device) -> str:
    """Return tvdata's name in a table, with the backend that `"auto"` settles on."""
    return f"tvdata ({Engine([]).backend_name(device)})"


def tvdata_batch(steps: Steps, work: Workload, images: list[Any] | None = None) -> Run:
    """Plan, pack, transfer and render `images`, by default the workload's."""
    pipeline = tvdata.Pipeline(steps(T, work.size), normalize="imagenet")
    listed = [{"image": image} for image in images or work.photos]
    samples = listed if images or work.stacked is None else {"image": work.stacked}
    return lambda: pipeline(samples, device=work.device)["image"]


def tvdata_rendering(steps: Steps, work: Workload) -> Run:
    """Render a batch that is already packed and on the device."""
    engine = Engine(steps(T, work.size), normalize="imagenet")
    packed = engine.pack([{"image": photo} for photo in work.photos], indices=range).to(work.device)
    return lambda: engine.finish(packed)["image"]


def _torchvision(steps: Steps, work: Workload, *, pil: bool) -> Run:
    """Transform each sample on its own, for its own draws, and keep to uint8 until the end."""
    from torchvision.transforms import v2

    ending = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(_IMAGENET.mean, _IMAGENET.std, True)]
    transform = v2.Compose([*steps(v2, work.size), *([v2.PILToTensor()] if pil else []), *ending])
    if pil:
        images = work.pil_images()
        return lambda: torch.stack([transform(image) for image in images]).to(work.device)
    tensors = work.tensors()
    return lambda: torch.stack([transform(tensor.to(work.device)) for tensor in tensors])


def _kornia(steps: Steps, work: Workload) -> Run:
    """Transform the whole batch at once, from the point where its images have one size."""
    from kornia import augmentation as K

    first, *others = steps(K, work.size)
    rest = torch.nn.Sequential(*others, K.Normalize(_IMAGENET.mean, _IMAGENET.std)).to(work.device)
    first = first.to(work.device)
    parts = [tensor[None] for tensor in work.tensors()] if work.stacked is None else [work.stacked]

    @torch.inference_mode()
    def run() -> Any:
        sized = [first(part.to(work.device).float().div_(255)) for part in parts]
        return rest(torch.cat(sized) if len(sized) > 1 else sized[0])

    return run


def _albumentations(steps: Steps, work: Workload) -> Run:
    """Keep to uint8 until the end, and stack without transposing, which gives a channels-last batch."""
    import albumentations as A

    transform = A.Compose([*steps(A, work.size), A.Normalize(_IMAGENET.mean, _IMAGENET.std)], seed=0)

    def run() -> torch.Tensor:
        batch = np.stack([transform(image=photo)["image"] for photo in work.photos])
        return torch.from_numpy(batch).permute(0, 3, 1, 2).to(work.device)

    return run


def everyone(recipe: Recipe, work: Workload) -> dict[str, Callable[[], Run]]:
    """Return the contenders of every library that can follow `recipe`, tvdata first."""
    torchvision = recipe.torchvision or recipe.tvdata
    libraries: dict[str, tuple[Callable[[Steps, Workload], Run], Steps | None]] = {
        tvdata_name(work.device): (tvdata_batch, recipe.tvdata),
        "torchvision, PIL": (partial(_torchvision, pil=True), torchvision),
        "torchvision, uint8 tensor": (partial(_torchvision, pil=False), torchvision),
        "Kornia (no antialiasing)": (_kornia, recipe.kornia),
        "Albumentations (no antialiasing)": (_albumentations, recipe.albumentations),
    }
    return {name: partial(prepare, steps, work) for name, (prepare, steps) in libraries.items() if steps}
