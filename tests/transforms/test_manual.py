import inspect
import re
import textwrap
from pathlib import Path

import pytest

import tvdata
from tvdata import transforms as T

PAGE = (Path(__file__).parents[2] / "docs" / "transforms.md").read_text()


@pytest.fixture(scope="module")
def names():
    names = {}
    for block in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(block, names)
    return names


def test_every_public_name_is_on_the_page():
    assert [name for name in T.__all__ if f"`{name}`" not in PAGE] == []


def test_every_member_of_plan_and_rng_is_on_the_page():
    members = [name for kind in (T.Plan, T.Rng) for name in vars(kind) if not name.startswith("_")]
    assert [name for name in members if not re.search(rf"`{name}[`(]", PAGE)] == []


def test_the_examples_in_the_transforms_docstrings_run():
    kinds = [kind for kind in map(vars(T).get, T.__all__) if inspect.isclass(kind)]
    texts = [inspect.getdoc(kind) for kind in kinds if issubclass(kind, T.Transform)]
    examples = [block for text in texts for block in re.findall(r"\n\n((?:    .*\n)+)", text)]
    assert len(examples) > 15
    for example in examples:
        exec(textwrap.dedent(example), {"T": T})


@pytest.mark.parametrize(
    "recipe, epoch, side",
    [
        ("resnet", 0, 224),
        ("deit", 0, 224),
        ("simclr", 0, 224),
        ("dino", 0, 96),
        ("yolo", 0, 640),
        ("yolo", 290, 640),
    ],
)
def test_recipes_run(names, recipe, epoch, side):
    batch = tvdata.Pipeline(names[recipe], backend="torch")(names["samples"][:2], epoch=epoch)
    last = list(batch["views"].values())[-1][-1] if "views" in batch else batch
    assert last["image"].shape == (2, 3, side, side)
