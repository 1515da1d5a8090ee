"""No sample, and no image, is both trained and scored on without a warning."""

import json
import warnings

import numpy as np
import pytest
from PIL import Image
from torch.utils.data import ConcatDataset, Subset
from torchvision.datasets import ImageFolder as TorchvisionFolder

from tests.loading.runs import Model, Numbered, fit, module, photos, real
from tvdata import sources
from tvdata.loading.holding import Holding, hold_out
from tvdata.loading.splits import Splits
from tvdata.sources import DataWarning

pytestmark = pytest.mark.filterwarnings("error::tvdata.sources.DataWarning")

FRACTIONS = {"val": 0.2, "test": 0.2}
IMAGES = np.arange(60) % 20  # Of each row.


def table(root, paths, name="list.csv", labels=None):
    rows = (f"{path},{label}\n" for path, label in zip(paths, labels or ["cats"] * len(paths), strict=True))
    (root / name).write_text("image,label\n" + "".join(rows))
    return sources.Table(root / name)


def instances(root, paths):
    document = {
        "images": [{"id": number, "file_name": str(path)} for number, path in enumerate(paths)],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [{"image_id": n // 3, "category_id": 1, "bbox": [n % 3, 1, 5, 5]} for n in range(60)],
    }
    (root / "objects.json").write_text(json.dumps(document))
    return Subset(
        sources.Coco(root, root / "objects.json", per_instance=True), IMAGES * 3 + np.arange(60) // 20
    )


def spellings(root, paths):
    names = [path.name for path in paths]
    return table(root, [*paths, *(f"cats/{name}" for name in names), *(f"./cats//{name}" for name in names)])


def rows(root, paths):
    datasets = pytest.importorskip("datasets")
    listed = datasets.Dataset.from_dict({"image": list(map(str, paths))})
    return listed.cast_column("image", datasets.Image()).select(IMAGES)


class Named:
    """Lists its files by their names alone."""

    def __init__(self, paths):
        self.folder, self.samples = paths[0].parent, [(path.name, 0) for path in paths]

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        return self.folder / self.samples[index][0], 0


REPEATING = {
    "hugging face": rows,
    "names": lambda root, paths: Named(paths * 3),
    "table": lambda root, paths: table(root, paths * 3),
    "spellings of a path": spellings,
    "per instance": instances,
    "arrays of paths": lambda root, paths: sources.Arrays({"image": paths * 3}),
    "subset": lambda root, paths: Subset(sources.ImageFolder(root), IMAGES.tolist()),
    "three kinds": lambda root, paths: ConcatDataset(
        [sources.ImageFolder(root), TorchvisionFolder(root), table(root, paths)]
    ),
    "no files": lambda root, paths: ConcatDataset([Numbered(20)] * 3),
}


@pytest.mark.parametrize("kind", REPEATING)
def test_the_samples_of_one_image_stay_in_one_split(tmp_path, kind):
    parts = Splits({"train": REPEATING[kind](tmp_path, photos(tmp_path, 20))}, Holding(FRACTIONS)).parts
    assert sorted(np.concatenate([part.indices for part in parts.values()])) == list(range(60))
    images = {key: len(set(IMAGES[part.indices])) for key, part in parts.items()}
    assert images == {"train": 12, "val": 4, "test": 4}


def test_a_trainer_validates_on_other_images_than_it_trains_on(tmp_path):
    names = [f"class {image:02}" for image in IMAGES]
    source, model = table(tmp_path, photos(tmp_path, 20) * 3, labels=names), Model()
    steps = fit(module(source, val_fraction=0.2), model)
    assert (len(set(real(steps))), len(set(model.validated)), len({*real(steps), *model.validated})) == (
        16,
        4,
        20,
    )


def held(images, labels, fractions=FRACTIONS, seed=0):
    source = sources.Arrays({"image": [f"{image}.jpg" for image in images], "label": labels})
    return {
        key: part.indices.tolist()
        for key, part in Splits({"train": source}, Holding(fractions, seed)).parts.items()
    }


def test_a_repeated_image_moves_no_more_samples_than_it_must():
    images, labels = np.arange(1000), np.arange(1000) % 4
    by_row = {key: part.tolist() for key, part in hold_out(1000, labels, FRACTIONS, 0).items()}
    images[by_row["train"][1]] = images[by_row["train"][0]]
    assert held(images, labels) == by_row
    images[by_row["test"][50]] = images[by_row["train"][0]]
    by_image = held(images, labels)
    assert by_image["val"] == by_row["val"]
    assert 1 <= len(set(by_row["test"]) - set(by_image["test"])) <= 4


@pytest.mark.parametrize("seed", range(3))
def test_groups_are_stratified_and_one_fraction_does_not_move_the_other(seed):
    images = np.arange(200) // 2
    labels = np.searchsorted([60, 99], images, "right")
    parts = held(images, labels, seed=seed)
    assert np.bincount(labels[parts["val"]]).tolist() == [24, 16]
    assert {198, 199} <= set(parts["train"])
    assert held(images, labels, {"val": 0.2}, seed)["val"] == parts["val"]


def test_too_few_images_are_split_by_row_with_a_warning():
    with pytest.warns(DataWarning, match=r"2 of the 2 samples of val .*'0\.jpg'.*too few different images"):
        assert len(held([0] * 10, [0] * 10, {"val": 0.2})["train"]) == 8


def test_a_list_called_samples_need_not_hold_image_files():
    dataset = Numbered(20)
    dataset.samples = [(f"shard-{index // 10}.npy", index % 10) for index in range(20)]
    assert not Splits({"train": dataset}, Holding(FRACTIONS)).rule.endswith("by image")


def test_a_file_in_two_given_splits_draws_a_warning(tmp_path):
    paths = photos(tmp_path, 8)
    train, night = table(tmp_path, paths[:6]), Subset(sources.ImageFolder(tmp_path), [7, 5, 4])
    with pytest.warns(DataWarning, match=r"2 of the 3 samples of test/night .*cats/005\.jpg'") as caught:
        module(train, val=table(tmp_path, paths[6:], "val.csv"), test={"night": night}, predict=train).setup()
    assert len(caught) == 1


def test_equal_names_in_two_folders_are_no_leak(tmp_path):
    train, val = (Named([tmp_path / split / f"{n}.png" for n in range(3)]) for split in ("train", "val"))
    assert len(Splits({"train": train, "val": val}).parts) == 2


class Keyed:
    def __getitem__(self, key):
        return np.zeros((4, 4, 3), np.uint8), 0


class Counted(Keyed):
    def __len__(self):
        return 4


@pytest.mark.parametrize(
    "train",
    [
        Subset(Keyed(), range(4)),
        *(Subset(Counted(), keys) for keys in ("abcd", [10, 20, 30, 40], [(0, 1), (1, 1), (2, 1), (3, 1)])),
    ],
    ids=["no length", "names", "ids", "pairs"],
)
def test_a_subset_need_not_hold_positions(train):
    data = module(train=train, val_fraction=0.25)
    data.load_state_dict(data.state_dict())
    assert sum(len(batch["image"]) for batch in data.batches("train")) == 3


def test_subsets_that_overlap_draw_a_warning():
    whole = Numbered(10)
    with pytest.warns(DataWarning, match="1 of the 3 samples of val are in train too"):
        module(Subset(whole, range(8)), val=Subset(whole, [7, 8, -1])).setup()


def test_what_only_looks_alike_is_no_leak(tmp_path):
    for name in ("train", "val"):
        photos(tmp_path / name, 4)
    train, whole = sources.ImageFolder(tmp_path / "train"), Numbered(4)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        module(train, val=sources.ImageFolder(tmp_path / "val"), test=train).setup()
        module(whole, val=Numbered(4), test=whole).setup()
    assert not caught


def test_real_data_is_clean(test_data):
    coco = {
        key: sources.Coco(
            next((test_data / "coco").rglob(f"{key}2017")),
            next((test_data / "coco").rglob(f"person_keypoints_{key}2017.json")),
            keypoints=True,
            per_instance=True,
        )
        for key in ("train", "val")
    }
    bccd = {key: sources.Voc(test_data / "bccd", key) for key in ("train", "val")}
    for given in (coco, bccd, {"train": sources.ImageFolder(test_data / "flowers")}):
        assert Splits(given, Holding({"test": 0.2})).rule.endswith("by image") == (given is coco)


@pytest.fixture
def stream():
    datasets = pytest.importorskip("datasets")
    rows = datasets.Dataset.from_dict({"image": [Image.new("RGB", (2, 2))] * 60, "label": range(60)})
    return rows.to_iterable_dataset(num_shards=3)


def mixed(stream):
    return stream.shuffle(seed=1, buffer_size=30)


def joined(*streams):
    return pytest.importorskip("datasets").concatenate_datasets(list(streams))


def filtered(stream, keep, **options):
    pytest.importorskip("datasets", "5.2", reason="an older one may not decode a filtered stream's images")
    return stream.filter(keep, **options)


def by_index(stream, keep):
    return filtered(stream, lambda _, index: keep == (index % 5 > 0), with_indices=True)


CUTS = {
    "skip": lambda s: (mixed(s).skip(12), mixed(s).take(12)),
    "take": lambda s: (mixed(s).take(48), mixed(s).skip(48)),
    "filter": lambda s: (by_index(s, True), by_index(s, False)),
}


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize("kind", CUTS)
def test_a_cut_stream_keeps_its_samples_in_every_epoch(stream, kind, workers):
    (train, val), model = CUTS[kind](stream), Model()
    with pytest.warns(UserWarning, match="same order in every epoch"):
        steps = fit(module(train, val=val, num_workers=workers, batch_size=16), model, max_epochs=2)
    for epoch in range(2):
        assert sorted([*real(steps, epoch=epoch), *set(model.validated)]) == list(range(60))


def labels(data, epoch=0, key="train"):
    return [label for batch in data.batches(key, epoch=epoch) for label in batch["label"].tolist()]


def test_a_cut_that_is_concatenated_keeps_its_samples(stream):
    data = module(joined(stream.skip(12), stream.take(0)), val=stream.take(12))
    with pytest.warns(UserWarning, match="same order"):
        assert labels(data, 1) == list(range(12, 60))
    data.num_workers = 2
    with pytest.warns(UserWarning) as caught:
        data.train_dataloader()
    assert "train and val may share samples" in str(caught.pop(DataWarning).message)


def test_a_shuffle_on_both_sides_of_a_cut_warns_only_where_it_leaks(stream):
    data = module(mixed(stream).skip(12).shuffle(seed=2), val=mixed(stream).take(12))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        shared = set(labels(data)) & set(labels(data, key="val"))
    assert any("datasets>=5.1" in str(each.message) for each in caught) == bool(shared)


@pytest.mark.filterwarnings("error:train comes")
def test_a_shuffle_after_the_cut_gives_each_epoch_a_new_order(stream):
    pytest.importorskip("datasets", "4.6")
    train = mixed(stream).skip(12).shuffle(seed=2)
    before, data = [row["label"] for row in train], module(train, val=mixed(stream).take(12))
    epochs = [labels(data, epoch) for epoch in range(3)]
    assert len(set(map(tuple, epochs))) == 3
    assert all(sorted(each + labels(data, key="val")) == list(range(60)) for each in epochs)
    assert [row["label"] for row in train] == before == epochs[0]


@pytest.mark.filterwarnings("error:train comes")
@pytest.mark.parametrize(
    "make",
    [mixed, lambda s: mixed(s.skip(12)), lambda s: mixed(s).take(20), lambda s: filtered(mixed(s), bool)],
    ids=["whole", "shuffled after the cut", "a short epoch", "filtered by value"],
)
def test_harmless_reshuffling_is_that_of_datasets_itself(stream, make):
    (reference := make(stream)).set_epoch(2)
    data = module(make(stream), val=stream.take(12))
    assert labels(data, 2) == [row["label"] for row in reference] != labels(data, 0)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_cuts_that_readers_round_differently_draw_a_warning(stream):
    data = module(stream.skip(8), val=stream.take(4), test=stream.skip(4).take(4), num_workers=3)
    with pytest.warns(DataWarning, match="train and test may share samples.*multiple of 3") as caught:
        assert set(labels(data)) & set(labels(data, key="test"))
    assert [each.category for each in caught].count(DataWarning) == 1
