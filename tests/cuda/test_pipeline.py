"""`Pipeline` on values that lie on the host and on the device."""

import warnings

import numpy as np
import pytest
import torch
from torchvision import tv_tensors

import tvdata
from tests.cuda.tools import CROP, assert_same, never_waiting
from tests.helpers import DEVICE, noise
from tvdata import transforms as T

pytestmark = pytest.mark.cuda


PIXELS = torch.from_numpy(np.stack([noise(40, 48, seed=seed) for seed in range(5)])).permute(0, 3, 1, 2)
BOXES = torch.tensor([[4.0, 6, 30, 34], [10, 2, 44, 20]])


def batch(transforms, samples, device=DEVICE):
    return tvdata.Pipeline(transforms)(samples, device=device)


def count_waits(work):
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = work()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return result, sum("synchronizing" in str(each.message) for each in caught)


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
    batch(CROP, samples)
    with never_waiting():
        actual = batch(CROP, samples)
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
    given = samples(DEVICE)
    batch(CROP, given)
    actual, waits = count_waits(lambda: batch(CROP, given))
    assert waits == 1
    assert_same(actual, batch(CROP, samples("cpu"), "cpu"))
