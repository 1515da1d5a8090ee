"""The digest of any Python value: a hash of its pickle, and of the code that it runs.

The pickle is never loaded, so it leaves out whatever differs between processes and what does not pickle.
"""

import copyreg
import io
import pickle
import random
import re
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import PurePath
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from PIL import Image
from xxhash import xxh3_128, xxh3_128_digest

from tvdata.caching import code
from tvdata.caching.fingerprints import digest, of_remote
from tvdata.io import pil
from tvdata.io.files import EncodedFile
from tvdata.io.remote.sessions import Session
from tvdata.samples.values import as_array

_PLAIN = {int, float, bool, type(None), bytes, tuple, list}
_FILES = (io.FileIO, io.BufferedReader, io.BufferedRandom, io.TextIOWrapper)
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator)
# A dataset may refer to its data module, and so to this cache and to the Trainer.
_RUN = ("tvdata.loading.factory", "lightning.pytorch.trainer.", "pytorch_lightning.trainer.")
_ROOT = ""


class Snapshot:
    """A value as it is now.

    Attributes:
        values: Digests by name: of the value itself, and of each variable that its code reads.
        code: The digests of those functions' code.
        texts: Every string in the values.
        draws: The states of their random generators, which count nowhere else.
        holds_open_file: Whether one of them is a file that is open for reading.
    """

    def __init__(self, value: Any, *, with_variables: bool = True) -> None:
        self.values: dict[str, bytes] = {}
        self.code: list[bytes] = []
        self.texts: set[str] = set()
        self.draws: list[bytes] = []
        self.holds_open_file = False
        self._names: dict[Any, bytes] = {}
        self._namesakes = Counter[str]()
        self._variables: set[tuple[int, str]] = set()
        self._pending = deque([(_ROOT, value)])
        while self._pending and (with_variables or not self.values):
            name, held = self._pending.popleft()
            hasher = xxh3_128()
            # Nesting beyond Python's limit is left to the comparison of samples, like what does not pickle.
            with suppress(RecursionError):
                _Pickler(SimpleNamespace(write=hasher.update), self).dump(held)
            self.values[name] = hasher.digest()

    def name(self, owner: type | FunctionType | MethodType) -> bytes:
        """Return what stands for a class, a function or a bound method, and take in what it depends on."""
        if owner not in self._names:
            self._namesakes[owner.__qualname__] += 1
            name = f"{owner.__qualname__} {self._namesakes[owner.__qualname__]}"
            installed = None if isinstance(owner, MethodType) else code.library(code.module_of(owner))
            self._names[owner] = name.encode() + (installed or b"")
            if not installed and isinstance(owner, FunctionType):
                self.code.append(code.of_code(owner.__code__))
            for holder, variable, value in code.variables(owner):
                if (holder, variable) not in self._variables:
                    self._variables.add((holder, variable))
                    self._pending.append((f"{name} {holder == id(owner)} {variable}", value))
        return self._names[owner]

    def lasting(self, earlier: "Snapshot") -> bytes:
        """Return the digest of the values, without the variables that have changed since `earlier`.

        If only a read lies between the two, those are counters and logs.
        """
        values = self.values.items()
        return digest(
            [(name, own) for name, own in values if name == _ROOT or earlier.values.get(name) == own]
        )


def of_value(value: Any) -> bytes:
    """Return the digest of a value, in which functions and classes count by name."""
    return Snapshot(value, with_variables=False).values[_ROOT]


def _order(value: Any) -> str:
    return value if type(value) is str else re.sub(r" at 0x\w+", "", repr(value))


