"""Pictures drawn as they are read, so that the recipes need no download."""

from typing import Any, ClassVar

import numpy as np
from PIL import Image, ImageDraw
from torch.utils.data import Dataset

Sample = dict[str, Any]


class Drawn(Dataset[Sample]):
    """`count` pictures on noisy grounds, with sides of 1 to 1.25 times `size`."""

    def __init__(self, count: int, size: int, seed: int = 0) -> None:
        self.count, self.size, self.seed = count, size, seed

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Sample:
        rng = np.random.default_rng([self.seed, range(self.count)[index]])
        height, width = (rng.uniform(1, 1.25, 2) * self.size).astype(int)
        image = Image.fromarray(rng.integers(0, 80, (height, width, 3), np.uint8))
        return {"image": image, **self.draw(image, rng)}

    def draw(self, image: Image.Image, rng: np.random.Generator) -> Sample:
        """Paint on `image`, and return its targets."""
        raise NotImplementedError


def bright(rng: np.random.Generator) -> tuple[int, ...]:
    return tuple(rng.integers(120, 256, 3).tolist())


class Objects(Drawn):
    """One to three shapes of any colour, with `boxes` and `labels`."""

    shapes = ("disc", "frame", "triangle")
    classes: tuple[str, ...] = shapes

    def draw(self, image: Image.Image, rng: np.random.Generator) -> Sample:
        labels = rng.integers(len(self.shapes), size=rng.integers(1, 4))
        sides = rng.uniform(0.3, 0.45, (len(labels), 2)) * self.size
        quarters = rng.permutation([(0, 0), (0, 1), (1, 0), (1, 1)])[: len(labels)]
        half = np.array(image.size) / 2
        corners = quarters * half + rng.random(sides.shape) * (half - sides)
        boxes = np.hstack([corners, corners + sides]).astype(int)
        for label, box in zip(labels, boxes, strict=True):
            self.paint(image, label, box, bright(rng))
        return {"boxes": boxes.astype(np.float32), "labels": labels}

    def paint(self, image: Image.Image, label: int, box: np.ndarray, ink: int | tuple[int, ...]) -> None:
        pen = ImageDraw.Draw(image)
        left, top, right, bottom = (box - (0, 0, 1, 1)).tolist()  # Pillow includes the last pixel.
        if self.shapes[label] == "disc":
            pen.ellipse((left, top, right, bottom), ink)
        elif self.shapes[label] == "frame":
            pen.rectangle((left, top, right, bottom), outline=ink, width=self.size // 12)
        else:
            pen.polygon([(left, bottom), (right, bottom), ((left + right) / 2, top)], ink)


class Regions(Objects):
    """The same scenes, with a `mask`."""

    classes = ("ground", *Objects.shapes)

    def draw(self, image: Image.Image, rng: np.random.Generator) -> Sample:
        objects, mask = super().draw(image, rng), Image.new("L", image.size)
        for label, box in zip(objects["labels"], objects["boxes"], strict=True):
            self.paint(mask, label, box, int(label) + 1)
        return {"mask": np.array(mask)}


class Outlined(Objects):
    """The same scenes, with `masks` beside the boxes."""

    def draw(self, image: Image.Image, rng: np.random.Generator) -> Sample:
        objects = super().draw(image, rng)
        masks = [Image.new("L", image.size) for _ in objects["labels"]]
        for mask, label, box in zip(masks, objects["labels"], objects["boxes"], strict=True):
            self.paint(mask, label, box, 1)
        return objects | {"masks": np.array(masks, bool)}


class Single(Objects):
    """One large shape, with a `label`."""

    def draw(self, image: Image.Image, rng: np.random.Generator) -> Sample:
        label = int(rng.integers(len(self.shapes)))
        box = (rng.uniform(0.1, 0.3, 4) + np.array([0, 0, 0.6, 0.6])) * np.tile(image.size, 2)
        self.paint(image, label, box.astype(int), bright(rng))
        return {"label": label}


class Figures(Drawn):
    """A stick figure that faces the camera, with its box and five `keypoints`."""

    # Each joint's range of directions from the chest, in degrees clockwise from up.
    joints: ClassVar = {
        "head": (-25, 25),
        "left_hand": (55, 115),
        "right_hand": (-115, -55),
        "left_foot": (135, 175),
        "right_foot": (-175, -135),
    }

    def draw(self, image: Image.Image, rng: np.random.Generator) -> Sample:
        angles = np.radians([rng.uniform(*span) for span in self.joints.values()]) + rng.uniform(-0.4, 0.4)
        chest = rng.uniform(0.45, 0.55, 2) * image.size
        lengths = rng.uniform(0.22, 0.4, (len(angles), 1)) * self.size
        points = chest + lengths * np.stack([np.sin(angles), -np.cos(angles)], axis=1)
        pen, ink = ImageDraw.Draw(image), bright(rng)
        for point in points:
            pen.line([*chest, *point], ink, width=self.size // 16)
        pen.circle(points[0].tolist(), self.size / 12, ink)
        return {"boxes": np.hstack([points.min(0), points.max(0)])[None], "keypoints": points[None] + 0.5}
