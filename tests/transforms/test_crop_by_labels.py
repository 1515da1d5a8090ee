"""Crops that look at masks and boxes, and the members of `Plan` that they are made of."""

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, PngImagePlugin

import tvdata
from tests.helpers import DEVICE, Steps, run
from tests.transforms.references import assert_frequencies
from tvdata import transforms as T
from tvdata.engine import Engine
from tvdata.io.files import File

HEIGHT, WIDTH = 45, 58


def sample(mask, **others):
    """A sample whose image holds each pixel's y and x, over 512."""
    places = np.indices(mask.shape).astype(np.float32) / 512
    return {"image": np.dstack([*places, places[0]]), "mask": mask, **others}


def corners(batch):
    return (512 * batch["image"][:, :2, 0, 0]).round().long()


def dotted(*dots, size=(HEIGHT, WIDTH), side=1):
    mask = np.zeros(size, np.uint8)
    for number, (y, x) in enumerate(dots):
        mask[y : y + side, x : x + side] = 1 + number
    return mask


BEFORE = {
    "nothing": [],
    "flips": [T.RandomHorizontalFlip(), T.RandomVerticalFlip(), T.RandomRotate90()],
    "resize": [T.RandomHorizontalFlip(), T.RandomResize(25, 90), T.RandomVerticalFlip()],
    "half": [T.CenterCrop(44), T.RandomHorizontalFlip(), T.Resize((22, 22))],
    "two resizes": [T.Resize((29, 31)), T.RandomResizedCrop(37, (0.5, 1))],
    "pads": [T.RandomCrop(31), T.Pad((3, 0, 5, 2)), T.RandomZoomOut(side_range=(1, 1.5))],
    **{
        mode: [T.RandomCrop(21), T.Pad((7, -2, 9, 4), padding_mode=mode)]
        for mode in ("edge", "reflect", "symmetric")
    },
    "warps": [T.RandomAffine(40, (0.1, 0.1), (0.8, 1.3)), T.RandomPerspective(0.3), T.RandomHorizontalFlip()],
    "warp and resize": [T.RandomRotation(40, "bilinear"), T.Resize((33, 71))],
    "mirrored warp": [T.RandomCrop(33), T.RandomAffine(40, scale=(0.4, 0.6), padding_mode="reflect")],
    "distortions": [T.ElasticTransform(80, 4), T.GridDistortion(p=0.7, padding_mode="edge")],
    "branches": [T.RandomChoice([T.RandomRotation(30), T.Pad(3), T.Compose([T.Resize(31), T.Transpose()])])],
    "holes": [T.CoarseDropout((2, 4), fill_mask=3), T.RandomHorizontalFlip()],
    "mixing": [
        T.RandomHorizontalFlip(),
        T.RandomChoice([T.CutMix(1, 2), T.MixUp(1, 2)]),
        T.RandomRotation(9),
    ],
    "mosaic": [T.Mosaic(), T.RandomAffine(0, scale=(0.7, 1.3))],
}


def grey(mask):
    return {"image": np.zeros((*mask.shape, 3), np.uint8), "mask": mask}


@pytest.mark.parametrize("name", BEFORE)
def test_the_plan_reads_the_mask_that_is_rendered(name):
    rng, read = np.random.default_rng(0), []
    samples = [grey(rng.integers(0, 200, (HEIGHT, WIDTH), np.uint8)) for _ in range(8)]

    def look(plan):
        y, x = np.indices(plan.size.max(0))
        read.append(plan.read_mask(y.ravel(), x.ravel()).reshape(-1, *y.shape))

    rendered = run([*BEFORE[name], Steps(look), T.PadToLargest()], samples)["mask"].numpy()
    # Kernels hold coordinates in float32, so a place on the line between two pixels may go either way.
    assert (read[0] != rendered).mean() < 0.005


def test_the_plan_reads_pasted_ids():
    rng, read = np.random.default_rng(0), []
    samples = [
        grey(rng.integers(0, 200, (HEIGHT, WIDTH), np.uint8)) | {"masks": dotted((5 * n, 9), side=9)[None]}
        for n in range(4)
    ]
    y, x = np.indices((HEIGHT, WIDTH)).reshape(2, -1)
    paste = [T.RandomHorizontalFlip(), T.CopyPaste(p=1), T.RandomVerticalFlip()]
    rendered = run([*paste, Steps(lambda plan: read.append(plan.read_mask(y, x)))], samples)["mask"]
    assert not torch.equal(rendered, run(paste[::2], samples)["mask"])
    np.testing.assert_array_equal(read[0], rendered.flatten(1))


