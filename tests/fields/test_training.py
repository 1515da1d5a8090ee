"""Targets under a real Trainer, with torchvision's datasets and detectors, and scored by pycocotools."""

import numpy as np
import pytest
import torch
from lightning.pytorch import LightningModule, Trainer
from torch.utils.data import Subset
from torchvision import datasets
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.ops import MultiScaleRoIAlign

import tvdata
from tests.helpers import noise, run
from tvdata import sources
from tvdata import transforms as T


class Fitted(LightningModule):
    """Minimises `loss(net, batch)`, and records each batch and its loss."""

    def __init__(self, net, loss):
        super().__init__()
        self.net, self.loss, self.batches, self.losses = net, loss, [], []

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=3e-3)

    def training_step(self, batch):
        loss = self.loss(self.net, batch)
        self.batches.append(batch)
        self.losses.append(loss.item())
        return loss

    def fit(self, data, **options):
        Trainer(accelerator="cpu", barebones=True, **options).fit(self, datamodule=data)
        return self


@pytest.mark.parametrize("precision", ["bf16-true", "bf16-mixed"])
def test_targets_stay_exact_in_half_precision(precision):
    exact = {
        "boxes": [[1001.0, 0.25, 1003.5, 3]],
        "keypoints": [[[1001.0, 1.125, 2]]],
        "labels": [257],
        "label": 257,
        "weight": 1001.0,
        "depth": [[[1001.0] * 1100] * 4],
        "mask": [[257] * 1100] * 4,
    }
    sample = {"image": noise(4, 1100)} | {key: torch.tensor(value) for key, value in exact.items()}
    data = tvdata.DataModule(train=[sample], fields={"depth": "dense"}, num_workers=0)
    model = Fitted(torch.nn.Conv2d(3, 1, 1), lambda net, batch: net(batch["image"]).mean())
    (batch,) = model.fit(data, max_epochs=1, precision=precision).batches
    assert batch["image"].dtype == torch.bfloat16
    assert batch["tvdata"]["to_original"].dtype == torch.float32
    assert {key: batch[key][0].tolist() for key in exact} == exact


def square(index):
    """A bright square of the first class."""
    image, (left, top) = np.zeros((48, 64, 3), np.uint8), (4 + 5 * index, 2 + 3 * index)
    image[top : top + 24, left : left + 24] = 255
    objects = {"boxes": [[left, top, left + 24, top + 24]], "labels": [0], "masks": image[None, ..., 0]}
    return {"image": image} | (objects if index else {})


def detector(masks):
    backbone = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 7, 4, 3), torch.nn.ReLU())
    backbone.out_channels = 8
    options = {
        "rpn_anchor_generator": AnchorGenerator(((24,),), ((1.0,),)),
        "box_roi_pool": MultiScaleRoIAlign(["0"], 3, 1),
        "box_head": detection.faster_rcnn.TwoMLPHead(72, 32),
        "box_predictor": detection.faster_rcnn.FastRCNNPredictor(32, 2),
        "box_batch_size_per_image": 16,
        "_skip_resize": True,
    }
    if masks:
        options["mask_roi_pool"] = MultiScaleRoIAlign(["0"], 4, 1)
        options["mask_head"] = torch.nn.Identity()
        options["mask_predictor"] = detection.mask_rcnn.MaskRCNNPredictor(8, 8, 2)
    model = (detection.MaskRCNN if masks else detection.FasterRCNN)(backbone, **options)
    model.transform.resize = lambda image, target: (image, target)  # The scales are ours.
    return model


@pytest.mark.parametrize("masks", [False, True], ids=["faster", "mask"])
def test_torchvisions_detectors_learn_the_first_class_at_several_scales(masks):
    torch.manual_seed(0)
    data = tvdata.DataModule(
        train=[square(index) for index in range(6)],
        train_transforms=[T.RandomShortestSize([40, 48, 56]), T.RandomHorizontalFlip(), T.PadToLargest(8)],
        batch_size=2,
        num_workers=0,
    )
    model = Fitted(detector(masks), lambda net, b: sum(net(list(b["image"]), tvdata.to_targets(b)).values()))
    model.fit(data, max_epochs=20)
    assert len({batch["image"].shape for batch in model.batches}) > 1
    assert np.mean(model.losses[-6:]) < 0.6 * np.mean(model.losses[:6])
    batch = run([T.Resize(56)], [square(3)])
    with torch.no_grad():
        (found,) = tvdata.to_original(batch, model.net.eval()(list(batch["image"])))
    assert (found["labels"][0], found["scores"][0] > 0.5) == (1, True)
    np.testing.assert_allclose(found["boxes"][0], square(3)["boxes"][0], atol=6)
    assert not masks or found["masks"].shape[1:] == (1, 48, 64)


