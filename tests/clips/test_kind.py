"""Clips that are decoded already: each frame comes out as it would as an image."""

import numpy as np
import pytest
import torch
from torchvision import tv_tensors
from torchvision.transforms import v2

from tests.helpers import COMPILED, Steps, assert_within, noise, run
from tvdata import Pipeline
from tvdata import transforms as T

CLIP = {"clip": "clip"}


def video(length, height=20, width=28, channels=3, seed=0):
    return noise(length * height, width, channels, seed).reshape(length, height, width, channels)


def counting(length):
    """A clip whose every frame is filled with its number."""
    return np.arange(length, dtype=np.uint8).reshape(-1, 1, 1, 1) * np.ones((1, 2, 3, 1), np.uint8)


def numbers(batch):
    return (batch["clip"][:, 0, :, 0, 0] * 255).round().int().tolist()


def chosen(transforms, lengths, **options):
    return numbers(run(transforms, [{"clip": counting(n)} for n in lengths], fields=CLIP, **options))


def shake(images):
    return images * torch.rand(len(images), 1, 1, 1, device=images.device)


CROP = T.RandomResizedCrop((12, 16))
PIPELINES = {
    "crop and flip": [CROP, T.RandomHorizontalFlip(), T.RandomVerticalFlip()],
    "pad and turn": [T.RandomRotate90(), T.RandomCrop(16, padding=4, padding_mode="reflect")],
    "warps": [CROP, T.RandomAffine(20, interpolation="bilinear"), T.ElasticTransform()],
    "colour": [CROP, T.ColorJitter(0.4, 0.4, 0.4, 0.1), T.GaussianBlur(3), T.RandomEqualize()],
    "noise": [CROP, T.GaussianNoise(), T.RandomErasing(1, value="random"), T.Grayscale()],
    "effects": [CROP, T.JPEG((20, 90)), T.MedianBlur(3, p=0.7)],
    "policies": [CROP, T.RandAugment(), T.AugMix(mixture_width=2, chain_depth=1)],
    "mixing": [CROP, T.MixUp(num_classes=3), T.CutMix(num_classes=3)],
    "mosaic": [T.Resize(None, max_size=16), T.Mosaic(24, num_classes=3), T.CenterCrop(16)],
    "mosaic and warp": [T.Mosaic(40, num_classes=3), T.RandomAffine(0, scale=(0.5, 1.5)), T.CenterCrop(16)],
    "function": [CROP, T.Batched(shake, p=0.7), T.RandomHorizontalFlip()],
}


def compare_with_frames(steps, backend, count=3, length=3, **options):
    clips = [video(length, 20 + n, 28 - n, seed=n) for n in range(count)]
    rest = [
        {"label": n, "boxes": [[2, 3, 15, 16]], "mask": clips[n][0, ..., 0] % 3} for n in range(len(clips))
    ]
    options |= {"indices": range(5, 5 + count), "normalize": {"mean": 0.4, "std": 0.3}}
    samples = [{"x": clip} | own for clip, own in zip(clips, rest, strict=True)]
    batch = run(steps, samples, backend, fields={"x": "clip"}, **options)
    for frame in range(length):
        samples = [{"x": clip[frame]} | own for clip, own in zip(clips, rest, strict=True)]
        alone = run(steps, samples, backend, fields={"x": "image"}, **options)
        assert torch.equal(batch["x"][:, :, frame], alone["x"])
        assert all(torch.equal(batch[key], alone[key]) for key in ("label", "boxes", "mask"))
    return batch["x"]


@pytest.mark.parametrize("memory_format", ["channels_last", "contiguous"])
@pytest.mark.parametrize("name", PIPELINES)
def test_a_clip_equals_its_frames_as_separate_images(name, memory_format):
    compare_with_frames(PIPELINES[name], COMPILED, memory_format=memory_format)


@pytest.mark.parametrize("memory_format", ["channels_last", "contiguous"])
def test_the_backends_agree(compiled_backend, memory_format):
    steps = [T.RandomClip(2, 2), CROP, T.ColorJitter(0.4, 0.4), T.CutMix(num_classes=3)]
    samples = [{"clip": video(4 + n, seed=n), "label": n} for n in range(2)]
    compiled, reference = (
        run(steps, samples, each, indices=[0, 1], fields=CLIP, memory_format=memory_format)["clip"]
        for each in (compiled_backend, "torch")
    )
    assert_within(compiled, reference, 0.05)


