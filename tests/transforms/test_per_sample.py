"""A user's function of one sample: what it gets, what it draws, and where it runs."""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image

import tvdata
from tests.helpers import Steps, noise, run
from tests.loading.runs import Naive, Numbered, module, photos
from tests.transforms.references import assert_in_step, scene
from tvdata import sources
from tvdata import transforms as T
from tvdata.cli.survey import Survey

A = pytest.importorskip("albumentations")
GLOBAL = A.Compose([A.RandomBrightnessContrast(p=1), A.GaussNoise(p=1)])


def drawing(sample):
    sample["drawn"] = np.array([random.random(), np.random.rand(), torch.rand(()).item()])
    sample["image"] = GLOBAL(image=sample["image"])["image"]
    return sample


class Holder:
    def __init__(self):
        self.by_split = {"train": A.GaussNoise(p=1)}

    def __call__(self, sample):
        return sample | self.by_split["train"](image=sample["image"])


def given(transform, sample):
    return sample | transform(image=sample["image"])


def closure():
    transform = A.GaussNoise(p=1)
    return lambda sample: sample | transform(image=sample["image"])


def by_index(data, loader=None):
    """Each training sample's pixels and draws, over one pass."""
    found = {}
    for packed in loader or data.train_dataloader():
        batch = data.on_after_batch_transfer(packed, 0)
        for row, index in enumerate(batch["tvdata"]["index"].tolist()):
            found[index] = batch["image"][row].tolist(), batch["drawn"][row].tolist()
    return found


def test_every_generator_follows_the_seed_the_epoch_and_the_index():
    def draws(indices, **options):
        return run(
            [T.PerSample(drawing)], [{"image": noise(4, 4)}] * len(indices), indices=indices, **options
        )

    first, again = draws([0, 1, 2]), draws([2, 0])
    for key in ("image", "drawn"):
        assert torch.equal(first[key][[2, 0]], again[key])
    others = [first, draws([0, 1, 2], epoch=1), draws([0, 1, 2], seed=1)]
    assert len(torch.cat([each["drawn"] for each in others]).unique()) == 27
    assert len(torch.cat([each["image"] for each in others]).unique(dim=0)) == 9


@pytest.mark.parametrize(
    "make",
    [closure, Holder, lambda: Holder().__call__, lambda: partial(given, A.GaussNoise(p=1)), lambda: GLOBAL],
)
def test_albumentations_is_seeded_wherever_the_function_keeps_it(make):
    first, second = (run([T.PerSample(make())], [{"image": noise(6, 6)}] * 2)["image"] for _ in range(2))
    assert torch.equal(first, second) and not torch.equal(*first)


def test_it_pickles_for_spawned_workers_after_use():
    step, samples = T.PerSample(A.Compose([A.Rotate(p=1)])), [scene(0), scene(1)]
    expected = run([step], samples)
    torch.testing.assert_close(run([pickle.loads(pickle.dumps(step))], samples), expected, atol=0, rtol=0)


def test_the_steps_of_a_seeded_pipeline_draw_apart():
    flips = A.Compose([A.HorizontalFlip(), A.VerticalFlip()], seed=1)
    images = run([T.PerSample(flips)], [{"image": noise(3, 3)}] * 60)["image"]
    assert len(images.unique(dim=0)) == 4


@pytest.mark.parametrize("fn", [drawing, lambda sample: drawing(sample) and 1 / 0])
def test_the_callers_generators_are_left_alone(fn):
    def states():
        own = GLOBAL.py_random.getstate(), GLOBAL[1].random_generator.bit_generator.state
        return pickle.dumps([random.getstate(), np.random.get_state(), torch.get_rng_state().tolist(), own])

    before = states()
    try:
        run([T.PerSample(fn)], [{"image": noise(4, 4)}], indices=[7])
    except ZeroDivisionError as error:
        assert error.__notes__ == ["Raised in PerSample, on sample 7."]
    assert states() == before


