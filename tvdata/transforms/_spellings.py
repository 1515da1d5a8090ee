"""What to write for the names of Albumentations that tvdata spells differently."""

from tvdata.transforms import _torchvision

_FLIPS = "RandomHorizontalFlip(), RandomVerticalFlip() and Transpose(), which give all eight symmetries"
_INSTEAD = {
    "OneOf": "RandomApply([RandomChoice([...], p=weights)], p=0.5), and give each member p=1",
    "OneOrOther": "RandomChoice([first, second], p=[p, 1 - p]), and give each member p=1",
    "Sequential": "Compose([...], p=0.5)",
    "HorizontalFlip": "RandomHorizontalFlip",
    "VerticalFlip": "RandomVerticalFlip",
    "D4": _FLIPS,
    "SquareSymmetry": _FLIPS,
    "Affine": "RandomAffine",
    "ShiftScaleRotate": "RandomAffine(degrees, translate, scale, p=0.5), whose scale is a factor around 1",
    "Rotate": "RandomRotation",
    "Perspective": "RandomPerspective",
    "LongestMaxSize": "Resize(None, max_size=size)",
    "SmallestMaxSize": "Resize(size)",
    "PadIfNeeded": "Letterbox, PadToLargest or RandomCrop(size, pad_if_needed=True)",
    "GaussNoise": "GaussianNoise(sigma=(min, max), p=0.5)",
    "ImageCompression": "JPEG",
    "Erasing": "RandomErasing",
    "Cutout": "CoarseDropout",
    "ToGray": "RandomGrayscale",
    "ToRGB": "RGB",
    "ChannelShuffle": "RandomChannelPermutation",
    "InvertImg": "RandomInvert",
    "Solarize": "RandomSolarize",
    "Posterize": "RandomPosterize",
    "Equalize": "RandomEqualize",
    "AutoContrast": "RandomAutocontrast",
    "Sharpen": "RandomAdjustSharpness",
    "NoOp": "Compose([])",
    "BboxParams": "SanitizeBoundingBoxes for its filters. Boxes follow every step without it",
    "KeypointParams": "nothing: keypoints follow every step without it",
    **dict.fromkeys(("ToTensorV2", "ToFloat"), "nothing: images come out as float tensors in 0..1"),
}
_CONVERTED = ("SomeOf", "Blur", "RandomScale", "RandomSizedCrop", "Crop")


def missing(name: str) -> AttributeError:
    """Return the error for a name that `tvdata.transforms` lacks, with a remedy if a peer has it."""
    error = _torchvision.missing(name)
    if name in _INSTEAD:
        return AttributeError(
            f"{error}. Write {_INSTEAD[name]}. from_albumentations converts a whole Compose."
        )
    if name in _CONVERTED:
        return AttributeError(
            f"{error}. Build it with Albumentations, and convert it with from_albumentations."
        )
    return error