@pytest.fixture
def coco(test_data):
    pytest.importorskip("pycocotools")
    return test_data / "coco/val2017", test_data / "coco/annotations/instances_val2017.json"


@pytest.mark.parametrize("form", ["boxes", "planes", "polygons"])
def test_letterboxed_ground_truth_maps_back_to_a_perfect_score(coco, form):
    from pycocotools import mask as rle
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    kind, truth = "bbox" if form == "boxes" else "segm", COCO(coco[1])
    source = sources.Coco(*coco, masks=kind == "segm")
    size = 1280 if kind == "segm" else 320  # Shrinking a mask would lose its fine detail.
    steps = [T.PerSample(lambda sample: sample)] * (form == "planes") + [T.Letterbox(size)]
    data = tvdata.DataModule(val=source, eval_transforms=steps, batch_size=4, num_workers=0)
    results = []
    for batch in data.batches("val"):
        for found in tvdata.to_original(batch, tvdata.to_targets(batch, label_offset=0)):
            for row, (left, top, right, bottom) in enumerate(found["boxes"].tolist()):
                category = int(source.category_ids[int(found["labels"][row])])
                result = {"image_id": int(found["image_id"]), "category_id": category, "score": 1.0}
                if kind == "segm":
                    result["segmentation"] = rle.encode(np.asfortranarray(found["masks"][row], np.uint8))
                else:
                    result["bbox"] = [left, top, right - left, bottom - top]
                results.append(result)
    truth.dataset.setdefault("info", {})
    scoring = COCOeval(truth, truth.loadRes(results), kind)
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    if form != "polygons":
        assert scoring.stats[0] == pytest.approx(1)
        return
    # Their edges are rounded otherwise than by pycocotools, which tells only at strict thresholds.
    assert scoring.stats[[1, 2, 5]] == pytest.approx(1)  # At an IoU of 0.5, of 0.75, and on large objects.
    assert scoring.stats[0] > 0.92


def assert_mirrors(dataset, keys):
    """Assert that the targets of a wrapped dataset come out as its own, mirrored."""
    flips = [T.RandomHorizontalFlip(1), T.PadToLargest()]
    for batch in tvdata.DataModule(val=dataset, eval_transforms=flips, batch_size=2, num_workers=0).batches(
        "val"
    ):
        for index, target in zip(
            batch["tvdata"]["index"].tolist(), tvdata.to_targets(batch, label_offset=0), strict=True
        ):
            image, truth = dataset[index]
            if "boxes" not in truth:
                assert [len(target[key]) for key in keys] == [0] * len(keys)
                continue
            boxes = truth["boxes"].numpy()
            real = (boxes[:, 2:] > boxes[:, :2]).all(1)
            mirrored = boxes[real][:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [image.width, 0] * 2
            np.testing.assert_allclose(target["boxes"], mirrored, atol=1e-3)
            assert torch.equal(target["labels"], truth["labels"][real])
            if "masks" in keys:
                shown = target["masks"][:, : image.height, : image.width]
                assert np.array_equal(shown, truth["masks"].numpy()[real, :, ::-1])


@pytest.mark.parametrize("only_empty", [False, True])
def test_torchvisions_wrapped_coco_works_as_it_is(coco, only_empty):
    keys, plain = ["boxes", "labels", "masks"], datasets.CocoDetection(*coco)
    wrapped = datasets.wrap_dataset_for_transforms_v2(plain, target_keys=[*keys, "image_id"])
    empty = [row for row, image_id in enumerate(plain.ids) if not plain.coco.getAnnIds(image_id)]
    assert len(empty) == 2
    assert_mirrors(Subset(wrapped, empty) if only_empty else wrapped, keys)


def test_torchvisions_wrapped_voc_works_as_it_is(test_data, tmp_path, monkeypatch):
    (tmp_path / "VOCdevkit").mkdir()
    (tmp_path / "VOCdevkit/VOC2012").symlink_to(test_data / "bccd")
    cells = {"RBC": 1, "WBC": 2, "Platelets": 3}
    monkeypatch.setattr("torchvision.tv_tensors._dataset_wrapper.VOC_DETECTION_CATEGORY_TO_IDX", cells)
    wrapped = datasets.wrap_dataset_for_transforms_v2(datasets.VOCDetection(tmp_path, image_set="val"))
    assert len(wrapped) == 12
    assert_mirrors(wrapped, ["boxes", "labels"])