def test_threads_that_share_a_pipeline_do_not_share_draws():
    pipeline, samples = tvdata.Pipeline([T.PerSample(drawing)]), [{"image": noise(64, 64)}] * 8

    def drawn(start):
        return pipeline(samples, indices=range(start, start + 8))["drawn"].tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(drawn, range(8))) == list(map(drawn, range(8)))


def test_workers_batch_size_and_cache_change_nothing(tmp_path):
    photos(tmp_path / "photos", 8, "png")

    def seen(**options):
        source = sources.ImageFolder(tmp_path / "photos")
        return by_index(module(source, train_transforms=[T.PerSample(drawing), T.RandomCrop(9)], **options))

    expected = seen()
    assert len(expected) == 8
    assert seen(num_workers=2, batch_size=2) == expected
    assert seen(cache=tmp_path / "cache") == expected
    assert seen(cache=tmp_path / "cache", num_workers=1) == expected


def test_a_source_is_read_by_processes(tmp_path):
    photos(tmp_path, 4)
    step = T.PerSample(lambda sample: sample | {"worker": torch.utils.data.get_worker_info() is not None})
    data = module(sources.ImageFolder(tmp_path), train_transforms=[step], num_workers=1)
    (packed,) = data.train_dataloader()
    assert all(data.on_after_batch_transfer(packed, 0)["worker"])


def test_a_stream_draws_as_a_dataset_does():
    options = {"train_transforms": [T.PerSample(drawing)]}
    expected = by_index(module(Numbered(8), **options))
    assert by_index(module(Naive(8), **options)) == expected
    assert by_index(module(Naive(8), num_workers=2, **options)) == expected


def test_a_loader_resumes_with_the_same_draws():
    first, second = (module(Numbered(12), train_transforms=[T.PerSample(drawing)]) for _ in range(2))
    loader, resumed = first.train_dataloader(), second.train_dataloader()
    loader.set_epoch(3)
    batches = iter(loader)
    next(batches)
    resumed.load_state_dict(loader.state_dict())
    rest = by_index(first, batches)
    assert len(rest) == 8 and by_index(second, resumed) == rest


def test_the_function_gets_one_form_and_its_own_copy(tmp_path):
    image, seen = noise(6, 8), []
    Image.fromarray(image).save(tmp_path / "image.png")
    forms = [
        image.copy(),
        Image.fromarray(image),
        torch.from_numpy(image).permute(2, 0, 1),
        tmp_path / "image.png",
    ]
    targets = {"box": np.array([[1.0, 2, 3, 2]]), "mask": torch.ones(1, 6, 8), "tags": ["a"], "label": 3}

    def scribble(sample):
        seen.append(pickle.loads(pickle.dumps(sample)))
        for key in ("image", "mask"):
            sample[key][:] = 0
        sample["box"] += 1
        sample["tags"].append("b")
        return sample

    fields = {"box": {"kind": "boxes", "format": "xywh"}}
    batch = run([T.PerSample(scribble)], [{"image": form, **targets} for form in forms], fields=fields)
    for sample in seen:
        assert np.array_equal(sample["image"], image) and sample["mask"].shape == (6, 8)
        assert (sample["box"].tolist(), sample["tags"], sample["label"]) == ([[1, 2, 4, 4]], ["a"], 3)
    assert batch["box"].tolist() == [[[2, 3, 5, 5]]] * 4 and not batch["image"].any()
    assert np.array_equal(forms[0], image) and targets["mask"].all()


def test_a_cache_that_shrinks_keeps_targets_in_step_and_the_way_back(tmp_path):
    def painted(sample):
        left, top, right, bottom = sample["boxes"][0].round().astype(int)
        sample["image"][top:bottom, left:right] = 255
        return sample

    samples = [{"image": np.zeros((40, 60, 3), np.uint8), "boxes": [[10, 20, 30, 40]]}] * 4
    cache = tvdata.Cache(tmp_path, max_side=30)
    data = module(samples, train_transforms=[T.PerSample(painted)], cache=cache)
    batch = data.on_after_batch_transfer(next(iter(data.train_dataloader())), 0)
    assert batch["boxes"][0].tolist() == [[5, 10, 15, 20]]
    assert batch["image"][0, 0].sum() == batch["image"][0, 0, 10:20, 5:15].sum() == 100
    assert batch["tvdata"]["original_size"][0].tolist() == [40, 60]