def _of_array(array: np.ndarray) -> object:
    if array.dtype.hasobject or array.dtype.kind == "U":
        return array.shape, array.ravel().tolist()
    whole = array
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    form = array.shape, repr(array.dtype.descr).encode()
    if isinstance(whole, np.memmap) and whole.mode == "r" and whole.filename:
        # The file's name is enough, since its size and times show when it changes.
        return form, array.strides, whole.filename, whole.offset + array.ctypes.data - whole.ctypes.data
    return form, xxh3_128_digest(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


class _Pickler(pickle.Pickler):
    def __init__(self, file: Any, snapshot: Snapshot) -> None:
        super().__init__(file, 5)
        self._snapshot = snapshot
        self._sorted: dict[int, tuple[Any, list[Any]]] = {}  # Holds each value, so that its id is not reused.

    def persistent_id(self, value: Any) -> Any:
        """Return what stands for a value that a pickle would hold by name, by identity or in any order."""
        kind = type(value)
        if kind in _PLAIN:
            return None
        if kind is str:
            self._snapshot.texts.add(value)
            return value.encode("utf-8", "surrogatepass")
        if (
            kind is FunctionType
            or issubclass(kind, type)
            or (kind is MethodType and not code.reads_all_of_self(value))
        ):
            return self._snapshot.name(value)
        # Albumentations fills tables of functions from a set.
        if kind in (set, frozenset) or (kind is dict and value and all(map(callable, value.values()))):
            if id(value) not in self._sorted:
                keys = sorted(value, key=_order)
                self._sorted[id(value)] = value, [(key, value[key]) for key in keys] if kind is dict else keys
            return self._sorted[id(value)][1]
        return None

    def reducer_override(self, value: Any) -> Any:
        # Contents go in as the state of a list, since only a state may lead back to its object.
        kind, contents = type(value), None
        with suppress(Exception):  # A lock, a handle or a connection counts by its type.
            contents = self._contents(value)
        if contents is None and not code.library(code.module_of(kind)):
            with suppress(TypeError):
                contents = object.__getstate__(value), isinstance(value, dict) and dict(value)
        return list, (), (kind, contents)

    def _contents(self, value: Any) -> object:
        kind = type(value)
        if kind in (np.ndarray, np.memmap):
            return _of_array(value)
        if isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_quantized:
            return repr(value.dtype).encode(), _of_array(as_array(value)), vars(value)
        if isinstance(value, Image.Image):
            return value.size, xxh3_128_digest(pil.loaded(value).tobytes()), value.mode, value.getpalette()
        if isinstance(value, EncodedFile):
            return value.source, value._settings()
        if isinstance(value, Session):
            return digest([list(of_remote(name)) for name in value.names()])
        if isinstance(value, _FILES) and value.readable():
            self._snapshot.holds_open_file = True
            return value.name if isinstance(value.name, str | PurePath) else None
        if isinstance(value, PurePath):
            return str(value)
        if hasattr(kind, "to_numpy") and kind.__module__.partition(".")[0] in ("pandas", "polars"):
            # Their pickles hide the strings, which may name files.
            return list(getattr(value, "columns", ())), getattr(value, "index", None), value.to_numpy()
        if isinstance(value, (*_GENERATORS, torch.Generator)):
            state = as_array(value.get_state()) if isinstance(value, torch.Generator) else value
            self._snapshot.draws.append(pickle.dumps(state))
            return None
        if isinstance(value, ModuleType):
            return value.__name__.encode()
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, property):
            return value.fget
        if isinstance(value, threading.Thread) or kind.__module__.startswith(_RUN):
            return None
        if kind.__module__.startswith("omegaconf."):
            # A part of a config would pickle all the rest. Only what it refers to counts.
            with suppress(Exception):
                is_part = vars(value)["_parent"] is not None
                return sys.modules["omegaconf"].OmegaConf.to_container(value, resolve=is_part)
        if (callable(value) or kind is classmethod) and hasattr(value, "__wrapped__"):
            return value.__wrapped__
        if isinstance(getter := kind.__getstate__, FunctionType) and not code.library(code.module_of(getter)):
            return None  # A user's own may hide data, or close the handles of the object itself.
        reduce: Callable[[Any], Any] | None = copyreg.dispatch_table.get(kind)
        parts = reduce(value) if reduce else value.__reduce_ex__(5)
        if isinstance(parts, str):
            return parts.encode()
        return parts[:3], [list(items or ()) for items in parts[3:5]]
