"""A recipe in each library, from decoded pixels to a normalised float32 batch on the device.

All return a dict like tvdata's: masks are stacked as int64, and boxes and labels are padded.
Peers are imported where they are used, so that a missing one is only left out.

A peer's usual form stacks a new batch every time, and pays a page fault for each of its pages. Its tuned
form writes each image into a batch that it uses again, while the image is still in the CPU's cache.
"""

import random
from collections.abc import Callable, Iterable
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

MEAN_255, STD_255 = ([255 * value for value in values] for values in (IMAGENET.mean, IMAGENET.std))
_KORNIA_CHUNK = 4  # The fastest of 1 to 16 images at a time.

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


class ReusedBatch:
    """Collates samples into the same image and mask tensors every time.

    Args:
        layout: The one in which the peer's images arrive, so that copying them transposes nothing.
        finish: Changes each float32 image in place, after it has been copied.
    """

    def __init__(
        self,
        work: Workload,
        layout: torch.memory_format = torch.contiguous_format,
        finish: Callable[[torch.Tensor], Any] | None = None,
    ) -> None:
        count, size = len(work.photos), work.size
        self.finish = finish
        self.batch = {"image": torch.empty(count, 3, size, size, memory_format=layout)}
        if "mask" in work.targets:
            self.batch["mask"] = torch.empty(count, size, size, dtype=torch.int64)

    def __call__(self, samples: Iterable[Sample]) -> Sample:
        others = []
        for index, sample in enumerate(samples):
            for key, stack in self.batch.items():
                stack[index].copy_(torch.as_tensor(sample[key]))
            if self.finish:
                self.finish(self.batch["image"][index])
            others.append({key: value for key, value in sample.items() if key not in self.batch})
        return _collate(others, torch.device("cpu")) | self.batch


def torchvision_batch(work: Workload) -> ReusedBatch:
    """Return torchvision's fastest way from uint8 images to a batch: one conversion, then `Normalize`."""
    from torchvision.transforms import v2

    return ReusedBatch(work, finish=v2.Normalize(MEAN_255, STD_255, inplace=True))


def albumentations_batch(work: Workload) -> ReusedBatch:
    """Return the fastest way that we know from Albumentations' uint8 images to a normalised batch.

    It takes a fraction of the time of the library's own `Normalize`, which would dominate a cheap step.
    """
    gain = 1 / torch.tensor(STD_255).repeat(work.size)
    bias = -torch.tensor(MEAN_255).repeat(work.size) * gain

    def normalize(image: torch.Tensor) -> None:
        lines = image.permute(1, 2, 0).view(work.size, -1)
        torch.addcmul(bias, lines, gain, out=lines)

    return ReusedBatch(work, torch.channels_last, normalize)


def seeded(compose: Any) -> Any:
    """Seed an Albumentations pipeline. Its `seed=` gives all steps the same draws, so they apply together."""
    compose.set_random_state(np.random.default_rng(0), random.Random(0))
    return compose


def torchvision_ending(pil: bool, normalize: bool = True) -> list[Any]:
    """Return torchvision's steps from an augmented image to a float32 tensor."""
    from torchvision.transforms import v2

    steps = [*([v2.PILToTensor()] if pil else []), v2.ToDtype(torch.float32, scale=True)]
    return [*steps, v2.Normalize(IMAGENET.mean, IMAGENET.std, inplace=True)] if normalize else steps


def _torchvision(steps: Steps, work: Workload, *, pil: bool, tuned: bool = False) -> Run:
    """Transform each sample on its own, for its own draws, and keep to uint8 until the end."""
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    transform = v2.Compose(steps(v2, work.size))
    finish = v2.Compose(torchvision_ending(pil))
    if tuned:
        finish = v2.functional.pil_to_tensor if pil else torch.as_tensor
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

    if tuned:
        collate = torchvision_batch(work)
        return lambda: collate(map(one, samples))
    return lambda: _collate([one(sample) for sample in samples], work.device)


