"""A user's source, written with public names alone, and files that are given as bytes."""

import threading

import numpy as np
import pytest
import torch
from PIL import Image

import tvdata
from tests.helpers import noise
from tvdata import transforms as T
from tvdata.deferred import Deferred
from tvdata.io import files
from tvdata.sources import ImageFile, ImageFolder, MaskFile, Source

FORMS = {
    "files": lambda image, mask: (ImageFile(image), MaskFile(mask)),
    "paths": lambda image, mask: (image, str(mask)),
    "bytes": lambda image, mask: (image.read_bytes(), bytearray(mask.read_bytes())),
    "files of bytes": lambda image, mask: (
        ImageFile(image.read_bytes()),
        MaskFile(memoryview(mask.read_bytes())),
    ),
}


class Pairs(Source):
    def __init__(self, root, form="files"):
        self.root, self.form, self.shift, self.threads = root, form, 0, set()

    def __len__(self):
        return 6

    def record(self, index):
        self.threads.add(threading.current_thread().name[:13])
        number = (index + self.shift) % 6
        image, mask = FORMS[self.form](self.root / "a" / f"{number}.jpg", self.root / f"{number}.png")
        return {"image": image, "mask": mask}


@pytest.fixture
def root(tmp_path):
    (tmp_path / "data" / "a").mkdir(parents=True)
    for number in range(6):
        Image.fromarray(noise(30, 40, seed=number)).save(tmp_path / "data" / "a" / f"{number}.jpg")
        Image.fromarray(noise(30, 40, seed=number)[..., 0]).save(tmp_path / "data" / f"{number}.png")
    return tmp_path / "data"


@pytest.fixture
def whole_decodes(monkeypatch):
    seen, load = [], files.File.load
    monkeypatch.setattr(files.File, "load", lambda file, *rest: seen.append(type(file)) or load(file, *rest))
    return seen


def module(dataset, **options):
    return tvdata.DataModule(val=dataset, eval_transforms=[T.CenterCrop(10)], **{"num_workers": 2, **options})


def assert_crops(batch, root, order=range(6)):
    images = np.stack([Image.open(root / "a" / f"{n}.jpg") for n in order])[:, 10:20, 15:25]
    torch.testing.assert_close(batch["image"], torch.from_numpy(images).permute(0, 3, 1, 2) / 255)
    np.testing.assert_array_equal(
        batch["mask"], np.stack([Image.open(root / f"{n}.png") for n in order])[:, 10:20, 15:25]
    )


@pytest.mark.parametrize("form", FORMS)
def test_it_gets_threads_and_partial_decoding(root, form, whole_decodes):
    source = Pairs(root, form)
    assert_crops(next(module(source).batches("val")), root)
    assert source.threads == {"tvdata-loader"}
    assert ImageFile not in whole_decodes or not tvdata.io.native.jpeg_reader()


@pytest.mark.parametrize("form", FORMS)
def test_it_gets_the_cache(root, tmp_path, form, whole_decodes):
    for on_device in (False, True):
        data = module(Pairs(root, form), cache=tvdata.Cache(tmp_path / "cache", on_device=on_device))
        assert_crops(next(data.batches("val")), root)
        assert len(whole_decodes) == 12
    assert next(iter(data.val_dataloader())).buffer.numel() < 6 * 12 * 64 + 2000


@pytest.mark.parametrize("form", ["paths", "bytes"])
def test_a_record_that_names_another_file_later_is_followed(root, tmp_path, form):
    source = Pairs(root, form)
    data = module(source, cache=tmp_path / "cache")
    next(data.batches("val"))
    source.shift = 1
    assert_crops(next(data.batches("val")), root, [1, 2, 3, 4, 5, 0])


