"""What to write for the names of torchvision and Albumentations that tvdata lacks."""

from tvdata.transforms._torchvision import FORMATS, NEEDLESS

_TORCHVISION = {
    **dict.fromkeys(
        FORMATS | NEEDLESS, "Leave it out: images come out as floats in 0..1, and boxes are clipped."
    ),
    **dict.fromkeys(("InterpolationMode", "AutoAugmentPolicy"), "Give the member's name, in lower case."),
    **dict.fromkeys(("FiveCrop", "TenCrop"), "Use Views for several crops of a sample."),
    "Normalize": "Give normalize= to the DataModule or Pipeline.",
    "Identity": "Compose([]) changes nothing.",
    "Lambda": "Wrap a tensor function in Batched, or write a Transform.",
}
_FLIPS = "RandomHorizontalFlip(), RandomVerticalFlip() and Transpose(), which give all eight symmetries"
_ALBUMENTATIONS = {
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
    message = f"module 'tvdata.transforms' has no attribute {name!r}"
    if name in _TORCHVISION:
        message += f". {_TORCHVISION[name]}"
    elif name in _ALBUMENTATIONS:
        message += f". Write {_ALBUMENTATIONS[name]}. from_albumentations converts a whole Compose."
    elif name in _CONVERTED:
        message += ". Build it with Albumentations, and convert it with from_albumentations."
    return AttributeError(message)
