"""Instance masks from COCO's polygons: in a mosaic beside OpenCV, and under large-scale jitter."""

import json
import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress, count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import simplejpeg
import torch
from PIL import Image
from torch.nn.utils.rnn import pad_sequence

import tvdata
from benchmarks import mosaic
from benchmarks.contenders import MEAN_255, STD_255, Sample, torchvision_ending, tvdata_name
from benchmarks.goals import Goal
from benchmarks.harness import Case, Run, Section
from benchmarks.loaders import last
from benchmarks.workload import Workload, generated_targets
from tvdata import transforms as T

STRIDE, _PHOTOS, _JITTER_BATCH = 4, 16, 4
_FRACTION_BITS = 4
_SECTION = Section(
    "Instance masks",
    f"{_PHOTOS} photos from COCO with their polygons, or without `TVDATA_TEST_DATA` generated ones. The "
    f"mosaic starts from decoded photos, and gives each object a plane at stride {STRIDE}, into which OpenCV "
    f"fills its polygons. Large-scale jitter starts from JPEG files, in batches of {_JITTER_BATCH}: a resize "
    "by 0.1 to 2, a crop, a flip, a box filter and normalisation, with masks at full size. There "
    "torchvision leaves each sample's masks in a tensor of their own, while tvdata also pads them to a "
    "batch. Tuned, torchvision decodes with simplejpeg into a batch that it uses again.",
)


def _generated(photo: np.ndarray, seed: int) -> list[dict[str, Any]]:
    """Return COCO annotations of a wavy outline in each generated box."""
    turn, targets = np.linspace(0, 2 * np.pi, 24, endpoint=False), generated_targets(seed, *photo.shape[:2])
    shape = np.column_stack([np.cos(turn), np.sin(turn)]) * (0.4 + 0.1 * np.cos(4 * turn))[:, None] + 0.5
    return [
        {"bbox": [*low.tolist(), *(high - low).tolist()], "category_id": 1}
        | {"segmentation": [(low + shape * (high - low)).ravel().tolist()]}
        for low, high in targets["boxes"].reshape(-1, 2, 2)
    ]


def _annotated(work: Workload) -> list[tuple[bytes, list[dict[str, Any]]]]:
    """Return JPEG files with their objects. Crowds have no polygons, and are left out."""
    if not work.files:
        return [(simplejpeg.encode_jpeg(each), _generated(each, n)) for n, each in enumerate(work.photos)]
    root, found = Path(os.environ["TVDATA_TEST_DATA"], "coco"), []
    for split in ("train2017", "val2017"):
        document = json.loads((root / "annotations" / f"instances_{split}.json").read_text())
        objects = [each for each in document["annotations"] if not each["iscrowd"]]
        for image in document["images"]:
            if own := [each for each in objects if each["image_id"] == image["id"]]:
                found.append(((root / split / image["file_name"]).read_bytes(), own))
    return found


def _write(work: Workload, folder: Path) -> None:
    """Fill a folder with the photos, and with `coco.json` for them."""
    images, objects = [], list[dict[str, Any]]()
    for number, (jpeg, own) in enumerate(_annotated(work)[:_PHOTOS]):
        (folder / f"{number}.jpg").write_bytes(jpeg)
        height, width, *_ = simplejpeg.decode_jpeg_header(jpeg)
        images.append({"id": number, "file_name": f"{number}.jpg", "height": height, "width": width})
        for each in own:
            shape = {key: each[key] for key in ("bbox", "segmentation")}
            objects.append(shape | {"id": len(objects), "image_id": number, "category_id": 1})
    document = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "object"}]}
    (folder / "coco.json").write_text(json.dumps(document))


def _source(folder: Path) -> tvdata.sources.Coco:
    return tvdata.sources.Coco(folder, folder / "coco.json", masks=True)


def _decoded(folder: Path) -> list[Sample]:
    """Return samples with decoded images, and with masks that are not drawn yet."""
    source = _source(folder)
    return [
        {key: source.record(index)[key] for key in ("boxes", "labels", "masks")}
        | {"image": simplejpeg.decode_jpeg((folder / f"{index}.jpg").read_bytes())}
        for index in range(len(source))
    ]


def _tvdata_mosaic(work: Workload, folder: Path, size: int) -> Run:
    fields, samples = {"masks": {"stride": STRIDE}}, _decoded(folder)
    pipeline, epochs = tvdata.Pipeline(mosaic.steps(T, size), fields=fields, normalize="imagenet"), count()
    return lambda: pipeline(samples, epoch=next(epochs), device=work.device)


