"""Every public name is documented, and the reference shows every public module."""

import inspect
import re
from pathlib import Path

import tvdata


def modules(module=tvdata):
    yield module
    for value in filter(inspect.ismodule, (getattr(module, name) for name in module.__all__)):
        yield from modules(value)


def public():
    """Yield every public class and function by its full name, each class followed by its own members."""
    for module in modules():
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.ismodule(value):
                continue
            yield f"{module.__name__}.{name}", value
            for member, item in vars(value).items() if inspect.isclass(value) else ():
                inherited = any(hasattr(base, member) for base in value.__mro__[1:])
                callable_ = callable(item) or isinstance(item, property)
                if callable_ and not member.startswith("_") and not inherited:
                    yield f"{module.__name__}.{name}.{member}", item


def constructor_arguments(kind):
    made_by_tvdata = kind in (tvdata.transforms.Plan, tvdata.transforms.Rng)
    if made_by_tvdata or not getattr(kind.__init__, "__module__", "").startswith("tvdata"):
        return []
    return list(inspect.signature(kind).parameters)


def test_every_public_name_and_constructor_argument_is_documented():
    missing = []
    for name, value in public():
        if not value.__doc__:
            missing.append(name)
        elif isinstance(value, type):
            missing += [
                f"{name}({each})"
                for each in constructor_arguments(value)
                if not re.search(rf"\b{each}\b[\w, ]*:", value.__doc__)
            ]
    assert missing == []


def test_the_reference_shows_every_public_module():
    page = (Path(__file__).parents[1] / "docs" / "reference.md").read_text()
    assert {module.__name__ for module in modules()} <= set(re.findall(r"^::: (\S+)", page, re.M))