def _kornia(steps: Steps, work: Workload, *, tuned: bool = False) -> Run:
    """Transform the whole batch at once, or a few images at a time, from where they have one size."""
    from kornia import augmentation as K

    first, *others = steps(K, work.size)
    rest = torch.nn.Sequential(*others, K.Normalize(IMAGENET.mean, IMAGENET.std)).to(work.device)
    first = first.to(work.device)
    images = work.tensors() if work.stacked is None else work.stacked

    def transform(chunk: list[torch.Tensor] | torch.Tensor) -> Any:
        parts = [image[None] for image in chunk] if isinstance(chunk, list) else [chunk]
        sized = [first(part.to(work.device).float().div_(255)) for part in parts]
        return rest(torch.cat(sized) if len(sized) > 1 else sized[0])

    if not tuned:
        return torch.inference_mode()(lambda: {"image": transform(images)})
    collate = ReusedBatch(work)
    chunks = [images[start : start + _KORNIA_CHUNK] for start in range(0, len(images), _KORNIA_CHUNK)]
    return torch.inference_mode()(
        lambda: collate({"image": image} for chunk in chunks for image in transform(chunk))
    )


def _kornia_with_targets(steps: Steps, work: Workload, *, tuned: bool = False) -> Run:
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

    if tuned:
        collate = ReusedBatch(work, finish=lambda image: image.copy_(normalize(image)[0]))
        return torch.inference_mode()(lambda: collate(map(one, samples)))

    @torch.inference_mode()
    def run() -> Sample:
        batch = _collate([one(sample) for sample in samples], work.device)
        return batch | {"image": normalize(batch["image"])}

    return run


def _albumentations(steps: Steps, work: Workload, *, tuned: bool = False) -> Run:
    """Keep to uint8 until the end, and stack without transposing, which gives a channels-last batch."""
    import albumentations as A

    samples = work.samples(work.photos)
    boxed = "boxes" in samples[0]
    transform = A.Compose(
        [*steps(A, work.size), *([] if tuned else [A.Normalize(IMAGENET.mean, IMAGENET.std)])],
        bbox_params=A.BboxParams("pascal_voc", min_width=1, min_height=1) if boxed else None,
    )
    seeded(transform)

    def one(image: np.ndarray, **targets: np.ndarray) -> Sample:
        if not boxed:
            return dict(transform(image=image, **targets))
        rows = np.column_stack([targets["boxes"], targets["labels"]])
        done = transform(image=image, bboxes=rows)
        rows = np.asarray(done["bboxes"], np.float32).reshape(-1, 5)
        return {"image": done["image"], "boxes": rows[:, :4], "labels": rows[:, 4]}

    if tuned:
        collate = albumentations_batch(work)
        return lambda: collate(
            done | {"image": done["image"].transpose(2, 0, 1)} for done in (one(**each) for each in samples)
        )

    def run() -> Sample:
        done = [one(**sample) for sample in samples]
        images = torch.from_numpy(np.stack([sample.pop("image") for sample in done]))
        return _collate(done, work.device) | {"image": images.permute(0, 3, 1, 2).to(work.device)}

    return run


def everyone(recipe: Recipe, work: Workload, *, on_host: bool = True) -> dict[str, Callable[[], Run]]:
    """Return the contenders of every library that can follow `recipe`, tvdata first.

    Args:
        on_host: Whether to include PIL, Albumentations and the tuned forms, which work only on the CPU.
    """
    kornia = _kornia_with_targets if recipe.targets else _kornia
    peers: dict[str, tuple[Callable[..., Run], Steps | None]] = {
        "torchvision, PIL{}": (partial(_torchvision, pil=True), recipe.tvdata if on_host else None),
        "torchvision, uint8 tensor{}": (partial(_torchvision, pil=False), recipe.tvdata),
        "Kornia{} (no antialiasing)": (kornia, recipe.kornia),
        "Albumentations{} (no antialiasing)": (_albumentations, recipe.albumentations if on_host else None),
    }
    contenders: dict[str, Callable[[], Run]] = {
        tvdata_name(work.device): partial(tvdata_batch, recipe.tvdata, work)
    }
    for name, (prepare, steps) in peers.items():
        if steps:
            contenders[name.format("")] = partial(prepare, steps, work)
            if on_host:
                contenders[name.format(", tuned")] = partial(prepare, steps, work, tuned=True)
    return contenders