class _OpenCV(mosaic.OpenCV):
    """Moves all points of a tile at once, and fills the polygons of the objects that pass the filter."""

    def __init__(self, folder: Path, size: int) -> None:
        super().__init__(_decoded(folder), size, tuned=True)
        objects = json.loads((folder / "coco.json").read_text())["annotations"]
        for number, sample in enumerate(self.samples):
            shapes = [each["segmentation"] for each in objects if each["image_id"] == number]
            ends = iter(np.cumsum([len(part) // 2 for shape in shapes for part in shape]).tolist())
            sample["points"] = np.concatenate([part for shape in shapes for part in shape]).reshape(-1, 2)
            sample["parts"] = [
                [slice((end := next(ends)) - len(part) // 2, end) for part in shape] for shape in shapes
            ]
        self.polygons: list[list[list[np.ndarray]]] = []
        self.planes = np.empty(0, np.uint8)

    def objects(
        self, tiles: list[Sample], corners: list[np.ndarray], scale: np.ndarray, shift: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        boxes, kept = super().objects(tiles, corners, scale, shift)
        polygons, passes, unit = [], iter(kept.tolist()), 2**_FRACTION_BITS
        for tile, corner in zip(tiles, corners, strict=True):
            gain, offset = tile["zoom"] * scale / STRIDE, (corner * scale + shift) / STRIDE - 0.5
            points = (tile["points"] * (unit * gain) + unit * offset).astype(np.int32)
            polygons += [[points[part] for part in parts] for parts in compress(tile["parts"], passes)]
        self.polygons.append(polygons)
        return boxes, kept

    def __call__(self) -> Sample:
        self.polygons.clear()
        batch, side = super().__call__(), self.size // STRIDE
        if len(self.planes) < (needed := batch["labels"].numel() * side**2):
            self.planes = np.empty(needed, np.uint8)
        planes = self.planes[:needed].reshape(*batch["labels"].shape, side, side)
        for own, polygons in zip(planes, self.polygons, strict=True):
            own.fill(0)
            for plane, parts in zip(own, polygons, strict=False):
                self.cv2.fillPoly(plane, parts, 1, shift=_FRACTION_BITS)
        return batch | {"masks": torch.from_numpy(planes).view(torch.bool)}


def jitter_steps(T: Any, size: int) -> list[Any]:
    """Return large-scale jitter, which torchvision and tvdata spell alike."""
    return [
        T.ScaleJitter((size, size), (0.1, 2.0)),
        T.RandomCrop(size, pad_if_needed=True),
        T.RandomHorizontalFlip(),
        T.SanitizeBoundingBoxes(),
    ]


def _tvdata_jitter(work: Workload, folder: Path, size: int) -> Run:
    data = tvdata.DataModule(
        train=_source(folder),
        train_transforms=jitter_steps(T, size),
        normalize="imagenet",
        batch_size=_JITTER_BATCH,
        num_workers=0,
    )
    epochs = count()
    return lambda: last(data.batches("train", epoch=next(epochs), device=work.device))


def _torchvision_jitter(folder: Path, size: int, *, tuned: bool) -> Run:
    """Use torchvision's own COCO dataset, which has pycocotools draw the masks."""
    from torchvision import datasets
    from torchvision.transforms import v2

    class Coco(datasets.CocoDetection):  # type: ignore[misc]
        def _load_image(self, id: int) -> Any:
            file = folder / f"{id}.jpg"
            if not tuned:
                return Image.open(file).convert("RGB")
            return torch.from_numpy(simplejpeg.decode_jpeg(file.read_bytes())).permute(2, 0, 1)

    steps = v2.Compose(jitter_steps(v2, size) + ([] if tuned else torchvision_ending(pil=True)))
    dataset = datasets.wrap_dataset_for_transforms_v2(
        Coco(folder, folder / "coco.json", transforms=steps), target_keys=("boxes", "labels", "masks")
    )
    normalize = v2.Normalize(MEAN_255, STD_255, inplace=True)
    reused = torch.empty(_JITTER_BATCH, 3, size, size)

    def batch(indices: torch.Tensor) -> Sample:
        images, targets = [], []
        for out, index in zip(reused, indices.tolist(), strict=False):
            image, target = dataset[index]
            images.append(normalize(out.copy_(image)) if tuned else image)
            targets.append(target)
        return {
            "image": reused if tuned else torch.stack(images),
            "masks": [target["masks"] for target in targets],
            **{key: pad_sequence([each[key] for each in targets], True) for key in ("boxes", "labels")},
        }

    return lambda: last(map(batch, torch.split(torch.randperm(len(dataset)), _JITTER_BATCH)))


def masks(work: Workload, mosaic_size: int = 640, jitter_size: int = 1024) -> Iterator[Case]:
    with TemporaryDirectory(prefix="tvdata-bench-") as name:
        _write(work, folder := Path(name))
        ours, photos = tvdata_name(work.device), len(_source(folder))
        contenders: dict[str, Callable[[], Run]] = {
            ours: partial(_tvdata_mosaic, work, folder, mosaic_size),
            "OpenCV, tuned (no antialiasing)": partial(_OpenCV, folder, mosaic_size),
        }
        title = f"Mosaic with masks at stride {STRIDE}, {mosaic_size} px"
        yield Case(title, contenders, photos, section=_SECTION, goals=[Goal(1, "OpenCV")])
        contenders = {
            ours: partial(_tvdata_jitter, work, folder, jitter_size),
            "torchvision": partial(_torchvision_jitter, folder, jitter_size, tuned=False),
            "torchvision, tuned": partial(_torchvision_jitter, folder, jitter_size, tuned=True),
        }
        title = f"Large-scale jitter with masks, from JPEG files, {jitter_size} px"
        yield Case(title, contenders, photos, section=_SECTION, goals=[Goal(4, "torchvision")])
