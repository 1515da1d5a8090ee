"""`Pipeline` on values that lie on the host and on the device."""

import warnings

import numpy as np
import pytest
import torch
from torch.utils.data import TensorDataset
from torchvision import tv_tensors

import tvdata
from tests.cuda.tools import CROP, assert_same, epoch, module, never_waiting
from tests.helpers import DEVICE, noise
from tvdata import transforms as T

pytestmark = pytest.mark.cuda


PIXELS = torch.from_numpy(np.stack([noise(40, 48, seed=seed) for seed in range(5)])).permute(0, 3, 1, 2)
BOXES = torch.tensor([[4.0, 6, 30, 34], [10, 2, 44, 20]])


def batch(transforms, samples, device=DEVICE):
    return tvdata.Pipeline(transforms)(samples, device=device)


def warmed_up(transforms, samples):
    """Return a function that gives the first batch of a pipeline that has checked one already."""
    pipeline = tvdata.Pipeline(transforms)
    pipeline(samples, device=DEVICE)
    return lambda: pipeline(samples, indices=range(5), device=DEVICE)


def count_waits(work):
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = work()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return result, sum("synchronizing" in str(each.message) for each in caught)


def test_samples_on_the_device_are_counted_once():
    pipeline = tvdata.Pipeline(CROP)
    batches = [pipeline({"image": PIXELS.to(DEVICE)}) for _ in range(2)]
    assert torch.cat([each["tvdata"]["index"].cpu() for each in batches]).tolist() == list(range(10))


@pytest.mark.parametrize("pinned", [False, True])
def test_a_stack_on_the_host_takes_one_copy_for_all_views_and_no_wait(pinned):
    views, stack = [T.Views({"a": CROP, "b": CROP})], PIXELS.contiguous()
    samples = {"image": stack.pin_memory() if pinned else stack, "label": torch.arange(5)}
    batch(views, samples)
    with never_waiting() as uploads:
        actual = batch(views, samples)
    assert [upload.pinned for upload in uploads] == [True]
    assert_same(actual, batch(views, samples, "cpu"))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16])
def test_lists_of_images_masks_and_labels_stay_on_the_device(dtype):
    images = [PIXELS[n, :, n:].contiguous() if n % 2 else PIXELS[n, :, n:] for n in range(5)]
    on_host = [
        {
            "image": image if dtype == torch.uint8 else (image / 255).to(dtype),
            "mask": image[0].long(),
            "label": torch.tensor(n),
        }
        for n, image in enumerate(images)
    ]
    samples = [{key: value.to(DEVICE) for key, value in each.items()} for each in on_host]
    again = warmed_up(CROP, samples)
    with never_waiting():
        actual = again()
    assert_same(actual, batch(CROP, on_host, "cpu"))


@pytest.mark.parametrize("form", ["stacked", "listed", "typed"])
def test_boxes_are_downloaded_once_for_the_whole_batch(form):
    def samples(device):
        images, boxes = PIXELS.to(device), BOXES.to(device)
        if form == "stacked":
            return {"image": images, "boxes": boxes.expand(5, 2, 4)}
        if form == "typed":
            boxes = tv_tensors.BoundingBoxes(BOXES / 2, format="XYWH", canvas_size=(40, 48)).to(device)
        return [{"image": image, "boxes": boxes} for image in images]

    if form == "typed" and "not a GPU" in torch.cuda.get_device_name():
        pytest.skip("needs a device that holds subclasses of tensors")
    actual, waits = count_waits(warmed_up(CROP, samples(DEVICE)))
    assert waits == 1
    assert_same(actual, batch(CROP, samples("cpu"), "cpu"))


@pytest.mark.parametrize("form", ["stacked", "listed", "dataset"])
@pytest.mark.parametrize(
    ("values", "transforms", "message"),
    [
        ({"image": PIXELS.float()}, [T.ColorJitter(0.1)], "its values run from"),
        ({"mask": torch.full((5, 40, 48), 0.7)}, [], "this has fractions"),
        ({"mask": torch.full((5, 40, 48), 2**24 + 1)}, [], "class ids must lie within"),
        ({"label": torch.arange(5) / 4}, [], "a label is a class index"),
        ({"label": torch.arange(5)}, [T.MixUp(num_classes=4)], "4 is not one of 4 classes"),
    ],
)
def test_wrong_values_on_the_device_are_refused(form, values, transforms, message):
    given = {key: each.to(DEVICE) for key, each in ({"image": PIXELS} | values).items()}
    with pytest.raises((TypeError, ValueError), match=message):
        if form == "dataset":
            fields = {key: key for key in given}
            epoch(module(TensorDataset(*given.values()), transforms, fields=fields, batch_size=5))
        elif form == "listed":
            batch(transforms, [{key: each[row] for key, each in given.items()} for row in range(5)])
        else:
            batch(transforms, given)


def test_a_dataset_on_the_device_gives_its_batches_without_a_wait_and_alone():
    images, labels = PIXELS.repeat(4, 1, 1, 1), torch.arange(20)
    data = module(TensorDataset(images.to(DEVICE), labels.to(DEVICE)))
    epoch(data)
    with never_waiting():
        actual = epoch(data)
    assert_same(actual, epoch(module(TensorDataset(images, labels)), "cpu"))
    job = next(iter(data.train_dataloader())).manifest.tree["image"]
    assert job.pixels.numel() == 4 * images[0].numel()  # A host that renders downloads no more.
