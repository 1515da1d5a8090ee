"""What a function or a class depends on. A pickle holds only its name."""

import dis
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from tvdata.caching.fingerprints import digest

_KNOWN_BY_NAME = sys.stdlib_module_names | {"tvdata", "torch", "numpy"}
Variable = tuple[int, str, Any]  # The id of what holds it, its name and its value.


@cache
def library(module: str) -> bytes | None:
    """Return what stands for all the code of an installed module, or `None` if it is the user's own."""
    package = module.partition(".")[0]
    if package in _KNOWN_BY_NAME:
        return module.encode()
    files = [getattr(sys.modules.get(name), "__file__", None) for name in (module, package)]
    path = Path(next(filter(None, files), ""))
    if not {"site-packages", "dist-packages"} & set(path.parts):
        return None
    return digest(module, path.read_bytes() if path.suffix == ".py" and path.is_file() else None)


def module_of(owner: type | FunctionType) -> str:
    # A decorator's wrapper takes over the `__module__` of what it wraps.
    return str(owner.__module__ if isinstance(owner, type) else owner.__globals__.get("__name__"))


def _constant(value: object) -> object:
    if isinstance(value, CodeType):
        return of_code(value)
    return sorted(map(repr, value)) if isinstance(value, frozenset) else value


def of_code(code: CodeType) -> bytes:
    """Return the digest of what code does. Its file, its place in that and its comments do not count."""
    return digest(code.co_code, code.co_names, code.co_exceptiontable, list(map(_constant, code.co_consts)))


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


@lru_cache(maxsize=1024)
def _names(code: CodeType) -> tuple[list[str], list[str]]:
    """Return the names of the globals and of the attributes that code reads."""
    read = [(each.opname, each.argval) for each in _instructions(code)]
    return (
        sorted({name for operation, name in read if operation in ("LOAD_GLOBAL", "LOAD_NAME")}),
        sorted({name for operation, name in read if operation in ("LOAD_ATTR", "LOAD_METHOD")}),
    )


def _globals(function: FunctionType) -> Iterator[Variable]:
    """Yield the globals that a function reads, and what it may read from the user's modules among them."""
    names, attributes = _names(function.__code__)
    spaces: list[Mapping[str, Any]] = [function.__globals__]
    for number, space in enumerate(spaces):
        for name in (name for name in (attributes if number else names) if name in space):
            yield id(space), name, (value := space[name])
            own = isinstance(value, ModuleType) and not library(value.__name__)
            if own and not any(vars(value) is each for each in spaces[1:]):
                spaces.append(vars(value))


def variables(owner: type | FunctionType) -> Iterator[Variable]:
    """Yield the values that decide what a function or a class does."""
    own = not library(module_of(owner))
    if isinstance(owner, type):
        yield id(owner), "__bases__", owner.__bases__
        for name, value in list(vars(owner).items()) if own else ():
            # What `__init__` does is seen in the attributes that it leaves.
            if not name.startswith("__") or (callable(value) and name != "__init__"):
                yield id(owner), name, value
        return
    yield id(owner), "__defaults__", (owner.__defaults__, owner.__kwdefaults__)
    for name, cell in zip(owner.__code__.co_freevars, owner.__closure__ or (), strict=True):
        with suppress(ValueError):  # It is not assigned yet.
            yield id(cell), name, cell.cell_contents
    if own:
        yield from _globals(owner)
