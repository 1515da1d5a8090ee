import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, TensorDataset
from torchvision import tv_tensors

import tvdata
from tests.helpers import noise
from tvdata import transforms as T
from tvdata.sources import Arrays

PIXELS = np.stack([noise(6, 8, seed=seed) for seed in range(5)])
EXPECTED = torch.from_numpy(PIXELS).permute(0, 3, 1, 2) / 255


def batch(source, **options):
    return next(tvdata.DataModule(val=source, batch_size=5, **options).batches("val"))


def mapped(folder):
    np.save(folder / "x.npy", PIXELS)
    return np.load(folder / "x.npy", mmap_mode="r")


FORMS = {
    "array": lambda _: PIXELS,
    "memory map": mapped,
    "tensor": lambda _: torch.from_numpy(PIXELS).permute(0, 3, 1, 2).contiguous(),
    "float": lambda _: EXPECTED.double().requires_grad_(),
    "big-endian": lambda _: (PIXELS * np.uint16(257)).astype(">u2"),
    "reversed": lambda _: PIXELS[::-1].copy()[::-1],
    "list": lambda _: list(PIXELS),
}


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_rows_are_samples(tmp_path, form, on_device):
    source = Arrays({"image": FORMS[form](tmp_path), "label": [2, 0, 1, 1, 0]}, on_device=on_device)
    made = batch(source)
    torch.testing.assert_close(made["image"], EXPECTED)
    assert made["label"].tolist() == source.labels.tolist() == [2, 0, 1, 1, 0]
    assert source[-1]["label"] == 0


def test_every_kind_of_field():
    boxes = np.tile(np.float32([[1, 1, 2, 3], [0, 0, 0, 0]]), (5, 1, 1))
    arrays = {
        "image": PIXELS[..., 0],
        "mask": PIXELS[..., 1].astype(np.int64) + 1000,
        "boxes": boxes,
        "masks": PIXELS.transpose(0, 3, 1, 2)[:, :2] > 99,
        "instance_valid": np.tile([True, False], (5, 1)),
        "label": np.eye(5, dtype=np.float32),
        "name": list("abcde"),
        "age": np.arange(5, dtype=np.int16),
    }
    made = batch(
        Arrays(arrays),
        fields={"boxes": {"format": "xywh"}},
        eval_transforms=[tvdata.transforms.RandomHorizontalFlip(1)],
    )
    torch.testing.assert_close(made["image"], EXPECTED[:, :1].flip(3))
    np.testing.assert_array_equal(made["mask"], arrays["mask"][..., ::-1])
    np.testing.assert_array_equal(made["masks"], arrays["masks"][:, :1, :, ::-1])
    assert made["boxes"].tolist() == [[[5, 1, 7, 4]]] * 5
    assert (made["name"], made["age"].dtype) == (list("abcde"), torch.int16)
    assert torch.equal(made["label"], torch.eye(5))


def test_on_device_packs_no_pixels():
    large = np.zeros((2, 200, 200, 3), np.uint8)
    sizes = [
        next(
            iter(tvdata.DataModule(val=Arrays({"image": large}, on_device=each)).val_dataloader())
        ).buffer.numel()
        for each in (True, False)
    ]
    assert sizes[0] < 4000 < large.size <= sizes[1]


def test_labels_follow_the_shared_class_list():
    labels = np.array([0, 1, 1, -1, 0])
    train = Arrays({"image": PIXELS, "label": [0, 1, 2, 0, 1]}, classes=["a", "b", "c"])
    data = tvdata.DataModule(train=train, val=Arrays({"image": PIXELS, "label": labels}, classes=["c", "a"]))
    assert next(data.batches("val"))["label"].tolist() == [2, 0, 0, -1, 2]
    assert labels.tolist() == [0, 1, 1, -1, 0]
    with pytest.raises(ValueError, match="same classes="):
        Arrays({"image": PIXELS, "label": np.eye(5, 2)}, classes=["c", "a"]).with_classes(["a", "c"])


def test_a_cache_with_max_side_shrinks_them(tmp_path):
    made = batch(Arrays({"image": PIXELS}), cache=tvdata.Cache(tmp_path, max_side=4))
    assert (made["image"].shape, made["tvdata"]["original_size"][0].tolist()) == ((5, 3, 3, 4), [6, 8])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"arrays": PIXELS}, TypeError, "mapping of keys to arrays.*not ndarray"),
        ({"arrays": {"image": PIXELS, "label": [0]}}, ValueError, "'image': 5, 'label': 1"),
        ({"arrays": {"image": "x.npy"}}, TypeError, "'image' must be an array.*not str"),
        ({"arrays": {"image": PIXELS, "label": [2] * 5}, "classes": ["a"]}, ValueError, "holds 2.*only 1"),
    ],
)
def test_wrong_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        Arrays(**arguments)


def test_the_other_layout_is_refused_until_it_is_declared():
    planar = Arrays({"image": np.zeros((5, 3, 32, 32), np.uint8)})
    with pytest.raises(ValueError, match=r"Sample 0, key 'image'.*'layout': 'chw'"):
        batch(planar)
    assert batch(planar, fields={"image": {"layout": "chw"}})["image"].shape == (5, 3, 32, 32)


@pytest.mark.parametrize("form", [str, Path.read_bytes])
def test_paths_and_bytes_are_cached(tmp_path, form, monkeypatch):
    paths = [tmp_path / f"{number}.png" for number in range(5)]
    for path, pixels in zip(paths, PIXELS, strict=True):
        Image.fromarray(pixels).save(path)
    source = Arrays({"image": list(map(form, paths))})
    batch(source, cache=tmp_path / "cache")
    monkeypatch.setattr(tvdata.io.files.File, "load", None)
    torch.testing.assert_close(batch(source, cache=tmp_path / "cache")["image"], EXPECTED)


def test_a_tv_tensor_declares_its_kind():
    masks = tv_tensors.Mask(PIXELS[..., 0])
    found = batch(Arrays({"image": PIXELS, "ids": masks}), eval_transforms=[T.RandomHorizontalFlip(1)])
    np.testing.assert_array_equal(found["ids"], PIXELS[:, :, ::-1, 0])


def test_a_worker_process_sends_only_a_batch_of_what_is_meant_for_the_device():
    source = Arrays({"image": np.zeros((5000, 6, 8, 3), np.uint8)}, on_device=True)
    data = tvdata.DataModule(val=ConcatDataset([source, TensorDataset(EXPECTED)]), num_workers=1)
    assert len(pickle.dumps(next(iter(data.val_dataloader())).manifest)) < 50_000
