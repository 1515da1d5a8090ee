"""Users' transforms, on the same public members of `Plan` as the catalogue."""

import ast
from pathlib import Path

import numpy as np
import pytest
import torch
from torchvision.transforms.v2 import functional as F

from tests.helpers import Steps, as_float, assert_within, noise, render, run
from tests.transforms.references import assert_in_step, picture, scene
from tvdata import transforms as T

MODULES = sorted(Path(T.__file__).parent.rglob("*.py"))
# All that the catalogue may import from `tvdata.plan`: what users get too, constants and plain arithmetic.
IMPORTABLE = {*T.__all__, "matrices", "polygons", "Keys", "LUMA", "PADDING_MODES"}
SCENES = [scene(number) for number in range(4)]


def private_uses(source):
    """The private members of a plan or a stream, and the internals of `tvdata.plan`, that a module uses."""
    private = {name for kind in (T.Plan, T.Rng) for name in vars(kind)} | {"_state", "_keys", "_calls"}
    private = {name for name in private if name.startswith("_") and not name.endswith("__")}
    found = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and node.attr in private and ast.unparse(node.value) != "self":
            found.append(node.attr)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("tvdata.plan"):
            found += [each.name for each in node.names if each.name not in IMPORTABLE]
    return found


def test_the_catalogue_uses_public_members_alone():
    assert {path.parent.name for path in MODULES} >= {"transforms", "_albumentations"}
    assert {str(path): uses for path in MODULES if (uses := private_uses(path.read_text()))} == {}
    assert private_uses("from tvdata.plan.steps import Opcode\nfork._state.op()") == ["Opcode", "_state"]


@pytest.mark.parametrize(
    ("add", "reference"),
    [
        (lambda plan: plan.adjust_hue(0.2), lambda image: F.adjust_hue(image, 0.2)),
        (lambda plan: plan.adjust_contrast([1.4]), lambda image: F.adjust_contrast(image, 1.4)),
        (lambda plan: plan.adjust_gamma(2, 0.9), lambda image: F.adjust_gamma(image, 2, 0.9)),
        (lambda plan: plan.adjust_sharpness([2]), lambda image: F.adjust_sharpness(image, 2)),
        (lambda plan: plan.to_grayscale(), F.rgb_to_grayscale),
        (lambda plan: plan.transpose(), lambda image: image.mT),
        (lambda plan: plan.erase(-2, 15, 7, 99, 0.5), lambda x: F.erase(x, 0, 15, 5, 7, torch.tensor(0.5))),
        (lambda plan: plan.erase(50, 5, 7, -3, 0.5), lambda image: image),
    ],
)
def test_steps_agree_with_torchvision(add, reference):
    assert_within(render(Steps(add), picture()), reference(as_float(picture())), 0.05)


def test_a_filter_with_a_centre_weight():
    image = as_float(picture())
    expected = 2 * image - torch.nn.functional.avg_pool2d(F.pad(image, 1, padding_mode="reflect"), 3, 1)
    sharpen = Steps(lambda plan: plan.convolve([1 / 3] * 3, [-1 / 3] * 3, center=2))
    assert_within(render(sharpen, picture()), expected, 0.05)


def test_instances_are_read_as_they_stand():
    seen = {}

    def read(plan):
        plan.flip()
        assert plan.matrix[0].tolist() == [[-1, 0, 40], [0, 1, 0], [0, 0, 1]]
        seen.update(boxes=plan.boxes, keypoints=plan.keypoints, owners=plan.owners, indices=plan.indices)
        for array in (plan.boxes, plan.keypoints, plan.owners, plan.size):
            array[...] = 0  # They are copies.

    batch = run(Steps(read), SCENES, indices=[7, 5, 3, 1])
    assert seen["owners"].tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert seen["indices"].tolist() == [7, 5, 3, 1]
    assert seen["boxes"][0].tolist() == [23, 6, 35, 16]
    for key in ("boxes", "keypoints"):
        assert seen[key].tolist() == batch[key].flatten(0, 1).tolist()


