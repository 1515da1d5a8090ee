import pytest
import torch
from PIL import Image
from torchvision import models, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import v2

from tests.helpers import as_float, assert_within, noise, render
from tvdata import transforms as T

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated", "ignore:Anti-alias option")
IMAGE = noise(30, 44)
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.25, 0.3]
FLOAT = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
BICUBIC = v1.InterpolationMode.BICUBIC


def assert_agrees(pipeline, levels=2, source=None, **options):
    transforms, normalize = T.from_torchvision(pipeline, **options)
    expected = pipeline(Image.fromarray(IMAGE) if source is None else source).as_subclass(torch.Tensor)
    std = torch.tensor(normalize["std"] if normalize else [1.0])[:, None, None]
    assert_within(render(transforms, IMAGE, "torch", normalize=normalize) * std, expected * std, levels)


PIPELINES = {
    "evaluation": lambda v: [v.Resize(20), v.CenterCrop(16), v.ToTensor(), v.Normalize(MEAN, STD)],
    "bicubic": lambda v: [v.Resize((12, 17), BICUBIC), v.PILToTensor(), v.ConvertImageDtype(torch.float32)],
    "Pillow always antialiases": lambda v: [v.Resize(10, antialias=False), v.ToTensor()],
    "tensors need not": lambda v: [v.ToTensor(), v.Resize(10, antialias=False)],
    "fills": lambda v: [v.Pad(2, (255, 1, 90)), v.ToTensor(), v.Pad(1, 1), v.Normalize(MEAN, STD), v.Pad(3)],
    "8 bits again": lambda v: [v.ToTensor(), v.ToPILImage(), v.Pad(2, 100), v.ToTensor()],
    "8-bit threshold": lambda v: [v.RandomSolarize(100, p=1), v.ToTensor()],
    "float threshold": lambda v: [v.ToTensor(), v.RandomSolarize(0.7, p=1), v.Normalize([0.5], [0.5])],
    "warp": lambda v: [v.RandomAffine((180, 180), fill=200), v.ToTensor()],
    "uneven padding": lambda v: [v.RandomCrop((36, 48), (1, 2, 3, 4)), v.ToTensor()],
    "no fill": lambda v: [v.ToTensor(), v.RandomRotation((9, 9), v.InterpolationMode.BILINEAR, fill=None)],
    "nested": lambda v: [
        v.RandomApply(torch.nn.ModuleList([v.RandomHorizontalFlip(1), v.Pad(1, 50)]), p=1),
        v.RandomChoice([v.RandomInvert(1), v.Compose([v.RandomVerticalFlip(1), v.Pad(1, 9)])], p=[0, 1]),
        v.Compose([v.ToTensor(), torch.nn.Sequential(v.ColorJitter((0.5, 0.5)))]),
        v.RandomOrder([v.RandomInvert(1), v.RandomHorizontalFlip(1)]),
    ],
}


@pytest.mark.parametrize("version", [v1, v2])
@pytest.mark.parametrize("name", PIPELINES)
def test_outputs_agree(version, name):
    assert_agrees(version.Compose(PIPELINES[name](version)))


def test_arguments_given_by_type():
    dtype = v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True)
    pad = v2.Pad(2, {tv_tensors.Mask: 255, tv_tensors.Image: 30})
    assert_agrees(v2.Compose([v2.ToImage(), pad, dtype, v2.RandomChoice([v2.Identity()]), v2.ToPureTensor()]))


def test_the_detection_recipe():
    steps = [v2.RandomIoUCrop(), *FLOAT, v2.ConvertBoundingBoxFormat(tv_tensors.BoundingBoxFormat.XYXY)]
    transforms, _ = T.from_torchvision(
        [*steps, v2.SanitizeBoundingBoxes(labels_getter=abs), v2.ToPureTensor()]
    )
    assert [type(each) for each in transforms] == [T.RandomIoUCrop, T.SanitizeBoundingBoxes]


@pytest.mark.parametrize(
    ("name", "remedy"), [("Normalize", "normalize="), ("ToTensor", "Leave it out"), ("Reize", "'Reize'$")]
)
def test_a_missing_class_names_what_stands_for_it(name, remedy):
    with pytest.raises(AttributeError, match=remedy):
        getattr(T, name)


def test_torchvisions_other_forms_of_arguments():
    assert T.CenterCrop(256.0).size == v2.CenterCrop(256.0).size
    assert list(T.GaussianBlur(3, [1.5]).sigma) == v2.GaussianBlur(3, [1.5]).sigma


def test_float_input_is_inferred_from_normalize_or_declared():
    assert_agrees(v2.Compose([v2.Pad(2, 0.5), v2.Normalize(MEAN, STD)]), source=as_float(IMAGE))
    assert_agrees(v2.Pad(2, 0.5), source=as_float(IMAGE), floats=True)


