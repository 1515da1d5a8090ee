"""Batches that are read as columns equal those of single samples, and take no step per sample."""

import cProfile
import json
import pstats

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils._pytree import tree_flatten
from torch.utils.data import ConcatDataset, Dataset, Subset, TensorDataset

import tvdata
from tests.helpers import noise
from tvdata import memory, sources
from tvdata import transforms as T

COUNT = 64
PIXELS = np.stack([noise(12, 14, seed=seed) for seed in range(COUNT)])
CHAIN = [T.RandomResizedCrop(8, scale=(0.5, 1)), T.RandomHorizontalFlip()]


class OneByOne(Dataset):
    def __init__(self, dataset):
        self.dataset = dataset

    def __len__(self):
        return len(self.dataset)

    def __getitem__(self, index):
        return self.dataset[index]


class Records(OneByOne):
    """Keeps polygons as outlines. Indexing would give pycocotools' planes, whose edges differ."""

    def __getitem__(self, index):
        return self.dataset.record(index)


class Own(Dataset):
    def __init__(self, odd=False):
        self.odd = odd

    def __len__(self):
        return COUNT

    def __getitem__(self, index):
        objects = {
            "boxes": torch.tensor([[1.0, 2, 9, 8 + index % 2]] * (index % 3)),
            "labels": [index] * (index % 3),
        }
        extra = {"about": {"n": index}} if self.odd else {"name": f"ü{index}", "weight": index / 2}
        return {
            "image": PIXELS[index],
            "mask": PIXELS[index, ..., 0] % 5,
            "label": index % 4,
            **objects,
            **extra,
        }


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    names = [f"{'ab'[n % 2]}/{n}.jpg" for n in range(COUNT)]
    for name, image in zip(names, PIXELS, strict=True):
        for path, pixels in (
            (root / "images" / name, image),
            (root / "masks" / f"{name[:-4]}.png", image[..., 0] % 3),
        ):
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(path)
    rows = [f"images/{name},{'xyz'[n % 3]} w,{n},{n / 4},t{n}" for n, name in enumerate(names)]
    (root / "table.csv").write_text("\n".join(["image,label,n,score,text", *rows]))
    shape = {
        "bbox": [1, 2, 8, 7],
        "segmentation": [[1, 2, 9, 2, 9, 9]],
        "keypoints": [3, 4, 2],
        "category_id": 1,
    }
    coco = {
        "images": [{"id": n, "file_name": name, "height": 12, "width": 14} for n, name in enumerate(names)],
        "annotations": [{"image_id": n, **shape} for n in range(COUNT) for _ in range(n % 3 + (n == 0))],
        "categories": [{"id": 1, "name": "a", "keypoints": ["nose"]}],
    }
    (root / "coco.json").write_text(json.dumps(coco))
    code = {
        "segmentation": {"size": [12, 14], "counts": [14, *(n for k in range(1, 8) for n in (k, 12 - k)), 70]}
    }
    coded = coco | {"annotations": [each | code for each in coco["annotations"]]}
    (root / "coded.json").write_text(json.dumps(coded))
    (root / "idx").write_bytes(
        b"\0\0\x08\x03" + np.array([COUNT, 12, 14], ">u4").tobytes() + PIXELS[..., 0].tobytes()
    )
    folder, labels = sources.ImageFolder(root / "images"), np.arange(COUNT) % 2
    tensors = TensorDataset(
        torch.from_numpy(PIXELS).permute(0, 3, 1, 2).contiguous(), torch.from_numpy(labels)
    )
    arrays = sources.Arrays({"image": PIXELS, "label": labels})
    columns = {"n": "int", "score": "float", "text": "text"}
    with pytest.warns(UserWarning, match="joint"):
        everything, polygons = (
            sources.Coco(root / "images", root / name, masks=True, keypoints=True, per_instance=True)
            for name in ("coded.json", "coco.json")
        )
    return {
        "folder": folder,
        "masks": sources.MaskFolder(root / "images", root / "masks", remap={2: 7}),
        "table": sources.Table(root / "table.csv", label_separator=" ", columns=columns),
        "boxes": sources.Coco(root / "images", root / "coco.json"),
        "instances": everything,
        "polygons": polygons,
        "idx": sources.Idx(root / "idx"),
        "tensors": tensors,
        "arrays": arrays,
        "own": Own(),
        "own with a dict": Own(odd=True),
        "subset": Subset(Subset(folder, torch.arange(COUNT).flip(0)), list(range(-COUNT, 0))),
        "files joined": ConcatDataset([Subset(folder, range(40, COUNT)), folder]),
        "arrays joined": ConcatDataset([arrays, sources.Arrays({"image": PIXELS[::-1], "label": labels})]),
        "all joined": ConcatDataset([arrays, tensors, Subset(folder, [3, 5, 8])]),
    }


