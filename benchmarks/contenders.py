"""A recipe in each library, from decoded pixels to a normalised float32 batch on the device.

All return a dict like tvdata's: masks are stacked as int64, and boxes and labels are padded.
Peers are imported where they are used, so that a missing one is only left out.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

import tvdata
from benchmarks.harness import Run
from benchmarks.recipes import Recipe, Steps
from benchmarks.workload import Workload
from tvdata import transforms as T
from tvdata.engine import Engine
from tvdata.fields import parse_normalize

IMAGENET = parse_normalize("imagenet")

Sample = dict[str, Any]


def tvdata_name(device: torch.device) -> str:
    """Return tvdata's name in a table, with the backend that `"auto"` settles on."""
    return f"tvdata ({Engine([]).backend_name(device)})"


def tvdata_batch(steps: Steps, work: Workload, images: list[Any] | None = None) -> Run:
    """Plan, pack, transfer and render `images`, by default the workload's."""
    pipeline = tvdata.Pipeline(steps(T, work.size), normalize="imagenet")
    listed = work.samples(images or work.photos)
    samples = listed if images or work.stacked is None else {"image": work.stacked}
    return lambda: pipeline(samples, device=work.device)


def tvdata_rendering(steps: Steps, work: Workload) -> Run:
    """Render a batch that is already packed and on the device."""
    engine = Engine(steps(T, work.size), normalize="imagenet")
    packed = engine.pack(work.samples(work.photos), indices=range).to(work.device)
    return lambda: engine.finish(packed)


def _collate(samples: list[Sample], device: torch.device) -> Sample:
    """Return the batch of transformed samples, whose values are tensors or arrays."""
    batch = {}
    for key in samples[0]:
        values = [torch.as_tensor(sample[key]) for sample in samples]
        if key in ("image", "mask"):
            batch[key] = torch.stack(values).to(device)
        else:
            batch[key] = pad_sequence(values, batch_first=True).to(device)
    if "boxes" in batch:
        counts = torch.tensor([len(sample["boxes"]) for sample in samples], device=device)
        batch["instance_valid"] = torch.arange(batch["boxes"].shape[1], device=device) < counts[:, None]
    return batch | {key: batch[key].long() for key in ("mask", "labels") if key in batch}


def torchvision_ending(pil: bool, normalize: bool = True) -> list[Any]:
    """Return torchvision's steps from an augmented image to a float32 tensor."""
    from torchvision.transforms import v2

    steps = [*([v2.PILToTensor()] if pil else []), v2.ToDtype(torch.float32, scale=True)]
    return [*steps, v2.Normalize(IMAGENET.mean, IMAGENET.std, inplace=True)] if normalize else steps


def _torchvision(steps: Steps, work: Workload, *, pil: bool) -> Run:
    """Transform each sample on its own, for its own draws, and keep to uint8 until the end."""
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    transform = v2.Compose(steps(v2, work.size))
    finish = v2.Compose(torchvision_ending(pil))
    samples = work.samples(work.pil_images() if pil else work.tensors())
    for sample, photo in zip(samples, work.photos, strict=True):
        if "mask" in sample:
            sample["mask"] = tv_tensors.Mask(sample["mask"])
        if "boxes" in sample:
            size = photo.shape[:2]
            sample["boxes"] = tv_tensors.BoundingBoxes(sample["boxes"], format="XYXY", canvas_size=size)
            sample["labels"] = torch.from_numpy(sample["labels"])

    def one(sample: Sample) -> Sample:
        sample = transform(sample if pil else {key: value.to(work.device) for key, value in sample.items()})
        return sample | {"image": finish(sample["image"])}

    return lambda: _collate([one(sample) for sample in samples], work.device)