@pytest.mark.parametrize("method", ["record", "_record"])
@pytest.mark.parametrize("cached", [False, True])
def test_a_built_in_source_s_overridden_record_is_used(root, tmp_path, method, cached):
    def record(self, index):
        return getattr(ImageFolder, method)(self, index) | {"label": 7}

    source = type("Own", (ImageFolder,), {method: record})(root / "a")
    assert (
        next(module(source, cache=tmp_path / "cache" if cached else None).batches("val"))["label"].tolist()
        == [7] * 6
    )


def test_a_source_of_the_first_release_still_works():
    class Grey(Deferred):
        size = (12, 12)

        def load(self, reduction=1):
            return np.full((12, 12, 3), 51, np.uint8)

    class Old(Source):
        def __init__(self):
            self.fields = {"image": "image"}

        def __len__(self):
            return 2

        def _record(self, index):
            return {"image": Grey()}

    torch.testing.assert_close(next(module(Old()).batches("val"))["image"], torch.full((2, 3, 10, 10), 0.2))


def test_it_is_a_dataset_too(root):
    samples = list(Pairs(root))
    assert [(each["image"].shape, each["mask"].shape) for each in samples] == [((30, 40, 3), (30, 40))] * 6


def test_bytes_are_a_file_in_any_dataset(root):
    listed = [
        {"image": (root / "a" / f"{n}.jpg").read_bytes(), "mask": (root / f"{n}.png").read_bytes()}
        for n in range(6)
    ]
    assert_crops(next(module(listed).batches("val")), root)
    with pytest.raises(tvdata.SampleError, match=r"<4 bytes>.*not an image"):
        tvdata.Pipeline([])([{"image": b"oops"}])


def test_mistakes_are_named():
    class Empty(Source):
        def __len__(self):
            return 1

    with pytest.raises(NotImplementedError, match=r"Empty must implement record\(self, index\)"):
        next(module(Empty()).batches("val"))
    with pytest.raises(TypeError, match="ImageFile takes a path or a file's bytes, not ndarray"):
        ImageFile(noise(2, 2))


class Labelled(Source):
    def __init__(self, classes, sample):
        self.classes, self.sample, self.labels = classes, sample, np.array([0, 1])

    def __len__(self):
        return 2

    def record(self, index):
        return {"image": noise(12, 12), **self.sample(self, index)}


@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize(
    ("sample", "key", "expected"),
    [
        (lambda self, index: {"label": index}, "label", [1, 2]),
        (lambda self, index: {"label": self.labels[index]}, "label", [1, 2]),
        (lambda self, index: {"label": [0.25, 0.75]}, "label", [[0, 0.25, 0.75]] * 2),
        (
            lambda self, index: {"boxes": [[2, 2, 9, 9]] * 2, "labels": [index, -1]},
            "labels",
            [[1, -1], [2, -1]],
        ),
    ],
)
def test_its_labels_follow_the_data_module_s_classes(tmp_path, sample, key, expected, cached):
    train, val = Labelled(["a", "b", "c"], sample), Labelled(["b", "c"], sample)
    data = module(val, train=train, cache=tmp_path if cached else None)
    assert next(data.batches("val"))[key].tolist() == expected
    assert val.with_classes(data.classes).labels.tolist() == [1, 2]
    assert val.labels.tolist() == [0, 1]


def test_ids_that_cannot_be_renumbered_are_refused():
    source = Labelled(["b", "c"], lambda self, index: {"mask": np.ones((12, 12), np.uint8)})
    assert source.with_classes(["b", "c", "d"])[0]["mask"].max() == 1
    with pytest.raises(ValueError, match="Give every split the same classes"):
        source.with_classes(["a", "b", "c"])[0]


def test_the_cache_tells_a_subclass_of_a_file_from_the_file(root, tmp_path):
    class Inverted(ImageFile):
        def load(self, reduction=1):
            return 255 - super().load(reduction)

    class Negatives(Pairs):
        def record(self, index):
            return {"image": Inverted(super().record(index)["image"].source)}

    data = module(Pairs(root), test=Negatives(root), cache=tmp_path / "cache")
    torch.testing.assert_close(next(data.batches("test"))["image"], 1 - next(data.batches("val"))["image"])