def test_side_chains_leave_the_mask():
    mask, read = np.arange(HEIGHT * WIDTH).reshape(HEIGHT, WIDTH), []
    look = Steps(lambda plan: read.append(plan.read_mask([[7, 9, -1]], [[8, 50, 0]])))
    aside = Steps(lambda plan: plan.blend([plan.flip], [0.5, 0.5]))
    run([aside, look], [grey(mask)])
    assert read[0].tolist() == [[mask[7, 8], mask[9, 50], 255]]


@pytest.mark.parametrize("name", BEFORE)
def test_a_crop_holds_foreground_whenever_any_is_in_view(name):
    rng = np.random.default_rng(1)
    samples = [grey(dotted(rng.integers(0, 44, 2))) for _ in range(24)]
    whole = run([*BEFORE[name], T.PadToLargest()], samples)["mask"]
    crops = run({**dict(Engine(BEFORE[name]).transforms), "crop": T.RandomCrop(4, around="mask")}, samples)
    in_view, in_crop = (((each != 0) & (each != 255)).flatten(1).any(1) for each in (whole, crops["mask"]))
    assert in_view.any() and torch.equal(in_crop, in_view)


@pytest.mark.parametrize("side", [1, 6])
def test_every_foreground_pixel_and_every_window_around_it_is_as_likely(side):
    mask = dotted((10, 10), (30, 400), (300, 20), size=(320, 420), side=side)
    mask[100:200] = 255
    batch = run(T.RandomCrop(8, around="mask"), [sample(mask)] * 600)
    assert_frequencies(batch["mask"].amax((1, 2)) - 1, [1, 1, 1])
    if side == 1:
        assert_frequencies((batch["mask"] > 0).any(2).long().argmax(1), [1] * 8)


@pytest.mark.parametrize("converted", [False, True])
def test_a_mask_that_comes_at_its_stride_is_aimed_at(converted):
    steps, rng = [T.RandomCrop(16, around="mask")], np.random.default_rng(0)
    if converted:
        steps, _ = T.from_albumentations(
            pytest.importorskip("albumentations").CropNonEmptyMaskIfExists(16, 16)
        )
    masks = [dotted(rng.integers(0, 16, 2), size=(16, 20)) for _ in range(50)]
    samples = [{"image": np.zeros((66, 83, 3), np.uint8), "mask": mask} for mask in masks]
    batch = run([T.RandomHorizontalFlip(), *steps], samples, fields={"mask": {"kind": "mask", "stride": 4}})
    assert batch["mask"].sum((1, 2)).tolist() == [1] * 50


def test_the_ignore_index_is_no_foreground():
    mask = dotted((40, 50))
    mask[:20], mask[2, 3] = 9, 255
    fields = {"mask": {"kind": "mask", "ignore_index": 9}}
    masks = run(T.RandomCrop(3, around="mask"), [sample(mask)] * 40, fields=fields)["mask"]
    assert set(masks.amax((1, 2)).tolist()) == {1, 255}


@pytest.mark.parametrize("around", ["mask", "boxes"])
def test_samples_that_are_not_aimed_keep_the_plain_draws(around):
    full, empty = sample(dotted((40, 50)), boxes=[[50, 40, 51, 41]]), sample(dotted(), boxes=[])
    plain = corners(run(T.RandomCrop(3), [full] * 400))
    assert torch.equal(corners(run(T.RandomCrop(3, around=around), [empty] * 400)), plain)
    batch = run(T.RandomCrop(3, around=around, p_around=0.3), [full] * 400)
    moved = (corners(batch) != plain).any(1)
    assert_frequencies(moved.long(), [0.7, 0.3])
    assert batch["mask"][moved].amax((1, 2)).all()


