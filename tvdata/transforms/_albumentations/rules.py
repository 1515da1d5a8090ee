"""One rule per Albumentations class: the tvdata transforms that do its work, without its probability."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tvdata.plan.transform import Transform
from tvdata.transforms._albumentations import geometry, pixels, warps
from tvdata.transforms._albumentations.reading import Arguments
from tvdata.transforms._blurs import MedianBlur, MotionBlur
from tvdata.transforms._camera import CLAHE, JPEG, HueSaturationValue
from tvdata.transforms._channels import RGB, Grayscale, RandomChannelPermutation, RandomGrayscale
from tvdata.transforms._containers import RandomChoice
from tvdata.transforms._crop import Pad, RandomCrop
from tvdata.transforms._distortions import GridDistortion, OpticalDistortion
from tvdata.transforms._dropout import CoarseDropout
from tvdata.transforms._fitting import PadIfNeeded, ResizeToFit
from tvdata.transforms._flip import RandomHorizontalFlip, RandomRotate90, RandomVerticalFlip, Transpose
from tvdata.transforms._jitter import ColorJitter, RandomBrightnessContrast
from tvdata.transforms._noise import GaussianNoise
from tvdata.transforms._resize import RandomResizedCrop, Resize
from tvdata.transforms._tone import (
    RandomAutocontrast,
    RandomEqualize,
    RandomGamma,
    RandomInvert,
    RandomPosterize,
)

Rule = Callable[[Arguments], Transform | list[Transform]]
_SEPIA = ((0.393, 0.769, 0.189), (0.349, 0.686, 0.168), (0.272, 0.534, 0.131))
_SHORT_RADIUS = 8  # Of the blur of an approximate elastic field.


def _alike(kind: Callable[..., Transform], *names: str) -> Rule:
    """Return the rule for a class that tvdata has with the same arguments."""
    return lambda a: kind(**{each: getattr(a, each) for each in names}, p=1.0)


# Sizes.


def _fit(a: Arguments, cover: bool) -> Transform:
    sides, frame = a.max_size, a.max_size_hw
    frames = [frame] if sides is None else [(side, side) for side in np.atleast_1d(sides).tolist()]
    return ResizeToFit(frames, cover, **a.resizing())


def _padded(a: Arguments) -> list[Transform]:
    """Return the padding that comes before a crop."""
    if a.pad_if_needed:
        return [PadIfNeeded((a.height, a.width), position=a.pad_position, **a.border())]
    a.settled("pad_position", "border_mode", "fill", "fill_mask")
    return []


def _crop(a: Arguments) -> list[Transform]:
    if a.pad_if_needed:
        raise ValueError("pad_if_needed=True has no equivalent here. Put PadIfNeeded before it.")
    return [*_padded(a), geometry.Crop((a.y_max - a.y_min, a.x_max - a.x_min), (a.y_min, a.x_min))]


def _crop_around_mask(a: Arguments) -> Transform:
    a.require("ignore_channels", None)
    return geometry.RandomCropAroundMask((a.height, a.width), [0, *(a.ignore_values or ())])


def _pad_if_needed(a: Arguments) -> Transform:
    size, multiple = (a.min_height, a.min_width), (a.pad_height_divisor, a.pad_width_divisor)
    return PadIfNeeded([n or 1 for n in size], [n or 1 for n in multiple], a.position, **a.border())


# Warps.


def _warping(a: Arguments) -> dict[str, Any]:
    if (interpolation := a.sampling()) == "bicubic":
        a.note("tvdata warps with Pillow's bicubic filter, which is a little softer than OpenCV's.")
    return {"interpolation": interpolation, **a.border()}


def _turning(a: Arguments) -> dict[str, Any]:
    a.settled("rotate_method")
    if "bboxes" in a.context.targets:
        a.require("rotate_method", "largest_box")
    return _warping(a)


def _xy(ranges: Any) -> tuple[Any, Any]:
    return tuple(ranges["x"]), tuple(ranges["y"])


def _affine(a: Arguments) -> Transform:
    a.settled("translate_percent")  # Pixels take precedence.
    shift = a.translate_px or a.translate_percent
    return warps.Affine(
        tuple(a.rotate),
        scale=_xy(a.scale),
        shear=_xy(a.shear),
        shift=_xy(shift) if shift else ((0, 0), (0, 0)),
        in_pixels=bool(a.translate_px),
        keep_ratio=a.keep_ratio,
        balanced=a.balanced_scale,
        canvas="outer" if a.fit_output else "same",
        **_turning(a),
    )


def _shift_scale_rotate(a: Arguments) -> Transform:
    a.settled("shift_limit", "shift_limit_x", "shift_limit_y", "scale_limit", "rotate_limit")
    return _affine(a)


def _distorting(a: Arguments) -> dict[str, Any]:
    a.settled("keypoint_remapping_method")  # Both methods look for the place that tvdata computes.
    return _warping(a)


def _elastic(a: Arguments) -> Transform:
    radius = _SHORT_RADIUS if a.approximate else (round(8 * a.sigma + 1) | 1) // 2
    gaussian = a.noise_distribution == "gaussian"
    return warps.Elastic(a.alpha, a.sigma, radius, a.same_dxdy, gaussian, **_distorting(a))


def _distortion(kind: Callable[..., Transform], *names: str) -> Rule:
    def rule(a: Arguments) -> Transform:
        return kind(**{each: getattr(a, each) for each in names}, **_distorting(a), p=1.0)

    return rule


# Pixel values.


def _dropout(a: Arguments) -> Transform:
    fill_mask = None if a.fill_mask is None else a.class_id()
    a.context.erases_masks |= fill_mask is not None
    if a.context.targets:
        a.note("objects follow tvdata's CoarseDropout, and the box filters do not count the holes.")
    ranges = a.num_holes_range, a.hole_height_range, a.hole_width_range
    return CoarseDropout(*ranges, fill=a.colour(), fill_mask=fill_mask, p=1.0)


def _noise(a: Arguments) -> Transform:
    a.require("per_channel", True)
    a.require("noise_scale_factor", 1)
    return GaussianNoise(a.mean_range, a.std_range)


def _jpeg(a: Arguments) -> Transform:
    a.require("compression_type", "jpeg")
    return JPEG(a.quality_range)


def _sharpen(a: Arguments) -> Transform:
    a.require("method", "kernel")
    a.settled("kernel_size", "sigma")
    return pixels.Sharpen(a.alpha, a.lightness)


def _to_gray(a: Arguments) -> list[Transform]:
    plain = a.require("method", "weighted_average", "average") == "average"
    steps: list[Transform] = [pixels.MixChannels([[1 / 3] * 3] * 3)] if plain else []
    single = a.require("num_output_channels", 3, 1) == 1
    return [*steps, Grayscale() if single else RandomGrayscale(1.0)]


def _to_rgb(a: Arguments) -> Transform:
    a.require("num_output_channels", 3)
    return RGB()


def _posterize(a: Arguments) -> Transform:
    if isinstance(a.num_bits, list):
        raise ValueError("num_bits per channel has no equivalent. Give one number or one range.")
    return RandomChoice([RandomPosterize(n, 1.0) for n in range(a.num_bits[0], a.num_bits[1] + 1)])


def _equalize(a: Arguments) -> Transform:
    a.require("by_channels", True)
    a.require("mask", None)
    a.settled("mask_params", "mode")
    a.note("tvdata equalises as Pillow does, which rounds the histogram in another way.")
    return RandomEqualize(1.0)


def _autocontrast(a: Arguments) -> Transform:
    for name, value in {"method": "pil", "cutoff": 0, "ignore": None}.items():
        a.require(name, value)
    return RandomAutocontrast(1.0)


def _rgb_shift(a: Arguments) -> Transform:
    a.settled("r_shift_limit", "g_shift_limit", "b_shift_limit")
    return pixels.MixChannels(np.eye(3).tolist(), [tuple(each) for each in a.noise_params["ranges"]])


def _multiply(a: Arguments) -> Transform:
    a.require("per_channel", False)
    a.require("elementwise", False)
    return pixels.Multiply(a.multiplier)


def _symmetry(a: Arguments) -> list[Transform]:
    return [RandomHorizontalFlip(), RandomRotate90()]


# These can change the sides of a box.
GEOMETRY: dict[str, Rule] = {
    "Resize": lambda a: Resize((a.height, a.width), **a.resizing()),
    "LongestMaxSize": lambda a: _fit(a, cover=False),
    "SmallestMaxSize": lambda a: _fit(a, cover=True),
    "RandomScale": lambda a: geometry.RandomScale([1 + each for each in a.scale_limit], **a.resizing()),
    "RandomResizedCrop": lambda a: RandomResizedCrop(a.size, a.scale, a.ratio, **a.resizing()),
    "RandomSizedCrop": lambda a: geometry.RandomSizedCrop(
        a.min_max_height, a.w2h_ratio, a.size, **a.resizing()
    ),
    "RandomCrop": lambda a: [*_padded(a), RandomCrop((a.height, a.width))],
    "CenterCrop": lambda a: [*_padded(a), geometry.Crop((a.height, a.width))],
    "Crop": _crop,
    "RandomCropFromBorders": lambda a: geometry.RandomCropFromBorders(
        (a.crop_top, a.crop_left), (a.crop_bottom, a.crop_right)
    ),
    "CropNonEmptyMaskIfExists": _crop_around_mask,
    "BBoxSafeRandomCrop": lambda a: geometry.RandomCropAroundBoxes(a.erosion_rate),
    "RandomSizedBBoxSafeCrop": lambda a: [
        geometry.RandomCropAroundBoxes(a.erosion_rate),
        Resize((a.height, a.width), **a.resizing(has_area=False)),
    ],
    "Pad": lambda a: Pad(a.padding, **a.border()),
    "PadIfNeeded": _pad_if_needed,
    "Transpose": _alike(Transpose),
    "RandomRotate90": _alike(RandomRotate90),
    "D4": _symmetry,
    "SquareSymmetry": _symmetry,
    "Affine": _affine,
    "ShiftScaleRotate": _shift_scale_rotate,
    "Rotate": lambda a: warps.Affine(a.limit, canvas="inner" if a.crop_border else "same", **_turning(a)),
    "SafeRotate": lambda a: warps.Affine(a.limit, canvas="squeezed", **_turning(a)),
    "Perspective": lambda a: warps.Perspective(a.scale, a.keep_size, a.fit_output, **_warping(a)),
    "ElasticTransform": _elastic,
    "GridDistortion": _distortion(GridDistortion, "num_steps", "distort_limit", "normalized"),
    "OpticalDistortion": _distortion(OpticalDistortion, "distort_limit", "mode"),
    "CoarseDropout": _dropout,
}
# These select or average values, as geometry does, so they may follow normalisation.
LINEAR: dict[str, Rule] = {
    "NoOp": lambda a: [],
    "HorizontalFlip": _alike(RandomHorizontalFlip),
    "VerticalFlip": _alike(RandomVerticalFlip),
    "Blur": lambda a: pixels.BoxBlur(list(range(max(a.blur_limit[0], 3), max(a.blur_limit[1], 3) + 1, 2))),
    "GaussianBlur": lambda a: pixels.SizedGaussianBlur(a.blur_limit, a.sigma_limit),
}
COLOUR: dict[str, Rule] = {
    "MotionBlur": _alike(MotionBlur, "blur_limit", "allow_shifted", "angle_range", "direction_range"),
    "MedianBlur": _alike(MedianBlur, "blur_limit"),
    "Sharpen": _sharpen,
    "GaussNoise": _noise,
    "MultiplicativeNoise": _multiply,
    "ImageCompression": _jpeg,
    "RandomBrightnessContrast": _alike(
        RandomBrightnessContrast,
        "brightness_limit",
        "contrast_limit",
        "brightness_by_max",
        "ensure_safe_range",
    ),
    "HueSaturationValue": _alike(HueSaturationValue, "hue_shift_limit", "sat_shift_limit", "val_shift_limit"),
    "ColorJitter": _alike(ColorJitter, "brightness", "contrast", "saturation", "hue"),
    "RandomGamma": lambda a: RandomGamma([each / 100 for each in a.gamma_limit], p=1.0),
    "RGBShift": _rgb_shift,
    "CLAHE": _alike(CLAHE, "clip_limit", "tile_grid_size"),
    "Equalize": _equalize,
    "AutoContrast": _autocontrast,
    "Posterize": _posterize,
    "Solarize": lambda a: pixels.Solarize(a.threshold_range),
    "InvertImg": _alike(RandomInvert),
    "ChannelShuffle": _alike(RandomChannelPermutation),
    "ToGray": _to_gray,
    "ToRGB": _to_rgb,
    "ToSepia": lambda a: pixels.MixChannels(_SEPIA),
}
RULES = GEOMETRY | LINEAR | COLOUR
