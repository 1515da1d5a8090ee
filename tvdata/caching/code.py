"""What a function or a class depends on. A pickle holds only its name."""

import dis
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from operator import getitem
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from tvdata.caching.fingerprints import digest

_KNOWN_BY_NAME = sys.stdlib_module_names | {"tvdata", "torch", "numpy"}
Variable = tuple[int, str, Any]  # The id of what holds it, its name and its value.
_Steps = tuple[tuple[bool, str], ...]  # Attributes and keys, each with whether it is a key.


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
    yield from (each for each in dis.get_instructions(code) if each.opname not in ("EXTENDED_ARG", "COPY"))
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _steps(after: list[dis.Instruction], at: int) -> _Steps:
    """Return the attributes and constant keys that the instructions from `at` look up in a row."""
    first = after[at]
    if first.opname in ("LOAD_ATTR", "LOAD_METHOD"):
        return (False, first.argval), *_steps(after, at + 1)
    constant = first.opname == "LOAD_CONST" and type(first.argval) is str
    if constant and (after[at + 1].opname == "BINARY_SUBSCR" or after[at + 1].argrepr == "[]"):
        return (True, first.argval), *_steps(after, at + 2)
    return ()


@lru_cache(maxsize=1024)
def _reads(code: CodeType) -> dict[tuple[bool, str], set[_Steps]]:
    """Return what code looks up in each variable, by whether that is a global and by its name."""
    every, found = list(_instructions(code)), dict[tuple[bool, str], set[_Steps]]()
    for after, each in enumerate(every, 1):
        is_global = each.opname in ("LOAD_GLOBAL", "LOAD_NAME")
        if is_global or ("LOAD" in each.opname and ("FAST" in each.opname or "DEREF" in each.opname)):
            *others, name = each.argval if isinstance(each.argval, tuple) else (each.argval,)
            for other in others:  # From Python 3.13, one instruction may name two variables.
                found.setdefault((False, other), set()).add(())
            if every[after].opname != "STORE_ATTR":
                found.setdefault((is_global, name), set()).add(_steps(every, after))
    return found


def _has_separate_parts(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return not library(value.__name__)
    kind = value if isinstance(value, type) else type(value)
    return isinstance(value, Namespace | SimpleNamespace | Mapping) or not library(module_of(kind))


def _parts(holder: object, name: str, whole: Any, reads: set[_Steps]) -> Iterator[Variable]:
    """Yield the parts of a variable that are read. The rest of a config may differ in every run."""
    for steps in sorted(reads):
        path, value = name, whole
        with suppress(Exception):  # The code may never get this far.
            for is_key, step in steps:
                if not _has_separate_parts(value):
                    break
                value = getitem(value, step) if is_key else getattr(value, step)
                path += f"[{step}]" if is_key else f".{step}"
        yield id(holder), path, value


def _reads_of_self(method: MethodType) -> set[_Steps]:
    function = method.__func__
    if not isinstance(function, FunctionType) or library(module_of(function)):
        return {()}
    code = function.__code__
    if not code.co_argcount or "__class__" in code.co_freevars:  # `super()` passes on all of it.
        return {()}
    return _reads(code).get((False, code.co_varnames[0]), set())


def reads_all_of_self(method: MethodType) -> bool:
    """Tell whether a method may depend on more of its object than the attributes that it names."""
    return () in _reads_of_self(method)


def variables(owner: type | FunctionType | MethodType) -> Iterator[Variable]:
    """Yield the values that decide what a class, a function or a bound method does."""
    if isinstance(owner, MethodType):
        yield id(owner), "__func__", owner.__func__
        yield from _parts(owner.__self__, "self", owner.__self__, _reads_of_self(owner))
        return
    own = not library(module_of(owner))
    if isinstance(owner, type):
        yield id(owner), "__bases__", owner.__bases__
        for name, value in list(vars(owner).items()) if own else ():
            # What `__init__` does is seen in the attributes that it leaves.
            if not name.startswith("__") or (callable(value) and name != "__init__"):
                yield id(owner), name, value
        return
    yield id(owner), "__defaults__", (owner.__defaults__, owner.__kwdefaults__)
    reads = _reads(owner.__code__) if own else {}
    for name, cell in zip(owner.__code__.co_freevars, owner.__closure__ or (), strict=True):
        with suppress(ValueError):  # It is not assigned yet.
            yield from _parts(cell, name, cell.cell_contents, reads.get((False, name), {()}))
    for is_global, name in sorted(reads):
        if is_global and name in owner.__globals__:
            yield from _parts(owner.__globals__, name, owner.__globals__[name], reads[True, name])