def test_a_crop_holds_a_whole_box_or_lies_in_it():
    boxes = np.array([[2.5, 3, 6, 8.2], [20, 30, 50, 33], [54, 1, 58, 4]])
    before = [T.RandomHorizontalFlip(), T.Resize((2 * HEIGHT, 2 * WIDTH))]
    samples = [sample(dotted(), boxes=boxes, labels=[0, 1, 2]), sample(dotted(), boxes=[], labels=[])] * 300
    batch = run([*before, T.RandomCrop((12, 9), around="boxes")], samples)
    assert batch["instance_valid"][::2].sum(1).tolist() == [1] * 300
    labels, kept = batch["labels"][::2, 0], batch["boxes"][::2, 0]
    assert_frequencies(labels, [1, 1, 1])
    torch.testing.assert_close(kept[:, 2:] - kept[:, :2], torch.tensor([[7, 10.4], [9, 6], [8, 6]])[labels])


def largest_shares(masks):
    counts = torch.stack([(masks == each).sum((1, 2)) for each in range(3)])
    return counts.amax(0) / counts.sum(0)


@pytest.mark.parametrize("around", [None, "mask"])
def test_crops_that_one_class_fills_are_avoided(around):
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    mask[:, 29:], mask[:12] = 1, 255
    steps = [T.RandomHorizontalFlip(), T.RandomResize(40, 50)]
    plain = run([*steps, T.RandomCrop(24, around=around)], [sample(mask)] * 200)
    batch = run([*steps, T.RandomCrop(24, around=around, max_class_share=0.8)], [sample(mask)] * 200)
    fine = largest_shares(plain["mask"]) <= 0.75
    assert fine.float().mean() < 0.6 and (largest_shares(batch["mask"]) <= 0.8).float().mean() > 0.95
    assert torch.equal(batch["image"][fine], plain["image"][fine])


def test_the_best_window_is_taken_where_none_is_good():
    mask = np.full((1, 100), 255, np.uint8)
    mask[0, 50:] = 1
    batch = run(T.RandomCrop((1, 2), max_class_share=0.5), [sample(mask)] * 60)
    assert batch["mask"].amin((1, 2)).tolist() == [1] * 60


def test_a_large_window_is_judged_on_a_grid():
    mask = np.zeros((150, 600), np.uint8)
    mask[:, 300:] = 1
    shares = largest_shares(run(T.RandomCrop((150, 300), max_class_share=0.75), [grey(mask)] * 30)["mask"])
    assert 0.65 < shares.max() < 0.76


STEPS = [
    T.RandomResize(40, 70),
    T.RandomHorizontalFlip(),
    T.RandomCrop(9, around="mask", max_class_share=0.95),
]


@pytest.fixture
def folder(tmp_path):
    rng = np.random.default_rng(0)
    for name in ("images", "masks"):
        (tmp_path / name).mkdir()
    for number in range(6):
        Image.fromarray(rng.integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)).save(
            tmp_path / f"images/{number}.png"
        )
        Image.fromarray(dotted(rng.integers(0, 40, 2), side=4)).save(tmp_path / f"masks/{number}.png")
    return tvdata.sources.MaskFolder(tmp_path / "images", tmp_path / "masks")


def epoch(source, steps=STEPS, **options):
    dm = tvdata.DataModule(
        train=source, train_transforms=steps, **{"num_workers": 0, "batch_size": 6} | options
    )
    batches = list(dm.batches("train"))
    return [torch.cat([batch[key] for batch in batches]) for key in ("image", "mask")]


def test_workers_batch_size_and_cache_change_nothing(folder, tmp_path):
    expected = epoch(folder)
    assert expected[1].amax((1, 2)).all()
    cache = {"cache": tmp_path / "cache"}
    for options in ({"batch_size": 2, "num_workers": 2}, cache, cache):
        torch.testing.assert_close(epoch(folder, **options), expected, atol=0, rtol=0)


def test_a_cache_that_shrinks(folder, tmp_path):
    cache = tvdata.Cache(tmp_path / "cache", max_side=30)
    assert epoch(folder, [T.RandomCrop(2, around="mask")], cache=cache)[1].amax((1, 2)).all()


def test_a_mask_is_decoded_once(folder, monkeypatch):
    pipeline, decodes, prepare = tvdata.Pipeline(STEPS), [], PngImagePlugin.PngImageFile.load_prepare
    for _ in range(20):  # The first samples are also reviewed.
        pipeline([folder[0]] * 8)
    monkeypatch.setattr(
        PngImagePlugin.PngImageFile, "load_prepare", lambda self: (decodes.append(1), prepare(self))
    )
    pipeline([folder[0], folder[1]])
    assert len(decodes) == 4