def test_it_matches_torchvision_on_a_video():
    frames = tv_tensors.Video(torch.from_numpy(video(5)).permute(0, 3, 1, 2) / 255)
    ours = run([T.CenterClip(3), T.Resize(12), T.CenterCrop(10)], [{"frames": frames}])["frames"][0]
    theirs = v2.Compose([v2.Resize(12), v2.CenterCrop(10)])(frames[1:4])
    assert_within(ours.transpose(0, 1), theirs.as_subclass(torch.Tensor), 0.01)


@pytest.mark.parametrize("channels, length", [(3, 4), (1, 4), (3, 1)])
@pytest.mark.parametrize("memory_format", ["channels_last", torch.channels_last_3d, "contiguous"])
def test_strides(memory_format, channels, length):
    samples = [{"clip": video(length, channels=channels)}] * 2
    clip = run([], samples, fields=CLIP, memory_format=memory_format, dtype="bfloat16")["clip"]
    form = torch.contiguous_format if memory_format == "contiguous" else torch.channels_last_3d
    assert clip.stride() == torch.empty(2, channels, length, 20, 28, memory_format=form).stride()
    assert clip.dtype == torch.bfloat16


FORMS = {
    "tensor": (lambda a: torch.from_numpy(a).permute(0, 3, 1, 2).contiguous(), {}),
    "view": (lambda a: torch.from_numpy(a).permute(0, 3, 1, 2), {}),
    "thwc tensor": (torch.from_numpy, {"layout": "thwc"}),
    "cthw": (lambda a: a.transpose(3, 0, 1, 2).copy(), {"layout": "cthw"}),
    "backwards": (lambda a: a[::-1, :, ::-1].copy()[::-1, :, ::-1], {}),
    "list": (list, {}),
    "list of tensors": (lambda a: list(torch.from_numpy(a).permute(0, 3, 1, 2)), {}),
    "float64": (lambda a: a / 255, {}),
    "uint16": (lambda a: a.astype(np.uint16) * 16, {"max_value": 255 * 16}),
}


@pytest.mark.parametrize("backend", [COMPILED, "torch"])  # The second reads a copy in the batch's buffer.
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_clip(form, backend):
    convert, options = FORMS[form]
    steps, clips = [T.RandomClip(3, 2), CROP], [video(7, seed=n) for n in range(2)]
    expected = run(steps, [{"clip": each} for each in clips], fields=CLIP, indices=[0, 1])["clip"]
    samples, fields = [{"clip": convert(each)} for each in clips], {"clip": {"kind": "clip", **options}}
    assert_within(run(steps, samples, backend, fields=fields, indices=[0, 1])["clip"], expected, 0.01)


def test_a_stack_and_a_mix_of_dtypes_and_channels():
    clips = np.stack([video(4, seed=n) for n in range(2)])
    expected = torch.from_numpy(clips).movedim(4, 1) / 255
    assert_within(run([], {"clip": clips}, fields=CLIP)["clip"], expected, 0.001)
    mixed = run([T.RGB()], [{"clip": clips[0] / 255}, {"clip": clips[1, ..., :1]}], fields=CLIP)["clip"]
    assert_within(mixed, torch.stack([expected[0], expected[1, [0, 0, 0]]]), 0.001)


def test_center_clip_takes_the_middle_and_repeats_the_end_of_a_short_video():
    expected = [[2, 4, 6, 8], [0, 2, 4, 6], [0, 2, 3, 3], [0, 0, 0, 0]]
    assert chosen([T.CenterClip(4, 2)], [11, 7, 4, 1]) == expected


def test_random_clip_draws_every_start_by_the_samples_key():
    clips = chosen([T.RandomClip(3, 2)], [8] * 200, indices=range(200))
    assert {tuple(each) for each in clips} == {(n, n + 2, n + 4) for n in range(4)}
    assert chosen([T.RandomClip(3, 2)], [8, 30, 8], indices=[17, 0, 4])[::2] == [clips[17], clips[4]]
    assert chosen([T.RandomClip(3, 2)], [8] * 200, indices=range(200), epoch=1) != clips


