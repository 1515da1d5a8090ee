"""Arrays from Pillow's images."""

import io

import numpy as np
from PIL import Image, ImageFile

from tvdata.io.jpeg import ORIENTATION_TAG

_KEPT_MODES = ("L", "LA", "RGB", "RGBA", "F")
_PLAIN_MODES = {"1": "L", "La": "LA", "PA": "RGBA", "RGBa": "RGBA"}


def loaded(image: Image.Image) -> Image.Image:
    """Decode an image that was only opened. A damaged one raises every time.

    Pillow raises once, and from then on returns what it got, with black for the rest.
    """
    if (message := vars(image).get("_tvdata_error")) is not None:
        raise OSError(message)
    try:
        image.load()
    except Exception as error:
        vars(image)["_tvdata_error"] = str(error)
        raise
    return image


def pil_pixels(image: Image.Image) -> np.ndarray:
    """Return an image as HWC, with its own channels and depth. Palettes and colour spaces become RGB.

    Unsigned 16-bit integers come as uint16. Signed and wider ones have no white, and come as float32.
    """
    if loaded(image).mode.startswith("I"):
        pixels = np.asarray(image)
        unsigned = pixels.dtype.kind == "u" or image.format == "PPM"  # Pillow widens a 16-bit PGM to int32.
        pixels = pixels.astype(np.uint16 if unsigned else np.float32, copy=False)
    elif image.mode in _KEPT_MODES:
        pixels = np.asarray(image)
    else:
        pixels = np.asarray(_convert(image, _PLAIN_MODES.get(image.mode, "RGB")))
    return np.atleast_3d(pixels)


def pil_ids(image: Image.Image) -> np.ndarray:
    """Return a mask's HW class ids: palette indices, or grey values.

    Raises:
        ValueError: If the mask holds colours or fractions.
    """
    return class_ids(np.asarray(loaded(image)), alpha=True)


def palette(image: Image.Image) -> np.ndarray | None:
    """Return the (n, 3) colours of a mask's ids, or `None` if the ids are its grey values."""
    colours = image.getpalette() if image.mode in ("P", "PA") else None
    return np.array(colours, np.uint8).reshape(-1, 3) if colours else None


def class_ids(values: np.ndarray, *, alpha: bool = False) -> np.ndarray:
    """Return HW integers from a mask's HW or HWC values. Grey that was saved as RGB or RGBA counts.

    With `alpha`, the last of two or four channels is opacity.
    """
    if alpha and values.shape[2:] in ((2,), (4,)):
        values, opacity = values[..., :-1], values[..., -1]
        if opacity.min() != opacity.max() and (values == values[0, 0]).all():
            raise ValueError(
                "the mask is drawn in its transparency alone. Save its alpha channel as a grey PNG of ids"
            )
    if values.ndim == 3:
        if values.shape[2] not in (1, 3, 4) or (values[..., :3] != values[..., :1]).any():
            raise ValueError(
                f"the mask has {values.shape[2]} channels that differ, so it holds colours and not class "
                "ids. Give a MaskFolder or Table the id of each colour, as in remap={(128, 0, 0): 1}, or "
                "save the mask as a grey or palette PNG"
            )
        values = values[..., 0]
    if values.dtype.kind == "b":
        return values.astype(np.uint8)
    if values.dtype.kind == "f":
        if not np.isfinite(values).all() or (values != np.rint(values)).any():
            raise ValueError("the mask holds values that are not whole class ids. Declare it as 'dense'")
        return values.astype(np.int32)
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def eight_bit(image: Image.Image, mode: str) -> np.ndarray:
    """Return an image as HWC uint8 in `mode`. 16-bit grey is scaled, where Pillow would clip it."""
    if image.mode == "F" or image.mode.startswith("I"):
        deep, transparent = pil_pixels(image)[..., 0], image.info.get("transparency")
        image = Image.fromarray(to_uint8(deep))
        if transparent is not None:
            image.putalpha(Image.fromarray(deep != transparent))
    return np.atleast_3d(np.asarray(_convert(image, mode)))


def to_uint8(values: np.ndarray) -> np.ndarray:
    """Return uint8 values as they are, and uint16 values scaled to the nearest of 0..255."""
    if values.dtype == np.uint16:
        return ((values.astype(np.uint32) + 128) // 257).astype(np.uint8)
    if values.dtype != np.uint8:
        raise ValueError(f"its {values.dtype} values have no 8-bit range. Pass mode=None to keep them")
    return values


def _convert(image: Image.Image, mode: str) -> Image.Image:
    if image.mode == "P" and "transparency" in image.info:
        image = image.convert("RGBA")  # Pillow warns on any other route
    return image if image.mode == mode else image.convert(mode)


def open_image(data: bytes) -> ImageFile.ImageFile:
    """Parse a file's header; the pixels are decoded on first use."""
    image = Image.open(io.BytesIO(data))
    if image.format == "PNG" and image.mode == "L" and "transparency" in image.info:
        # Pillow stretches 2- and 4-bit grey to 0..255, but not the value that is transparent.
        white = {"L;2": 3, "L;4": 15}.get(_raw_mode(image), 255)
        if image.info["transparency"] <= white:
            image.info["transparency"] *= 255 // white
    return image


def orientation(image: Image.Image, data: bytes) -> int:
    """Return the EXIF orientation that is still to be applied to what Pillow decodes."""
    if image.format == "TIFF":  # Pillow turns these itself
        return 1
    if image.format == "PNG" and b"eXIf" not in data and b"Raw profile type exif" not in data:
        return 1  # asking Pillow would decode the pixels
    try:
        value = image.getexif().get(ORIENTATION_TAG)
    except SyntaxError:  # a damaged EXIF block
        return 1
    return value if isinstance(value, int) and 1 <= value <= 8 else 1


def has_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Tell whether a file that was only opened is a 16-bit PNG of several channels."""
    return image.format == "PNG" and image.mode in ("RGB", "RGBA") and ";16" in _raw_mode(image)


def is_stretched(image: ImageFile.ImageFile) -> bool:
    """Tell whether Pillow scales the values of a file that was only opened up to 8 or 16 bits."""
    if image.format == "PNG":
        return _raw_mode(image) in ("L;2", "L;4")
    if image.format != "PPM" or image.tile[0].codec_name == "raw":
        return False
    return isinstance(options := image.tile[0].args, tuple) and options[-1] not in (255, 65535)


def full_depth(data: bytes) -> np.ndarray:
    """Return a file's own channels and depth as HWC.

    Pillow keeps only the high bytes of a PNG's 16-bit colour, so it is decoded a second time with the byte
    order reversed, which yields the low bytes.
    """
    image = open_image(data)
    if not has_deep_colour(image):
        return pil_pixels(image)
    if _raw_mode(image) == "LA;16B":
        return _decode_as(data, "RGBA").view(">u2").astype(np.uint16)
    pixels: np.ndarray = np.asarray(image).astype(np.uint16) << 8 | _decode_as(data, f"{image.mode};16L")
    return pixels


def _raw_mode(png: ImageFile.ImageFile) -> str:
    return str(png.tile[0].args)


def _decode_as(data: bytes, raw_mode: str) -> np.ndarray:
    png = open_image(data)
    png.tile = [tile._replace(args=raw_mode) for tile in png.tile]
    return np.asarray(png)