def test_a_large_mask_is_scanned_once_and_then_read_in_windows(tmp_path, monkeypatch):
    mask, areas, load = dotted((2000, 30), (700, 2090), size=(2100, 2100)), [], File._load_area
    path, steps = tmp_path / "mask.tif", [T.RandomHorizontalFlip(), T.RandomCrop(16, around="mask")]
    tifffile.imwrite(path, mask, tile=(256, 256))
    image = np.broadcast_to(np.uint8(0), (*mask.shape, 3))
    expected = run(steps, [{"image": image, "mask": mask}] * 6)["mask"]
    assert set(expected.amax((1, 2)).tolist()) == {1, 2}
    assert torch.equal(run(steps, [{"image": image, "mask": path}] * 6)["mask"], expected)
    engine = Engine(steps)
    monkeypatch.setattr(engine._review, "add", lambda samples: None)
    monkeypatch.setattr(File, "_load_area", lambda self, area: (areas.append(area), load(self, area))[1])
    engine.pack([{"image": image, "mask": path}], indices=range)
    assert 0 < sum(np.prod(area.size) for area in areas) < mask.size / 10
    tifffile.imwrite(path, 3 * dotted((9, 9), size=mask.shape), tile=(256, 256))
    assert run(steps, [{"image": image, "mask": path}])["mask"].max() == 3


def test_a_batch_on_the_device_is_cropped_as_on_the_host():
    masks = torch.from_numpy(np.stack([dotted((9 * n, 30), side=3) for n in range(4)])).long()
    batch = {"image": torch.rand(4, 3, HEIGHT, WIDTH), "mask": masks}
    moved = {key: value.to(DEVICE) for key, value in batch.items()}
    torch.testing.assert_close(run(STEPS, moved)["mask"], run(STEPS, batch)["mask"])


def test_a_converted_fill_is_not_the_ignore_index():
    A = pytest.importorskip("albumentations")
    mask = dotted((40, 50))
    mask[:20] = 255
    padded, _ = T.from_albumentations(A.Pad(9, fill_mask=0))
    masks = run([*padded, T.RandomCrop(3, around="mask")], [grey(mask)] * 20)["mask"]
    assert masks.sum((1, 2)).tolist() == [1] * 20


def test_images_are_trimmed_early_and_masks_are_kept_whole():
    engine, samples = Engine(STEPS), [sample(dotted((5 * n, 30), side=3)) for n in range(4)]
    trimmed = engine.trim(samples, indices=np.arange(4), epoch=0)
    assert not isinstance(trimmed[0]["image"], np.ndarray)
    torch.testing.assert_close(
        *(engine.finish(engine.pack(each, indices=range)) for each in (trimmed, samples))
    )


def test_each_view_finds_its_own_and_an_independent_image_is_cropped_anywhere():
    views = T.Views({"a": [T.RandomHorizontalFlip(1), STEPS[2]], "b": [T.Transpose(1), STEPS[2]]})
    samples = [sample(dotted((3, 50), side=3), other=np.zeros((20, 20, 3), np.uint8))] * 8
    batch = run(views, samples, fields={"other": {"kind": "image", "independent": True}})
    for (view,) in batch["views"].values():
        assert view["mask"].amax((1, 2)).all() and view["other"].shape == (8, 3, 9, 9)


def test_a_users_transform_finds_one_class():
    found = []

    class Find(T.Transform):
        def plan(self, plan, rng):
            with plan.only([True, True, False]):
                found.append(plan.find_in_mask(rng, [2]))

    masks = [dotted((1, 2), (30, 7)), dotted((1, 2)), dotted((1, 2), (30, 7))]
    run([T.RandomHorizontalFlip(1), Find()], list(map(grey, masks)))
    assert found[0].tolist() == [[30, WIDTH - 8], [-1, -1], [-1, -1]]


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: T.RandomCrop(4, around="masks"), "Did you mean 'mask'"),
        (lambda: T.RandomCrop(4, p_around=0.5), "without around"),
        (lambda: T.RandomCrop(4, max_class_share=75), "max_class_share"),
        (lambda: T.RandomCrop(4, around="mask"), "RandomCrop needs a mask"),
        (lambda: T.RandomCrop(4, max_class_share=0.7), "RandomCrop needs a mask"),
        (lambda: T.RandomCrop(4, around="boxes"), "RandomCrop needs boxes"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        run(make(), [{"image": np.zeros((9, 9, 3), np.uint8), "keypoints": [[[1, 2]]]}])
