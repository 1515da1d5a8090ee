"""Writes reference.md from the docstrings of the public names: `python docs/make_reference.py`."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import tvdata

PAGE = Path(__file__).with_name("reference.md")


def public(module: ModuleType = tvdata) -> Iterator[tuple[str, Any]]:
    """Yield every public class and function by its full name, each class followed by its own members."""
    values = {name: getattr(module, name) for name in module.__all__}
    for name, value in values.items():
        if not inspect.ismodule(value):
            yield f"{module.__name__}.{name}", value
            for member, item in vars(value).items() if inspect.isclass(value) else ():
                inherited = any(hasattr(base, member) for base in value.__mro__[1:])
                if not (member.startswith("_") or inherited) and (
                    callable(item) or isinstance(item, property)
                ):
                    yield f"{module.__name__}.{name}.{member}", item
    for value in filter(inspect.ismodule, values.values()):
        yield from public(value)


def parameters(value: Any) -> list[inspect.Parameter] | None:
    """Return what a user passes to `value`, or `None` if a user does not call it."""
    if isinstance(value, property) or value in (tvdata.transforms.Plan, tvdata.transforms.Rng):
        return None
    if inspect.isclass(value) and not getattr(value.__init__, "__module__", "").startswith("tvdata"):
        return []
    found = inspect.signature(value).parameters.values()
    return [each.replace(annotation=each.empty) for each in found if each.name != "self"]


def _markdown(docstring: str) -> str:
    """Turn the `Args:` and similar sections into lists."""

    def section(match: re.Match[str]) -> str:
        entries = re.split(r"\n(?=    \S)", match[2].rstrip())
        lines = [re.sub(r"^([\w, *]+):", r"`\1`:", " ".join(entry.split())) for entry in entries]
        return ("" if match[1] == "Args" else f"{match[1]}:\n\n") + "".join(f"- {line}\n" for line in lines)

    return re.sub(
        r"^(Args|Attributes|Returns|Raises):\n((?:    .*\n?)+)", section, docstring, flags=re.M
    ).strip()


def render() -> str:
    parts = ["# Reference", "Made from the docstrings by `python docs/make_reference.py`."]
    for name, value in public():
        given = parameters(value)
        member = name.split(".")[-2][0].isupper()
        parts.append(f"{'###' if member else '##'} `{name}`")
        if given is not None:
            parts.append(f"`{name.rpartition('.')[2]}{inspect.Signature(given)}`")
        parts.append(_markdown(inspect.cleandoc(value.__doc__ or "")))
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