def test_p_and_several_functions():
    def adding(amount):
        return lambda sample: sample | {"label": sample["label"] + amount}

    steps = [T.PerSample(adding(1), p=0.25), T.PerSample(adding(2), p=0.5)]
    labels = run(steps, [{"image": noise(2, 2), "label": 0}] * 800)["label"]
    assert np.abs(labels.bincount().numpy() / 800 - [3 / 8, 1 / 8, 3 / 8, 1 / 8]).max() < 0.05


def test_a_file_that_cannot_be_decoded_is_skipped(tmp_path):
    photos(tmp_path, 4)[2].write_bytes(b"no image")
    options = {"train_transforms": [T.PerSample(drawing)], "on_error": "skip", "max_skipped": 0.5}
    with pytest.warns(UserWarning, match="002.jpg"):
        assert 2 not in by_index(module(sources.ImageFolder(tmp_path), **options))


def test_check_judges_what_the_function_returns():
    def faults(fn):
        mask = np.kron([[0, 255], [0, 0]], np.ones((4, 4))).astype(np.uint8)
        samples = [{"image": noise(8, 8, seed=number), "mask": mask, "id": number} for number in range(3)]
        survey = Survey()
        survey.read(module(samples, train_transforms=[T.PerSample(fn)]), None)
        return [(each["kind"], each["message"]) for each in survey.faults]

    assert [kind for kind, _ in faults(lambda sample: sample)] == ["values"]
    assert faults(lambda sample: sample | {"mask": sample["mask"] // 255}) == []
    assert faults(lambda sample: sample | {"mask": sample["mask"] // 255, "id": 1 / (sample["id"] - 2)}) == [
        ("per-sample", "sample 2: ZeroDivisionError: division by zero")
    ]


def test_preview_shows_the_functions_work():
    def red(sample):
        return sample | {"image": np.full_like(sample["image"], (255, 0, 0))}

    pictures = [module(Numbered(4), train_transforms=steps).preview() for steps in ([T.PerSample(red)], [])]
    with_it, without = ((np.asarray(each) == (255, 0, 0)).all(2).mean() for each in pictures)
    assert with_it > 0.3 and without < 0.01


@pytest.mark.parametrize(
    "step, slack",
    [
        (A.HorizontalFlip(), 0),
        (A.Compose([A.RandomCrop(18, 19), A.RandomRotate90(), A.PadIfNeeded(20, 20)]), 0),
        (A.Compose([A.Resize(64, 80)], A.BboxParams("pascal_voc", ["labels"]), A.KeypointParams("xy")), 1),
    ],
)
def test_albumentations_moves_every_field(step, slack):
    samples = [scene(number) for number in range(8)]
    empty = {key: samples[0][key][:0] for key in ("boxes", "masks", "keypoints", "labels")}
    samples += [samples[0] | empty | {"mask": 0 * samples[0]["mask"]}]
    samples = [each | {"twin": each["image"], "ids": each["mask"].astype(np.int64)} for each in samples]
    batch = run([T.PerSample(step)], samples, fields={"twin": "image", "ids": "mask"})
    assert_in_step(batch, slack)
    assert torch.equal(batch["twin"], batch["image"]) and torch.equal(batch["ids"], batch["mask"])
    assert batch["keypoints"][..., 2].sum() >= 4


@pytest.mark.parametrize("anchor", ["image", {"kind": "image", "independent": True}])
def test_independent_images_get_draws_of_their_own(anchor):
    fields = {"image": anchor, "other": {"kind": "image", "independent": True}}
    samples = [{"image": noise(4, 4), "other": noise(5, 6)}] * 40
    batch = run([T.PerSample(A.HorizontalFlip())], samples, fields=fields)
    assert len(torch.cat([batch["image"].flatten(1), batch["other"].flatten(1)], dim=1).unique(dim=0)) == 4


def test_the_filters_of_bbox_params_apply():
    step = A.Compose([A.Crop(0, 0, 24, 32)], A.BboxParams("pascal_voc", min_visibility=0.5))
    assert run([T.PerSample(step)], [scene(0)])["labels"].tolist() == [[20]]
    assert run([T.PerSample(A.Crop(0, 0, 24, 32))], [scene(0)])["labels"].tolist() == [[20, 30]]


@pytest.mark.parametrize("transposed", [False, True])
def test_a_mask_of_several_channels_may_become_a_tensor(transposed):
    from albumentations.pytorch import ToTensorV2

    planes = np.random.default_rng(0).random((6, 7, 3), np.float32)
    step = T.PerSample(A.Compose([A.VerticalFlip(p=1), ToTensorV2(transposed)]))
    batch = run(step, [{"image": planes, "mask": planes}], fields={"mask": "dense"})
    assert np.array_equal(batch["mask"][0].permute(1, 2, 0), planes[::-1])


def test_boxes_in_fractions_are_not_lost():
    step = T.PerSample(A.Compose([A.CenterCrop(4, 4)], A.BboxParams("yolo")))
    sample = {"image": np.zeros((9, 9, 3), np.uint8), "boxes": [[0.5, 0.5, 0.2, 0.2]]}
    with pytest.raises(ValueError, match="Multiply them by the image's width"):
        run(step, [sample], fields={"boxes": {"kind": "boxes", "format": "cxcywh"}})


def test_albumentations_may_normalise_and_make_tensors():
    from albumentations.pytorch import ToTensorV2

    step, sample = A.Compose([A.Normalize(), ToTensorV2()]), scene(0)
    batch = run([T.PerSample(step)], [sample])
    torch.testing.assert_close(batch["image"][0], step(image=sample["image"])["image"])
    assert_in_step(batch, 0)


@pytest.mark.parametrize(
    "step, extra, fields, message",
    [
        (
            A.HorizontalFlip(),
            {"keypoints": [[1, 1], [2, 2]]},
            {"keypoints": {"flip_pairs": [[0, 1]]}},
            "flip_pairs",
        ),
        (
            A.Rotate(),
            {"flow": np.zeros((4, 4, 2))},
            {"flow": {"kind": "dense", "vectors": "xy"}},
            "move 'flow'",
        ),
        (A.Compose([A.Rotate()], A.BboxParams("coco")), {"bboxes": [[0, 0, 1, 1]]}, {}, "'bboxes': 'boxes'"),
        (
            A.Compose([], additional_targets={"right": "image"}),
            {"right": noise(4, 4)},
            {},
            "'right': 'image'",
        ),
        (lambda sample: sample["image"], {}, {}, "returned ndarray. It must return the whole sample"),
    ],
)
def test_what_would_go_wrong_is_refused(step, extra, fields, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run([T.PerSample(step)], [{"image": noise(4, 4), **extra}], fields=fields)


@pytest.mark.parametrize(
    "steps",
    [
        [T.Resize(4), T.PerSample(drawing)],
        [T.Compose([T.PerSample(drawing)])],
        [T.Views({"a": T.PerSample(abs)})],
    ],
)
def test_it_must_come_first(steps):
    with pytest.raises(ValueError, match="PerSample must come first"):
        tvdata.Pipeline(steps)


def test_it_cannot_be_hidden_in_another_transform():
    with pytest.raises(ValueError, match="PerSample must come first"):
        run([Steps(lambda plan: T.PerSample(drawing).plan(plan, None))], [{"image": noise(4, 4)}])


@pytest.mark.parametrize("fn", [3, A.Rotate, T.Resize(3)])
def test_only_functions_are_taken(fn):
    with pytest.raises(TypeError, match=r"function of one sample|without PerSample"):
        T.PerSample(fn)