def _kornia(steps: Steps, work: Workload) -> Run:
    """Transform the whole batch at once, from the point where its images have one size."""
    from kornia import augmentation as K

    first, *others = steps(K, work.size)
    rest = torch.nn.Sequential(*others, K.Normalize(IMAGENET.mean, IMAGENET.std)).to(work.device)
    first = first.to(work.device)
    parts = [tensor[None] for tensor in work.tensors()] if work.stacked is None else [work.stacked]

    @torch.inference_mode()
    def run() -> Sample:
        sized = [first(part.to(work.device).float().div_(255)) for part in parts]
        return {"image": rest(torch.cat(sized) if len(sized) > 1 else sized[0])}

    return run


def _kornia_with_targets(steps: Steps, work: Workload) -> Run:
    """Transform each sample on its own. Kornia leaves clipping and dropping boxes to its caller."""
    from kornia import augmentation as K

    samples = [
        {key: torch.as_tensor(value) for key, value in sample.items()}
        for sample in work.samples(work.tensors())
    ]
    key, kind = ("mask", "mask") if "mask" in samples[0] else ("boxes", "bbox_xyxy")
    transform = K.AugmentationSequential(*steps(K, work.size), data_keys=["input", kind]).to(work.device)
    normalize = K.Normalize(IMAGENET.mean, IMAGENET.std).to(work.device)

    def one(sample: Sample) -> Sample:
        image, target = (sample[name].to(work.device).float()[None] for name in ("image", key))
        image, target = transform(image.div_(255), target[None] if key == "mask" else target)
        if key == "mask":
            return {"image": image[0], "mask": target[0, 0]}
        boxes = target[0].clamp(0, work.size)
        kept = (boxes[:, 2:] - boxes[:, :2] >= 1).all(1)
        return {"image": image[0], "boxes": boxes[kept], "labels": sample["labels"].to(work.device)[kept]}

    @torch.inference_mode()
    def run() -> Sample:
        batch = _collate([one(sample) for sample in samples], work.device)
        return batch | {"image": normalize(batch["image"])}

    return run


def _albumentations(steps: Steps, work: Workload) -> Run:
    """Keep to uint8 until the end, and stack without transposing, which gives a channels-last batch."""
    import albumentations as A

    samples = work.samples(work.photos)
    boxed = "boxes" in samples[0]
    transform = A.Compose(
        [*steps(A, work.size), A.Normalize(IMAGENET.mean, IMAGENET.std)],
        bbox_params=A.BboxParams("pascal_voc", min_width=1, min_height=1) if boxed else None,
        seed=0,
    )

    def one(image: np.ndarray, **targets: np.ndarray) -> Sample:
        if not boxed:
            return dict(transform(image=image, **targets))
        rows = np.column_stack([targets["boxes"], targets["labels"]])
        done = transform(image=image, bboxes=rows)
        rows = np.asarray(done["bboxes"], np.float32).reshape(-1, 5)
        return {"image": done["image"], "boxes": rows[:, :4], "labels": rows[:, 4]}

    def run() -> Sample:
        done = [one(**sample) for sample in samples]
        images = torch.from_numpy(np.stack([sample.pop("image") for sample in done]))
        return _collate(done, work.device) | {"image": images.permute(0, 3, 1, 2).to(work.device)}

    return run


def everyone(recipe: Recipe, work: Workload) -> dict[str, Callable[[], Run]]:
    """Return the contenders of every library that can follow `recipe`, tvdata first."""
    libraries: dict[str, tuple[Callable[[Steps, Workload], Run], Steps | None]] = {
        tvdata_name(work.device): (tvdata_batch, recipe.tvdata),
        "torchvision, PIL": (partial(_torchvision, pil=True), recipe.tvdata),
        "torchvision, uint8 tensor": (partial(_torchvision, pil=False), recipe.tvdata),
        "Kornia (no antialiasing)": (_kornia_with_targets if recipe.targets else _kornia, recipe.kornia),
        "Albumentations (no antialiasing)": (_albumentations, recipe.albumentations),
    }
    return {name: partial(prepare, steps, work) for name, (prepare, steps) in libraries.items() if steps}
