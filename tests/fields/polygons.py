"""COCO files of random shapes, and the same samples with the planes that pycocotools draws."""

import json

import numpy as np
import pytest
from PIL import Image
from torch.nn.functional import max_pool2d, pad

from tests.helpers import noise
from tvdata import sources

codes = pytest.importorskip("pycocotools.mask")


def star(rng, centre, radius):
    angles = np.linspace(0, 2 * np.pi, rng.integers(4, 12), endpoint=False) + rng.random()
    reach = radius * rng.uniform(0.5, 1, len(angles))
    return (centre + np.stack([np.cos(angles), np.sin(angles)], 1) * reach[:, None]).ravel().tolist()


def write(root, count=6):
    """A source with stars that may overhang their image, overlapping pairs, RLE, and one empty image."""
    rng, images, annotations = np.random.default_rng(0), [], []
    for index in range(count):
        height, width = rng.integers(60, 90, 2).tolist()
        Image.fromarray(noise(height, width, seed=index)).save(root / f"{index}.png")
        images.append({"id": index, "file_name": f"{index}.png", "height": height, "width": width})
        for number in range(0 if index == 2 else 4):
            centre = rng.uniform(0.1, 0.9, 2) * (width, height)
            shape = [star(rng, centre + 9 * part, rng.uniform(14, 26)) for part in range(1 + (number == 1))]
            if number == 2:
                code = codes.merge(codes.frPyObjects(shape, height, width))
                shape = code | {"counts": code["counts"].decode()}
            key = len(annotations)
            annotations.append({"id": key, "image_id": index, "category_id": key, "segmentation": shape})
    categories = [{"id": each["id"], "name": f"c{each['id']}"} for each in annotations]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (root / "a.json").write_text(json.dumps(document))
    return sources.Coco(root, root / "a.json", masks=True)


def outlined(source):
    return [source.record(index) for index in range(len(source))]


def planes(source):
    return [each | {"masks": each["masks"].load()} for each in outlined(source)]


def grown(masks, pixels):
    return max_pool2d(masks.float(), 2 * pixels + 1, 1, pixels).bool() if masks.numel() else masks


def shrunk(masks, pixels):
    """The canvas's border counts as an edge."""
    return ~grown(~pad(masks, [1] * 4), pixels)[..., 1:-1, 1:-1]
