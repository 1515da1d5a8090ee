"""Makes the gallery: a page with several draws of every public transform, beside the code that drew them."""

import inspect
from io import BytesIO
from typing import Any

import numpy as np
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from PIL import Image, ImageDraw

import tvdata
from tvdata import transforms as T

INTRODUCTION = """\
# Gallery

Each picture shows a generated sample on the left, and then draws of one transform. The sample's boxes, masks
and keypoints are painted on, so that you can see them follow the pixels. `dm.preview()` draws the same for
your own data.
"""
_PARTS = "[T.RandomRotation(30), T.RandomInvert(p=1)]"
# Transforms that are not listed are shown with their defaults, and with `p=1` if they take it.
ARGUMENTS = {
    "Batched": "lambda images: images.round()",
    "CenterClip": "5",
    "CenterCrop": "80",
    "CLAHE": "clip_limit=(4, 40), p=1",
    "CoarseDropout": "num_holes_range=(3, 6), p=1",
    "ColorJitter": "0.5, 0.5, 0.5, 0.1",
    "Compose": _PARTS,
    "CopyPaste": "p=1, p_object=0",
    "CropToBox": "(96, 72), degrees=20",
    "ElasticTransform": "alpha=100",
    "GaussianBlur": "9, sigma=(0.5, 3)",
    "JPEG": "(2, 20)",
    "Letterbox": "128, fill=0.45",
    "MotionBlur": "blur_limit=(7, 15), p=1",
    "OpticalDistortion": "distort_limit=0.8, p=1",
    "Pad": '24, padding_mode="reflect"',
    "PerSample": 'lambda sample: sample | {"image": 255 - sample["image"]}',
    "RandomAdjustSharpness": "8, p=1",
    "RandomAffine": "20, translate=(0.1, 0.1), scale=(0.7, 1.3), shear=10",
    "RandomApply": _PARTS,
    "RandomChoice": _PARTS,
    "RandomClip": "5, step=2",
    "RandomCrop": "80",
    "RandomGamma": "(0.4, 2.5), p=1",
    "RandomOrder": _PARTS,
    "RandomPosterize": "2, p=1",
    "RandomResize": "16, 64",
    "RandomResizedCrop": "96",
    "RandomRotation": "45",
    "RandomShortestSize": "[24, 48, 96]",
    "RandomSolarize": "0.5, p=1",
    "Resize": "(48, 48)",
    "SanitizeBoundingBoxes": "min_size=40",
    "ScaleJitter": "(64, 64), scale_range=(0.3, 2)",
    "Schedule": "{0: [T.RandomRotation(30)], 10: []}",
    "Views": '{"large": [T.RandomResizedCrop(96)], "small": [T.RandomResizedCrop(48, scale=(0.1, 0.3))]}',
}
SKIES = [(110, 170, 235), (240, 170, 120), (70, 70, 140), (190, 200, 205)]


class Landscapes:
    """A house and a tree under a sky, with their boxes, masks and a keypoint at the top of each."""

    classes = ("house", "tree")

    def __len__(self) -> int:
        return len(SKIES)

    def __getitem__(self, index: int) -> dict[str, Any]:
        height, width, zoom = 120, 160, 4
        shade = np.linspace(0.75, 1.05, height * zoom)[:, None, None]
        sky = np.broadcast_to(shade * SKIES[index], (height * zoom, width * zoom, 3))
        image = Image.fromarray(sky.clip(0, 255).astype(np.uint8))
        pen = ImageDraw.Draw(image)
        pen.circle((zoom * (138 - 30 * index), zoom * 18), zoom * 10, (255, 230, 120))
        for stripe in range(8):
            colour = (70 + 20 * (stripe % 2), 150 - 6 * stripe, 60)
            pen.rectangle((0, zoom * (80 + 5 * stripe), zoom * width, zoom * height), colour)
        house = np.array([(45, 30), (78, 58), (70, 58), (70, 98), (20, 98), (20, 58), (12, 58)])
        tree = np.array([(115, 42), (131, 88), (118, 88), (118, 102), (112, 102), (112, 88), (99, 88)])
        shift = np.array([14 * index, 0])
        outlines = [house + shift, tree + np.array([-28 * index if index > 1 else 8 * index, 3 * index])]
        masks = []
        for outline, colour in zip(outlines, [(205, 95, 70), (25, 95, 50)], strict=True):
            pen.polygon((zoom * outline).ravel().tolist(), colour)
            mask = Image.new("1", (width, height))
            ImageDraw.Draw(mask).polygon(outline.ravel().tolist(), 1)
            masks.append(np.array(mask))
        pen.rectangle((zoom * (np.array([(28, 68), (44, 82)]) + shift)).ravel().tolist(), (250, 245, 220))
        return {
            "image": np.array(image.reduce(zoom)),
            "boxes": np.array([[*each.min(0), *each.max(0)] for each in outlines], np.float32),
            "labels": np.arange(2),
            "masks": np.stack(masks),
            "keypoints": np.array([[[*each[0], 2]] for each in outlines], np.float32),
        }


def panned() -> list[dict[str, Any]]:
    """Return one sample, whose clip moves across a landscape."""
    image = Landscapes()[0]["image"]
    return [{"clip": np.stack([image[:, left : left + 80] for left in range(0, 81, 4)])}]


def calls() -> dict[str, str]:
    """Return the code that builds each public transform."""
    found = {}
    for name in sorted(T.__all__, key=str.lower):
        kind = getattr(T, name)
        if inspect.isclass(kind) and issubclass(kind, T.Transform) and not inspect.isabstract(kind):
            p = inspect.signature(kind).parameters.get("p")
            found[name] = f"T.{name}({ARGUMENTS.get(name, 'p=1' if p and p.default != 1 else '')})"
    return found


def picture(call: str) -> bytes:
    transform = eval(call)
    clips = isinstance(transform, T.RandomClip | T.CenterClip)
    data = tvdata.DataModule(
        train=panned() if clips else Landscapes(),
        fields={"clip": "clip"} if clips else None,
        train_transforms=[transform],
        batch_size=len(SKIES) if isinstance(transform, T.Mixing) else 1,  # Alone, draws may differ in size.
        num_workers=0,
        seed=0,
        backend="torch",  # It needs no compiling.
    )
    data.preview(samples=[0], draws=2 if clips else None, size=160).save(file := BytesIO(), "PNG")
    return file.getvalue()


def on_files(files: Files, config: MkDocsConfig) -> None:
    parts = [INTRODUCTION]
    for name, call in calls().items():
        files.append(File.generated(config, f"gallery/{name}.png", content=picture(call)))
        parts.append(f"## {name}\n\n```python\n{call}\n```\n\n![Draws of {name}](gallery/{name}.png)\n")
        parts.append(f"See [the arguments of {name}][tvdata.transforms.{name}].\n")
    files.append(File.generated(config, "gallery.md", content="\n".join(parts)))
