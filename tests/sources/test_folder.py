import os
import pickle

import numpy as np
import pytest
from PIL import Image
from torch.utils.data import DataLoader

from tvdata import sources
from tvdata.errors import SampleError
from tvdata.sources._strings import Strings

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def fill(root, *names):
    """Write a PNG under each name, whose pixels hold its place in `names`."""
    for place, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (6, 4), place).save(root / name, format="PNG")
    return root


def paths(source):
    return [os.path.relpath(source.record(i)["path"], source.root) for i in range(len(source))]


def test_samples(tmp_path):
    source = sources.ImageFolder(fill(tmp_path, "dog/a.png", "cat/b.png", "cat/a.png"))
    assert source.classes == ["cat", "dog"]
    assert source.fields == {"image": "image", "label": "label", "path": "keep"}
    assert source.labels.tolist() == [0, 0, 1]
    assert [(s["image"][0, 0, 0], s["label"]) for s in source] == [(2, 0), (1, 0), (0, 1)]
    assert source[np.int64(-1)]["path"] == str(tmp_path / "dog/a.png")
    assert source.record(0)["image"].size == (4, 6)
    assert next(iter(DataLoader(source, batch_size=3)))["image"].shape == (3, 4, 6, 3)
    with pytest.raises(IndexError, match="3 is out of range for 3 samples"):
        source.record(3)


def test_real_photos_match_torchvision(test_data):
    reference = pytest.importorskip("torchvision").datasets.ImageFolder(test_data / "flowers")
    source = sources.ImageFolder(test_data / "flowers")
    assert source.classes == reference.classes
    assert [(r["path"], r["label"]) for r in map(source.record, range(len(source)))] == reference.samples
    np.testing.assert_array_equal(source[77]["image"], reference[77][0])


def test_clutter_is_left_out_and_suffixes_match_in_any_case(tmp_path):
    clutter = [".ipynb_checkpoints/a.png", "__MACOSX/cat/a.jpg", "cat/._a.jpg", "cat/.cache/a.png"]
    clutter += ["cat/Thumbs.db", "cat/a.npy", "LICENSE.txt"]
    images = ["cat/A.JPG", "cat/png_inside.jpg", "cat/old.jpg/deep/猫.png"]
    source = sources.ImageFolder(fill(tmp_path, *images, *clutter))
    assert (source.classes, paths(source)) == (["cat"], images)
    assert [sample["image"].max() for sample in source] == [0, 1, 2]


def test_a_flat_folder_has_no_labels(tmp_path):
    source = sources.ImageFolder(fill(tmp_path, "b.png", "a.png", "notes/a.txt")).with_classes(["cat"])
    assert paths(source) == ["a.png", "b.png"]
    assert (source.classes, source.labels) == (None, None)
    assert list(source[0]) == list(source.fields) == ["image", "path"]


def test_links_are_followed_but_not_in_circles(tmp_path):
    root = fill(tmp_path, "store/a.png", "root/cat/a.png") / "root"
    (root / "dog").symlink_to(tmp_path / "store")
    (root / "cat/b.png").symlink_to(tmp_path / "store/a.png")
    for name, target in {"here": root / "cat", "up": root, "above": tmp_path, "loop": "loop"}.items():
        (root / "cat" / name).symlink_to(target)
    assert paths(sources.ImageFolder(root)) == ["cat/a.png", "cat/b.png", "dog/a.png"]


def test_a_broken_link_is_reported_when_read(tmp_path):
    (tmp_path / "gone.jpg").symlink_to("nowhere.jpg")
    with pytest.raises(SampleError, match=r"gone\.jpg.*No such file"):
        sources.ImageFolder(tmp_path)[0]


def test_a_class_missing_from_one_split(tmp_path):
    source = sources.ImageFolder(fill(tmp_path, "cat/a.png", "dog/a.png"))
    classes = ["dog", "ant", "cat"]
    for aligned in (source.with_classes(classes), sources.ImageFolder(tmp_path, classes=tuple(classes))):
        assert (aligned.classes, aligned.labels.tolist(), aligned[0]["label"]) == (classes, [2, 0], 2)
        assert aligned.with_classes(sorted(classes)).labels.tolist() == [1, 2]
    assert (source.classes, source.labels.tolist()) == (["cat", "dog"], [0, 1])


@pytest.mark.parametrize(
    ("classes", "error", "message"),
    [
        (["cat", "Dog"], ValueError, r"ImageFolder\(.*not in the class list: 'dog'.*'cat', 'Dog'.*classes="),
        (["cat", "dog", "cat"], ValueError, "'cat' more than once"),
        ("cat", TypeError, "list of class names"),
    ],
)
def test_wrong_class_lists(tmp_path, classes, error, message):
    with pytest.raises(error, match=message):
        sources.ImageFolder(fill(tmp_path, "cat/a.png", "dog/a.png"), classes=classes)


@pytest.mark.parametrize(
    ("names", "message", "classes"),
    [
        (["cat/a.png", "loose.png"], r"left out: 'loose\.png'", ["cat"]),
        (["cat/a.png", "ant/a.txt"], "not classes: 'ant'", ["cat"]),
        (["train/cat/a.png", "val/cat/a.png"], "look like splits", ["train", "val"]),
    ],
)
def test_doubtful_layouts_warn(tmp_path, names, message, classes):
    with pytest.warns(UserWarning, match=message):
        assert sources.ImageFolder(fill(tmp_path, *names)).classes == classes


@pytest.mark.parametrize(
    ("root", "error", "message"),
    [
        ("data/Photo/cat", FileNotFoundError, r"folder is '.*/data'. Did you mean '.*/data/photos/cat'"),
        ("data/x/y", FileNotFoundError, r"root='data/x/y'.*/data', which holds 'notes', 'photos'"),
        ("data/photos/cat/a.png", NotADirectoryError, "is a file"),
        ("data/notes", FileNotFoundError, r"No images in '.*notes'.*\.jpg"),
        (None, TypeError, "root=None must be the path of a folder"),
    ],
)
def test_wrong_roots(tmp_path, monkeypatch, root, error, message):
    monkeypatch.chdir(fill(tmp_path, "data/photos/cat/a.png", "data/notes/a.txt"))
    with pytest.raises(error, match=message):
        sources.ImageFolder(root)


def test_a_pickled_source_works_from_another_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(fill(tmp_path, "photos/cat/a.png", "photos/dog/a.png"))
    pickled = pickle.dumps(sources.ImageFolder("photos", mode="L"))
    monkeypatch.chdir(tmp_path / "photos")
    np.testing.assert_array_equal(pickle.loads(pickled)[1]["image"], np.ones((4, 6, 1)))


def test_mode_none_takes_arrays(tmp_path):
    bands = np.arange(4 * 6 * 13, dtype=np.uint16).reshape(4, 6, 13)
    np.save(tmp_path / "a.npy", bands)
    image = sources.ImageFolder(tmp_path, mode=None)[0]["image"]
    np.testing.assert_array_equal(image, bands, strict=True)
    assert image.flags.writeable


def test_strings_round_trip_at_eight_bytes_each_beyond_their_text():
    odd = ["", "猫", "undecodable \udcff", "nul\0"]
    assert list(Strings(odd)) == odd
    names = [f"n01440764/n01440764_{i:05}.JPEG" for i in range(10_000)]
    assert len(pickle.dumps(Strings(names))) < sum(len(name) + 8 for name in names) + 1000
