"""`batch_by="aspect"`."""

import json
import os
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, Dataset, Subset
from torchvision.datasets import ImageFolder

import tvdata
from tests.helpers import noise
from tests.loading.runs import Model, Naive, Numbered, fit, module, trainer
from tvdata import sources
from tvdata import transforms as T
from tvdata.io.files import File
from tvdata.loading.aspects import AspectOrder
from tvdata.loading.order import Order
from tvdata.loading.sizes import ImageSizes
from tvdata.trainer import running

SIZES = np.array([(8, 16), (16, 8), (12, 12)])[np.random.default_rng(0).permutation(24) % 3]
SAMPLES = [{"image": noise(*size, seed=n), "label": n} for n, size in enumerate(SIZES.tolist())]
PAD = [T.RandomHorizontalFlip(), T.PadToLargest()]


def grouped(train=SAMPLES, **options):
    return module(train, **{"batch_by": "aspect", "train_transforms": PAD, **options})


def steps(data, epoch=0):
    return [batch["tvdata"]["index"].tolist() for batch in data.batches("train", epoch=epoch)]


def padding(data, epochs=1):
    batches = [batch for epoch in range(epochs) for batch in data.batches("train", epoch=epoch)]
    real = sum(batch["tvdata"]["size"].prod(1).sum().item() for batch in batches)
    return 1 - real / sum(batch["image"][:, 0].numel() for batch in batches)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Files of `SIZES`, of several formats. Every fourth is stored on its side, with an EXIF orientation."""
    root = tmp_path_factory.mktemp("shapes")
    (root / "a").mkdir()
    for number, sample in enumerate(SAMPLES):
        image, exif = Image.fromarray(sample["image"]), Image.Exif()
        if number % 4 == 0:
            image, exif[0x0112] = image.transpose(Image.ROTATE_90), 6
        image.save(root / "a" / f"{number:02}.{'png' if number % 4 == 1 else 'jpg'}", exif=exif)
    return root


def paths(folder):
    return sorted(map(str, (folder / "a").iterdir()))


class Listed(Dataset):
    def __init__(self, items, read=lambda item: item):
        self.items, self.read = items, read

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.read(self.items[index]), index


class Own(sources.Source):
    def __init__(self, files):
        self.files = files

    def __len__(self):
        return len(self.files)

    def record(self, index):
        return {"mask": np.zeros((1, 1), np.uint8), "image": sources.ImageFile(self.files[index])}


def test_nothing_is_padded_and_each_sample_comes_once_in_new_company():
    assert padding(grouped(), 2) == 0
    assert padding(grouped(batch_by=None)) > 0.3
    epochs = [steps(grouped(), epoch) for epoch in range(3)]
    assert all(sorted(np.concatenate(each)) == list(range(24)) for each in epochs)
    assert len({frozenset(step) for each in epochs for step in each}) > 15
    assert len({tuple(SIZES[step[0], 0] for step in each) for each in epochs}) == 3


def test_a_sample_keeps_its_draws():
    def pixels(data):
        batches = list(data.batches("train"))
        return {
            n: each.tolist() for b in batches for n, each in zip(b["label"].tolist(), b["image"], strict=True)
        }

    crop = [T.RandomResizedCrop(3)]
    assert pixels(grouped(train_transforms=crop)) == pixels(module(SAMPLES, train_transforms=crop))


def test_without_shuffling_steps_come_in_the_order_of_their_first_samples():
    first, second = (steps(grouped(shuffle=False), epoch) for epoch in (0, 1))
    alike = (np.flatnonzero(SIZES[:, 0] == side).reshape(2, 4).tolist() for side in (8, 12, 16))
    assert first == second == sorted(step for each in alike for step in each)


@pytest.mark.parametrize(
    "options",
    [
        {"sample_weights": np.arange(24) % 5},
        {"repeats": 2},
        {"epoch_size": 18},
        {"epoch_size": 75},
        {"drop_last": True, "epoch_size": 23},
        {"sampler": lambda dataset, epoch: np.arange(epoch, 21 + epoch)},
        {"val_fraction": 0.2},
    ],
    ids=lambda options: "-".join(options),
)
def test_the_same_samples_are_drawn_as_without_it(options):
    data, usual = grouped(**options), grouped(batch_by=None, **options)
    assert len(data.train_dataloader()) == len(usual.train_dataloader())
    for epoch in range(2):
        assert Counter(np.concatenate(steps(data, epoch))) == Counter(np.concatenate(steps(usual, epoch)))
    assert padding(data, 3) < 0.7 * padding(usual, 3)


def test_a_long_epoch_does_not_fill_a_step_with_copies_of_a_rare_shape():
    order = AspectOrder(range(24), 0, True, size=2400, aspects=np.r_[5.0, np.ones(23)], step=4)
    assert (order(0).reshape(-1, 4) == 0).sum(1).max() == 1


def test_samples_stay_near_their_places_and_shapes_that_all_differ_still_mix():
    aspects = 2 ** np.random.default_rng(0).uniform(-1, 1, 4000)
    order = AspectOrder(range(4000), 0, True, aspects=aspects, step=8)
    moved = np.argsort(order(0)) - np.argsort(Order(range(4000), 0, True)(0))
    assert np.abs(moved).max() < 800
    assert np.median(np.ptp(np.log2(aspects[order(0)]).reshape(-1, 8), axis=1)) < 0.08
    small = AspectOrder(range(400), 0, True, aspects=aspects, step=8)
    assert len({frozenset(step) for epoch in range(4) for step in small(epoch).reshape(-1, 8)}) > 190


@pytest.mark.parametrize("drop_last", [False, True])
def test_ranks_take_equally_many_steps_and_together_see_those_of_one(monkeypatch, drop_last):
    alone, shares = steps(grouped(SAMPLES[:23], batch_size=6, drop_last=drop_last)), []
    for rank in range(3):
        monkeypatch.setattr(running, "ranks", lambda _, rank=rank: (rank, 3))
        batches = grouped(SAMPLES[:23], batch_size=2, drop_last=drop_last).batches("train")
        shares.append([each["label"][~each["tvdata"]["filler"]].tolist() for each in batches])
    together = [sorted(n for share in step for n in share) for step in zip(*shares, strict=True)]
    assert together == list(map(sorted, alone))


def test_resuming_is_exact_and_a_change_is_named(tmp_path):
    stopped = trainer(max_steps=8, max_epochs=3)
    stopped.fit(Model(), grouped())
    stopped.save_checkpoint(path := tmp_path / "a.ckpt")
    assert fit(grouped(), ckpt_path=path, max_epochs=3) == fit(grouped(), max_epochs=3)[8:]
    with pytest.warns(UserWarning, match="not exact.*batch_by=aspect"):
        fit(grouped(batch_by=None), ckpt_path=path, max_epochs=2)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "make",
    [
        sources.ImageFolder,
        lambda folder: Own(paths(folder)),
        lambda folder: Listed(paths(folder)),
        lambda folder: sources.Arrays({"image": paths(folder)}),
    ],
)
def test_files_give_their_upright_sizes_undecoded(folder, monkeypatch, make, workers):
    monkeypatch.delattr(File, "load")
    assert ImageSizes().of(make(folder), {}, workers).tolist() == SIZES.tolist()


def test_pillow_s_images_have_the_sizes_at_which_they_are_stored(folder, monkeypatch):
    stored = [list(Image.open(path).size[::-1]) for path in paths(folder)]
    monkeypatch.setattr(Image.Image, "convert", None)
    for dataset in (ImageFolder(folder), Listed(paths(folder), Image.open)):
        assert ImageSizes().of(dataset, {}, 0).tolist() == stored


def test_a_hugging_face_dataset_gives_its_sizes(folder):
    datasets = pytest.importorskip("datasets")
    cells = [{"path": path, "bytes": None} for path in paths(folder)]
    cells[::2] = [{"path": None, "bytes": (folder / cell["path"]).read_bytes()} for cell in cells[::2]]
    dataset = datasets.Dataset.from_dict({"photo": cells}).cast_column("photo", datasets.Image())
    sizes = [batch["tvdata"]["size"] for batch in grouped(dataset.shuffle(0)).batches("train")]
    assert [len(each.unique(dim=0)) for each in sizes] == [1] * 6


def test_clips_and_the_first_field_that_is_not_independent_decide():
    clips = [{"other": noise(3, 5), "video": np.stack([each["image"]] * 2)} for each in SAMPLES]
    fields = tvdata.fields.parse_fields({"other": {"kind": "image", "independent": True}, "video": "clip"})
    assert ImageSizes().of(clips, fields, 0).tolist() == SIZES.tolist()


def test_annotated_sizes_need_no_file(folder, tmp_path):
    (tmp_path / "a").symlink_to(folder / "a")
    images = [
        {"id": n, "file_name": os.path.basename(path), "height": height, "width": width}
        for n, (path, (height, width)) in enumerate(zip(paths(folder), SIZES.tolist(), strict=True))
    ]
    boxes = [{"id": n, "image_id": n, "category_id": 1, "bbox": [1, 1, 4, 4]} for n in range(24)]
    content = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "x"}]}
    (tmp_path / "a.json").write_text(json.dumps(content))
    coco = sources.Coco(images=tmp_path / "a", annotations=tmp_path / "a.json")
    assert padding(grouped(coco)) == 0
    (tmp_path / "a").unlink()
    assert ImageSizes().of(coco, {}, 0).tolist() == SIZES.tolist()


def test_wrappers_are_followed_and_each_sample_is_asked_once(folder):
    asked, known = [], ImageSizes()
    own = Listed(paths(folder), lambda path: asked.append(path) or path)
    joined = Subset(ConcatDataset([Subset(own, torch.tensor([5, -1, 2])), SAMPLES]), [4, 1, 2, 1, -1])
    assert known.of(joined, {}, 0).tolist() == SIZES[[1, 23, 2, 23, 23]].tolist()
    joined.indices = [0, 1]
    assert known.of(joined, {}, 0).tolist() == SIZES[[5, 23]].tolist()
    assert asked == [paths(folder)[n] for n in (2, 23, 5)]


def test_a_cache_keeps_the_order_and_knows_the_sizes_of_any_dataset(folder, tmp_path):
    expected, cache = steps(grouped()), tvdata.Cache(tmp_path, max_side=7)
    decoded = Listed([each["image"] for each in SAMPLES])
    with pytest.raises(ValueError, match=r"Listed returns decoded pixels.*add cache="):
        grouped(decoded).train_dataloader()
    for dataset in (sources.ImageFolder(folder), decoded):
        assert steps(grouped(dataset, cache=cache)) == expected


def test_an_unreadable_file_is_left_to_on_error(folder, tmp_path):
    (tmp_path / "bad.jpg").write_bytes(b"broken")
    files = [*paths(folder), str(tmp_path / "bad.jpg")]
    assert ImageSizes().of(Own(files), {}, 0).tolist() == [*SIZES.tolist(), [1, 1]]
    data = grouped(sources.Arrays({"image": files}), on_error="skip", max_skipped=0.1)
    assert (len(steps(data)), len(data.skipped["train"])) == (7, 1)
    with pytest.raises(tvdata.SampleError, match=r"bad\.jpg"):
        ImageSizes().of(Own(files[-1:] * 2), {}, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_by": "aspects"}, "Did you mean 'aspect'"),
        ({"train": Naive(4)}, "no indices for batch_by"),
        ({"train": Numbered(4)}, "without decoding"),
        ({"sampler": tvdata.ClassBatches(2, 2)}, "both decide what a batch holds"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        grouped(**options).train_dataloader()


def test_coco_s_photos_are_padded_less(test_data):
    root = test_data / "coco"
    splits = ("train2017", "val2017")
    coco = ConcatDataset(
        [
            sources.Coco(images=root / each, annotations=root / f"annotations/instances_{each}.json")
            for each in splits
        ]
    )
    steps = [T.Resize(80, max_size=133), T.PadToLargest()]
    usual, alike = (padding(grouped(coco, train_transforms=steps, batch_by=by), 2) for by in (None, "aspect"))
    assert alike < 0.15 < 0.25 < usual
