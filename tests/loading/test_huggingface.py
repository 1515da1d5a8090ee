import lightning
import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import Subset

import tvdata
from tvdata.loading.labels import labels_of

datasets = pytest.importorskip("datasets")


def build(labels, names=("cat", "dog"), image="image", label="label", modes=("RGB",)):
    pictures = [Image.new("L", (6, 4), n).convert(modes[n % len(modes)]) for n in range(len(labels))]
    features = datasets.Features({image: datasets.Image(), label: datasets.ClassLabel(names=list(names))})
    return datasets.Dataset.from_dict({image: pictures, label: labels}, features)


def module(**options):
    return tvdata.DataModule(num_workers=0, backend="torch", **options)


@pytest.mark.parametrize("form", [None, "numpy", "torch"])
@pytest.mark.parametrize("image, label", [("image", "label"), ("img", "labels")])
def test_a_trainer_gets_a_stratified_split(form, image, label):
    if form == "torch":
        pytest.importorskip("datasets", "5.2", reason="an older one may need a VideoReader in torchvision")
    seen = []

    class Model(lightning.LightningModule):
        def validation_step(self, batch):
            seen.append(batch)

    data = module(
        train=build([0] * 12 + [1] * 4, image=image, label=label).with_format(form), val_fraction=0.25
    )
    lightning.Trainer(accelerator="cpu", barebones=True).validate(Model(), data, verbose=False)
    (batch,) = seen
    assert (data.classes, batch[label].tolist()) == (["cat", "dog"], [0, 0, 0, 1])
    torch.testing.assert_close(batch[image][:, 0, 0, 0], batch["tvdata"]["index"] / 255)


def test_labels_follow_a_selection_without_decoding(monkeypatch):
    dataset = build([0, 0, 1, 1]).select([3, 0, 2])
    monkeypatch.setattr(datasets.Image, "decode_example", None)
    assert labels_of(dataset).tolist() == [1, 0, 1]


def test_numpy_indices_and_another_class_order():
    val = Subset(build([0, 1, 1], ("dog", "cat"), label="labels"), np.array([2, 0]))
    data = module(train=Subset(build([0, 1], label="labels"), np.array([1])), val=val)
    assert [batch["labels"].tolist() for split in ("train", "val") for batch in data.batches(split)] == [
        [1],
        [0, 1],
    ]


def test_grey_photos_among_colour_ones_are_cast_by_the_feature():
    dataset = build([0, 1], modes=("RGB", "L")).cast_column("image", datasets.Image(mode="RGB"))
    (batch,) = module(val=dataset).batches("val")
    assert batch["image"].shape == (2, 3, 4, 6)


def test_a_dataset_dict_is_not_a_training_set():
    with pytest.raises(TypeError, match="Pass one of its splits: train"):
        module(train=datasets.DatasetDict(train=build([0])))


@pytest.mark.parametrize("mask", ["label", "mask"])
def test_a_second_image_column_with_a_targets_name_is_the_mask(mask):
    ids = np.arange(24, dtype=np.uint8).reshape(4, 6)
    dataset = datasets.Dataset.from_dict({"photo": [Image.new("RGB", (6, 4))], mask: [Image.fromarray(ids)]})
    flip = tvdata.transforms.RandomHorizontalFlip(1)
    (batch,) = module(val=dataset, eval_transforms=[flip]).batches("val")
    assert (batch["photo"].shape, batch[mask].tolist()) == ((1, 3, 4, 6), [ids[:, ::-1].tolist()])


@pytest.mark.parametrize("streaming", [False, True])
def test_fields_choose_among_several_label_columns(streaming):
    both = build([0, 1, 1], label="coarse").add_column("fine", [2, 0, 1])
    both = both.cast_column("fine", datasets.ClassLabel(names=["a", "b", "c"]))
    given = both.to_iterable_dataset() if streaming else both
    assert module(val=given).classes is None
    data = module(val=given, fields={"fine": "label"})
    assert (data.classes, next(data.batches("val"))["fine"].tolist()) == (["a", "b", "c"], [2, 0, 1])
    assert module(val=given, fields={"coarse": "label"}).classes == ["cat", "dog"]
    assert module(val=given).classes is None


def tagged(key="labels", names="abc", **columns):
    rows = datasets.Dataset.from_dict(
        {"image": [Image.new("RGB", (6, 4))] * 2, key: [[0, 2], [1]], **columns}
    )
    return rows.cast_column(key, datasets.List(datasets.ClassLabel(names=list(names))))


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("key", ["labels", "label", "masks", "tags"])
def test_a_list_of_classes_is_passed_on_whatever_its_name(key, streaming):
    (batch,) = module(val=tagged(key).to_iterable_dataset() if streaming else tagged(key)).batches("val")
    assert batch[key] == [[0, 2], [1]]
    assert "instance_valid" not in batch


@pytest.mark.parametrize(("key", "fields"), [("boxes", None), ("corners", {"corners": "boxes"})])
def test_labels_beside_boxes_go_with_their_objects(key, fields):
    rows = tagged(**{key: [[[0, 0, 1, 1], [2, 1, 4, 3]], [[2, 1, 4, 3]]]})
    (batch,) = module(val=rows, fields=fields, eval_transforms=[tvdata.transforms.CenterCrop(2)]).batches(
        "val"
    )
    assert batch["labels"].tolist() == [[2], [1]]


def test_a_class_column_called_mask_is_no_mask():
    rows = build([0, 1]).add_column("mask", [1, 0]).cast_column("mask", datasets.ClassLabel(num_classes=2))
    assert next(module(val=rows).batches("val"))["mask"].tolist() == [1, 0]


def test_lists_of_classes_that_are_numbered_differently_draw_a_warning():
    with pytest.warns(
        tvdata.sources.DataWarning, match="val lists other classes in 'labels' than train.*'c', 'b'"
    ):
        module(train=tagged(), val=tagged(names="acb")).setup()


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("keys", [("label", "coat"), ("coat", "label")])
def test_each_declared_label_is_mixed_with_its_own_classes(keys):
    def coated(names):
        return build([0, 1, 1]).add_column("coat", [2, 0, 1], feature=datasets.ClassLabel(names=list(names)))

    options = {"fields": dict.fromkeys(keys, "label"), "train_transforms": [tvdata.transforms.MixUp()]}
    batch = next(module(train=coated("xyz"), batch_size=3, **options).batches("train"))
    assert (batch["label"].shape, batch["coat"].shape) == ((3, 2), (3, 3))
    if keys[0] == "label":
        with pytest.warns(UserWarning, match="val lists other classes in 'coat'"):
            module(train=coated("xyz"), val=coated("zyx"), **options).setup("fit")
