"""Painting targets over a picture. Coordinates are in the picture's pixels."""

import colorsys
from functools import cache
from itertools import pairwise

import numpy as np
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]
Box = tuple[float, float, float, float]

_LEFT, _RIGHT, _MIDDLE = (60, 230, 120), (255, 140, 40), (90, 190, 255)
_COCO_PAIRS = {(joint, joint + 1) for joint in range(1, 17, 2)}
_COCO_CHAINS = ((3, 1, 0, 2, 4), (9, 7, 5, 6, 8, 10), (15, 13, 11, 12, 14, 16), (5, 11), (6, 12))


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def colour(number: int) -> Colour:
    """Return a bright colour whose hue is far from those of neighbouring numbers."""
    saturation, value = ((0.75, 1), (0.45, 1), (0.9, 0.8))[number // 5 % 3]  # Hues come round again.
    red, green, blue = colorsys.hsv_to_rgb((0.13 + number * 0.381966) % 1, saturation, value)
    return round(red * 255), round(green * 255), round(blue * 255)


def region(picture: Image.Image, inside: np.ndarray, tint: Colour, opacity: float = 0.35) -> None:
    """Tint the true pixels of an (H, W) mask of any size, and outline them."""
    scaled = np.asarray(Image.fromarray(inside).resize(picture.size, Image.Resampling.NEAREST))
    around = np.pad(scaled, 1, mode="edge")
    core = around[:-2, 1:-1] & around[2:, 1:-1] & around[1:-1, :-2] & around[1:-1, 2:]
    alpha = scaled * np.where(core, round(255 * opacity), 255)
    picture.paste(tint, mask=Image.fromarray(alpha.astype(np.uint8)))


def box(picture: Image.Image, corners: np.ndarray, tint: Colour) -> None:
    left, top, right, bottom = np.round(corners).tolist()
    edges = (left, top, max(left, right - 1), max(top, bottom - 1))
    thick = min(right - left, bottom - top) > 40
    ImageDraw.Draw(picture).rectangle(edges, outline=tint, width=1 + thick)


def outline(picture: Image.Image, corners: np.ndarray, tint: Colour) -> None:
    """Draw the polygon with these (k, xy) corners."""
    thick = np.linalg.norm(corners - np.roll(corners, 1, 0), axis=1).min() > 40
    ImageDraw.Draw(picture).polygon((corners - 0.5).ravel().tolist(), outline=tint, width=1 + int(thick))


def joints(picture: Image.Image, points: np.ndarray, pairs: tuple[tuple[int, int], ...]) -> None:
    """Mark the visible ones of (K, 3) points, each side of the body in its colour, and COCO's limbs."""
    draw = ImageDraw.Draw(picture)
    sides = {joint: tint for pair in pairs for joint, tint in zip(pair, (_LEFT, _RIGHT), strict=True)}
    seen = {joint: (x, y) for joint, (x, y, visible) in enumerate(points.tolist()) if visible > 0}
    if len(points) == 17 and {(min(pair), max(pair)) for pair in pairs} == _COCO_PAIRS:
        for one, other in (limb for chain in _COCO_CHAINS for limb in pairwise(chain)):
            if one in seen and other in seen:
                tint = sides[one] if sides.get(one) == sides.get(other) else _MIDDLE
                draw.line([seen[one], seen[other]], fill=tint, width=2)
    radius = 1.5 if len(seen) > 4 and np.ptp(list(seen.values()), axis=0).max() < 60 else 3
    for joint, place in seen.items():
        draw.circle(place, radius, fill=sides.get(joint, _MIDDLE), outline="black" if radius > 2 else None)


def tags(picture: Image.Image, wanted: list[tuple[str, float, float, Colour]]) -> None:
    """Write each name once, just above the first of its points where it hides no other name."""
    draw, height = ImageDraw.Draw(picture), 13
    placed: dict[str, Box] = {}
    for name, x, y, tint in wanted:
        width = draw.textlength(name, font(10)) + 4
        left, top = max(0, min(round(x), picture.width - width)), max(0, round(y) - height)
        right, bottom = left + width, top + height
        hides = any(left < c and a < right and top < d and b < bottom for a, b, c, d in placed.values())
        if name not in placed and not hides:
            placed[name] = (left, top, right, bottom)
            draw.rectangle((left, top, right, bottom - 1), fill=tint)
            draw.text((left + 2, top), name, fill="black", font=font(10))