def test_selections_compose_and_may_differ_between_samples():
    backwards = Steps(lambda plan: plan.select_frames(plan.length[:, None] - 1 - np.arange(3)))
    assert chosen([T.CenterClip(4, 2), backwards], [11, 7]) == [[8, 6, 4], [6, 4, 2]]
    either = [T.RandomChoice([T.CenterClip(3), T.CenterClip(3, 4)])]
    assert {tuple(each) for each in chosen(either, [9] * 20)} == {(3, 4, 5), (0, 4, 8)}
    sometimes = [T.RandomApply([T.CenterClip(5, 2)]), T.CenterClip(3)]
    assert {tuple(each) for each in chosen(sometimes, [9] * 20)} == {(3, 4, 5), (2, 4, 6)}


def test_each_view_has_its_own_frames():
    views = T.Views({"slow": [T.CenterClip(2, 4)], "fast": [T.CenterClip(5)]})
    batch = run([views], [{"clip": counting(n)} for n in (9, 5)], fields=CLIP)["views"]
    assert numbers(batch["slow"][0]) == [[2, 6], [0, 4]]
    assert numbers(batch["fast"][0]) == [[2, 3, 4, 5, 6], [0, 1, 2, 3, 4]]


def test_two_clips_and_an_image_move_together():
    clip = video(6)
    sample, fields = {"clip": clip, "other": clip.copy(), "image": clip[2]}, CLIP | {"other": "clip"}
    batch = run([T.CenterClip(2), CROP, T.RandomInvert(1, keys=["other"])], [sample], fields=fields)
    assert_within(batch["other"], 1 - batch["clip"], 0.001)
    assert torch.equal(batch["image"], batch["clip"][:, :, 0])


def test_per_sample_sees_all_frames():
    backwards = T.PerSample(lambda sample: sample | {"clip": sample["clip"][::-1]})
    assert chosen([backwards, T.CenterClip(2, 3)], [4]) == [[3, 0]]


def test_export_names_the_step_that_it_cannot_express():
    with pytest.raises(ValueError, match=r"cannot express the step .*CenterClip"):
        Pipeline([T.CenterClip(2)], fields=CLIP).to_module()


def test_an_undeclared_clip_is_kept():
    assert run([], [{"image": noise(4, 4), "clip": video(2)}])["clip"].shape == (1, 2, 20, 28, 3)


@pytest.mark.parametrize(
    "steps, samples, message",
    [
        ([], [{"clip": video(3)}, {"clip": video(4)}], "sample 0 has 3 frames and sample 1 has 4. Start"),
        ([], [{"clip": noise(8, 8)}], r"key 'clip': expected a clip of 4 dimensions, \(T, H, W, C\)"),
        ([], [{"clip": video(2)[:0]}], "the clip is empty"),
        ([], [{"clip": video(2)}, {}], "Sample 1, key 'clip': the value is missing"),
        ([], [{"clip": torch.zeros(8, 20, 28, 3)}], "'layout': 'thwc'"),
        ([], [{"clip": np.zeros((8, 3, 20, 28))}], "'layout': 'tchw'"),
        ([], [{"clip": torch.zeros(3, 8, 20, 28)}], "'layout': 'cthw'"),
        ([], [{"clip": video(3), "other": video(4)}], "it has 4 frames, but 'clip' has 3"),
        ([], [{"clip": video(3), "mask": np.zeros((9, 9), np.uint8)}], "it is 9x9, but 'clip' is 20x28"),
        ([], [{"clip": video(3), "mask": np.zeros((3, 20, 28), np.uint8)}], "key 'mask'"),
        ([T.RandomClip(2)], [{"image": noise(4, 4)}], "RandomClip needs a clip. Declare"),
        ([], [{"video": video(2)}], r"fields=\{'video': 'clip'\}"),
        ([T.ColorJitter(0.5)], [{"clip": video(2) * 1.0}], "colour steps clamp to 0..1"),
        ([Steps(lambda plan: plan.select_frames([3]))], [{"clip": video(3)}], "selects frame 3 of sample 0"),
        ([Steps(lambda plan: plan.select_frames([0.5]))], [{"clip": video(3)}], "It takes integers"),
    ],
)
def test_refusals(steps, samples, message):
    with pytest.raises(ValueError, match=message):
        run(steps, samples, fields=CLIP | {"other": "clip"})


@pytest.mark.parametrize("kind", [T.RandomClip, T.CenterClip])
@pytest.mark.parametrize("arguments, name", [((0,), "frames"), ((4, 0), "step"), ((2.5,), "frames")])
def test_bad_arguments(kind, arguments, name):
    with pytest.raises((TypeError, ValueError), match=name):
        kind(*arguments)