def module(dataset, batch_size=7, **options):
    return tvdata.DataModule(
        train=dataset, train_transforms=CHAIN, batch_size=batch_size, **{"num_workers": 0, **options}
    )


KINDS = [
    "folder",
    "masks",
    "table",
    "boxes",
    "instances",
    "polygons",
    "idx",
    "tensors",
    "arrays",
    "own",
    "own with a dict",
]
JOINED = ["subset", "files joined", "arrays joined", "all joined"]


@pytest.mark.parametrize("way", ["plain", "threads", "cache", "cache on the device"])
@pytest.mark.parametrize("name", KINDS + JOINED)
def test_columns_give_the_batches_of_single_samples(datasets, tmp_path, name, way):
    dataset = datasets[name]
    cache = tvdata.Cache(tmp_path, on_device="device" in way) if "cache" in way else None
    fields = (
        {"keypoints": "keypoints", "masks": "instance_masks"} if name in ("instances", "polygons") else None
    )
    single = Records(dataset) if name == "polygons" else OneByOne(dataset)
    actual, expected = (
        tree_flatten(list(data.batches("train")))
        for data in (
            module(dataset, cache=cache, num_workers=2 * (way == "threads")),
            module(single, fields=fields),
        )
    )
    assert actual[1] == expected[1]
    for ours, theirs in zip(actual[0], expected[0], strict=True):
        if isinstance(theirs, torch.Tensor):
            torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
        else:
            assert ours == theirs


@pytest.mark.parametrize(
    ("name", "cached"),
    [
        *((name, False) for name in ("folder", "table", "boxes", "idx", "tensors", "arrays", *JOINED[:3])),
        *((name, True) for name in ("folder", "masks", "table", "boxes", "own", "files joined")),
    ],
)
def test_a_further_sample_takes_no_further_call(datasets, tmp_path, name, cached):
    def calls(batch_size):
        memory._free.clear()  # Looking through the blocks that other tests left would count.
        loader = module(datasets[name], batch_size, cache=tmp_path if cached else None).train_dataloader()
        next(iter(loader))
        with cProfile.Profile() as profile:
            next(iter(loader))
        return pstats.Stats(profile).total_calls

    assert (calls(64) - calls(32)) / 32 < 1


def test_an_index_beyond_the_dataset_is_an_error(datasets):
    with pytest.raises(IndexError, match="Index 64 is out of range for 64 samples"):
        list(module(Subset(datasets["boxes"], [0, 64])).batches("train"))


def test_a_subset_s_own_way_of_reading_batches_is_used():
    class Nines(Subset):
        def __getitems__(self, indices):
            return [(self[index][0], 9) for index in indices]

    dataset = Nines(TensorDataset(torch.zeros(4, 3, 2, 2), torch.arange(4)), range(4))
    assert next(tvdata.DataModule(val=dataset, num_workers=0).batches("val"))["label"].tolist() == [9] * 4


def test_a_stack_may_hold_objects_or_a_type_that_numpy_lacks():
    boxes = np.fromiter((np.float32([[1, 2, 5, 6]] * count) for count in (1, 2)), object, 2)
    images = torch.full((2, 3, 8, 8), 0.5).to(torch.float8_e4m3fn)
    found = tvdata.Pipeline([])({"image": images, "boxes": boxes})
    assert found["instance_valid"].tolist() == [[True, False], [True, True]]
    assert found["image"].unique().tolist() == [0.5]


def test_a_cache_keeps_integers_beyond_int64(tmp_path):
    samples = [{"image": PIXELS[0], "id": 2**63 + index} for index in range(3)]
    found = next(tvdata.DataModule(val=samples, cache=tmp_path, num_workers=0).batches("val"))["id"]
    assert [(type(each), each) for each in found] == [(int, 2**63 + index) for index in range(3)]