@pytest.mark.parametrize(
    "weights",
    [
        models.ResNet50_Weights.DEFAULT,
        models.segmentation.FCN_ResNet50_Weights.DEFAULT,
        models.detection.FasterRCNN_ResNet50_FPN_Weights.DEFAULT,
    ],
)
def test_presets_of_weights(weights):
    assert_agrees(weights.transforms())


@pytest.mark.parametrize("version", [v1, v2])
@pytest.mark.parametrize("place, value", [(1, 90), (2, 0.3), (3, 0), (3, 1.0), (3, (0.5, -1, 0))])
def test_erasing_writes_the_same_values(version, place, value):
    steps = [version.PILToTensor(), version.ConvertImageDtype(torch.float32), version.Normalize(MEAN, STD)]
    steps.insert(place, version.RandomErasing(1, (0.25, 0.25), (1, 1), value))
    white = IMAGE * 0 + 255
    transforms, normalize = T.from_torchvision(steps)
    ours, theirs = (
        render(transforms, white, "torch", normalize=normalize),
        v2.Compose(steps)(Image.fromarray(white)),
    )
    torch.testing.assert_close(ours.flatten(1).sort().values, theirs.flatten(1).sort().values)


@pytest.mark.parametrize("version", [v1, v2])
def test_random_erasing_after_normalize(version):
    (erase,), _ = T.from_torchvision([version.Normalize(MEAN, STD), version.RandomErasing(value="random")])
    assert erase.value == "random"


ARGUMENTS = {
    "AugMix": {"severity": 5},
    "ColorJitter": {"brightness": 0.4, "hue": 0.1},
    "GaussianBlur": {"kernel_size": (3, 5), "sigma": 1.5},
    "JPEG": {"quality": (20, 60)},
    "Pad": {"padding": (1, 2), "padding_mode": "reflect"},
    "RandomAdjustSharpness": {"sharpness_factor": 2},
    "RandomAffine": {"degrees": 5, "shear": 7, "translate": (0.1, 0.2), "scale": (0.5, 2)},
    "RandomCrop": {"size": 8, "padding": (1, 2, 3, 4)},
    "RandomIoUCrop": {"sampler_options": [0.2]},
    "RandomPosterize": {"bits": 3},
    "RandomResize": {"min_size": 4, "max_size": 9},
    "RandomRotation": {"degrees": 9, "expand": True},
    "RandomShortestSize": {"min_size": [4, 5]},
    "ScaleJitter": {"target_size": (8, 9)},
    "RandomErasing": {"value": 0, "p": 0.2},
    **{name: {"size": 8} for name in ("CenterCrop", "RandomResizedCrop", "Resize")},
}
SPECIAL = {"Compose", "RandomApply", "RandomChoice", "RandomOrder", "RandomSolarize", "Transform"}


@pytest.mark.parametrize(
    "version, name",
    [(v, name) for v in (v1, v2) for name in T.__all__ if hasattr(v, name) and name not in SPECIAL],
)
def test_every_shared_transform_keeps_its_arguments(version, name):
    options = ARGUMENTS.get(name, {})
    theirs = getattr(version, name)(**options)
    if hasattr(theirs, "interpolation"):
        options = options | {"interpolation": theirs.interpolation}
    (ours,), normalize = T.from_torchvision(theirs)
    assert (vars(ours), normalize) == (vars(getattr(T, name)(**options)), None)


class Resize(v2.Resize):
    pass


@pytest.mark.parametrize(
    "steps, message",
    [
        ([v2.RGB(), v2.RandomApply([v1.Lambda(abs)])], r"step \[1\]\[0\] \(Lambda\): .* its function"),
        ([Resize(4)], r"\[0\] \(Resize\): it is a subclass of Resize"),
        ([abs], "not one of torchvision's"),
        ([v2.RGB], "Make an instance"),
        ([v2.UniformTemporalSubsample(2)], r"\(UniformTemporalSubsample\): tvdata has no such"),
        ([v2.ConvertBoundingBoxFormat("XYWH")], "always xyxy"),
        ([v1.FiveCrop(4)], "Use Views"),
        ([v2.Resize(4, v1.InterpolationMode.LANCZOS)], r"\(Resize\): .*lanczos"),
        ([v2.Normalize(MEAN, STD), v2.ColorJitter(0.1)], "Move it before Normalize"),
        ([v2.Normalize(MEAN, STD), v2.Normalize(MEAN, STD)], "Keep one Normalize"),
        ([v2.RandomApply(FLOAT)], "by chance"),
        ([v2.ToDtype(torch.float32)], "Set scale=True"),
        ([*FLOAT, v2.Pad(1, 128)], "fill=128 .* floats in 0..1"),
        ([*FLOAT, v2.RandomErasing(value="random"), v2.Normalize(MEAN, STD)], "Move it to the end"),
        (models.ResNet18_Weights.DEFAULT.transforms, "with the call"),
    ],
)
def test_what_cannot_be_converted_is_named(steps, message):
    with pytest.raises(ValueError, match=message):
        T.from_torchvision(steps)
