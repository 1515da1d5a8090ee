"""Laying tiles out in a grid."""

from PIL import Image, ImageDraw

from tvdata.preview.overlays import font
from tvdata.preview.tiles import Tile

GAP, LINE = 8, 15
PAPER, INK = (246, 246, 246), (30, 30, 30)
_NARROWEST = 64


def arrange(rows: list[list[Tile]]) -> Image.Image:
    """Return the rows under their columns' titles. The first column stands apart from the others."""
    widths = [max(_NARROWEST, *(tile.picture.width for tile in column)) for column in zip(*rows, strict=True)]
    lefts = [GAP + sum(widths[:column]) + GAP * (column + 2 * (column > 0)) for column in range(len(widths))]
    heights = [max(tile.picture.height + LINE * len(tile.caption) for tile in row) + GAP for row in rows]
    top = GAP + LINE + 2
    sheet = Image.new("RGB", (lefts[-1] + widths[-1] + GAP, top + sum(heights)), PAPER)
    draw = ImageDraw.Draw(sheet)

    def write(text: str, left: int, top: int, width: int) -> None:
        text = text.replace("\n", " ")
        while len(text) > 3 and draw.textlength(text, font(12)) > width:
            text = text[:-4] + "..."
        draw.text((left, top), text, fill=INK, font=font(12))

    for tile, left, width in zip(rows[0], lefts, widths, strict=True):
        write(tile.title, left, GAP, width)
    for row, height in zip(rows, heights, strict=True):
        for tile, left, width in zip(row, lefts, widths, strict=True):
            sheet.paste(tile.picture, (left, top))
            for number, line in enumerate(tile.caption):
                write(line, left, top + tile.picture.height + 1 + number * LINE, width)
        top += height
    return sheet
