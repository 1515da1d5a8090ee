"""Padded batches, as DETR takes them."""

import json

import pytest
import torch
from PIL import Image

import tvdata
from tests.helpers import noise
from tvdata import sources
from tvdata import transforms as T


def test_the_pixel_mask_is_false_exactly_on_the_padding():
    sizes = [(5, 9), (8, 3), (1, 1)]
    white = [{"image": noise(*size) * 0 + 255} for size in sizes]
    batch = tvdata.Pipeline([T.PadToLargest(4, fill="mean")], normalize="imagenet")(white)
    mask = tvdata.to_pixel_mask(batch)
    assert (mask.shape, mask.dtype) == ((3, 8, 12), torch.bool)
    assert mask.sum((1, 2)).tolist() == [45, 24, 1]
    assert torch.equal(mask, batch["image"].abs().amax(1) > 1e-6)


def test_a_batch_without_pixels_has_no_pixel_mask():
    views = T.Views({"a": [T.Resize((4, 4))]})
    batch = tvdata.Pipeline([views])([{"image": noise(5, 9)}])
    with pytest.raises(ValueError, match="pass one view"):
        tvdata.to_pixel_mask(batch)
    assert tvdata.to_pixel_mask(batch["views"]["a"][0]).all()


@pytest.mark.slow
def test_a_pretrained_detr_has_the_loss_of_its_own_processor(test_data):
    transformers = pytest.importorskip("transformers")
    name, images = "facebook/detr-resnet-50", test_data / "coco/train2017"
    annotations = test_data / "coco/annotations/instances_train2017.json"
    try:
        model = transformers.DetrForObjectDetection.from_pretrained(name).eval()
        processor = transformers.AutoImageProcessor.from_pretrained(name)
    except OSError as error:
        pytest.skip(f"needs to download {name}: {error}")
    coco = json.loads(annotations.read_text())
    category_ids = torch.tensor(sorted(each["id"] for each in coco["categories"]))
    files = {each["id"]: images / each["file_name"] for each in coco["images"]}

    def our_loss(fill):
        steps = [T.Resize(320, max_size=533), T.PadToLargest(fill=fill)]
        val = sources.Coco(images, annotations)
        data = tvdata.DataModule(val=val, eval_transforms=steps, normalize="imagenet", batch_size=6)
        batch = next(iter(data.batches("val")))
        targets = tvdata.to_targets(batch, label_offset=0, box_format="cxcywh", normalized=True)
        labels = [{"class_labels": category_ids[each["labels"]], "boxes": each["boxes"]} for each in targets]
        return model(batch["image"], tvdata.to_pixel_mask(batch), labels=labels).loss.item(), batch

    def processed(ids):
        objects = [[each for each in coco["annotations"] if each["image_id"] == i] for i in ids]
        return processor(
            [Image.open(files[i]).convert("RGB") for i in ids],
            [{"image_id": i, "annotations": own} for i, own in zip(ids, objects, strict=True)],
            size={"shortest_edge": 320, "longest_edge": 533},
            return_tensors="pt",
        )

    with torch.no_grad():
        ours, batch = our_loss("mean")
        ids = [int(each) for each in batch["image_id"]]
        theirs = processed(ids)
        # In a batch the processor divides boxes by the padded size. The model has learnt to predict them as
        # shares of the image itself, which is what the processor gives for an image alone.
        theirs["labels"] = [processed([i])["labels"][0] for i in ids]
        expected = model(**theirs).loss.item()
        black = our_loss(0)[0]
    assert ours == pytest.approx(expected, rel=0.02)
    assert black != pytest.approx(expected, rel=0.02)