def test_only_active_samples_lose_instances():
    def drop(plan):
        with plan.only([True, True, False, False]):
            plan.keep_instances(plan.boxes[:, 0] > 15)
        assert plan.instance_ids.tolist() == [1, 3, 4, 5, 6, 7]

    batch = run(Steps(drop), SCENES)
    assert batch["labels"][batch["instance_valid"]].tolist() == [30, 50, 60, 70, 80, 90]
    assert batch["masks"][0, 0].numpy().tolist() == SCENES[0]["masks"][1].tolist()


def test_a_choice_gives_each_sample_one_alternative_or_none():
    def choose(plan):
        plan.choose([1, -1, 0], [lambda: plan.scale_values(0.25), lambda: plan.scale_values(0.5)])

    images = run(Steps(choose), [{"image": np.ones((2, 2), np.float32)}] * 3)["image"]
    assert images.mean((1, 2, 3)).tolist() == [0.5, 1, 0.25]


def test_a_users_container_chooses_among_its_members():
    class ByShape(T.Container):
        def plan(self, plan, rng):
            self.choose(plan, rng, (plan.width > plan.height) * 1)

    samples = [{"image": noise(6, 4)}, {"image": noise(3, 5)}]
    images = run(ByShape([T.CenterCrop(4), T.Pad((0, 0, -1, 1))]), samples)["image"]
    assert_within(images[0], as_float(noise(6, 4)[1:5]), 0.01)
    assert_within(images[1, :, :3], as_float(noise(3, 5)[:, :4]), 0.01)


class Mix(T.Mixing):
    def __init__(self, add):
        super().__init__(num_classes=4)
        self.add = add

    def plan(self, plan, rng):
        self.add(plan, np.arange(len(plan)))


def test_a_users_mix_moves_every_field():
    def side_by_side(plan, own):
        plan.mix([T.Layer(own, 0.75), T.Layer(np.roll(own, 1), 0.25, shift=(3, 40))], 32, 75, fill=1)

    batch = run(Mix(side_by_side), SCENES)
    assert_within(batch["image"][1, :, 3:, 40:], as_float(SCENES[0]["image"][:29, :35]), 0.01)
    assert (batch["image"][:, :, :3, 40:] == 1).all()
    assert batch["label"][1].tolist() == [0.25, 0.75, 0, 0]
    assert batch["labels"][1].tolist() == [40, 50, 20, 30]
    assert_in_step(batch, 0)


def test_a_layer_beyond_the_canvas_shows_nothing():
    def far(plan, own):
        plan.mix([T.Layer(own, 1), T.Layer(own[::-1], 0, shift=(-99, 99), area=(-5, -5, 500, 500))])

    batch, expected = run(Mix(far), SCENES), run([], SCENES)
    for key in ("image", "mask", "boxes"):
        assert torch.equal(batch[key], expected[key])


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda plan, own: plan.mix([T.Layer(own[::-1], 1)]), "the sample itself first"),
        (lambda plan, own: plan.mix([T.Layer(own, 0.5)]), "shares sum to 1"),
        (lambda plan, own: plan.mix([T.Layer(own, 1), T.Layer(own + 1, 0)]), "a partner from 0 to 3"),
        (lambda plan, own: plan.mix([T.Layer(own, 1, shift=own)]), r"a shift of shape \(4,\)"),
        (lambda plan, own: plan.keep_instances(own > 0), "It takes 8 bools"),
        (lambda plan, own: plan.keep_instances(np.arange(8)), "int64 values"),
        (lambda plan, own: plan.displace({0: np.zeros((2, 5, 5))}), r"a grid of shape \(2, 5, 5\)"),
        (lambda plan, own: plan.adjust_hue([0.1, 0.2]), r"a turns of shape \(2,\)"),
        (lambda plan, own: plan.blend([lambda: plan.resize(5, 5)], [1, 1]), "changes the size"),
        (lambda plan, own: (plan.fork("a"), plan.flip()), "adds a step"),
    ],
)
def test_wrong_steps_are_refused(add, message):
    with pytest.raises(ValueError, match=f"Mix.*{message}"):
        run(Mix(add), SCENES)


def test_missing_keypoints_are_named():
    with pytest.raises(ValueError, match="Steps needs keypoints"):
        run(Steps(lambda plan: plan.keypoints), [{"image": noise(9, 9), "boxes": [[1, 1, 5, 5]]}])
