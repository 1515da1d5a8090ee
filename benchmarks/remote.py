"""Small JPEGs from a store that answers late, beside the same files on the local disk."""

import asyncio
import multiprocessing
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

import fsspec
import numpy as np
from fsspec.asyn import AsyncFileSystem
from PIL import Image

import tvdata
from benchmarks.goals import Goal
from benchmarks.harness import Case, Run, Section
from benchmarks.loaders import jpeg_files, last
from benchmarks.recipes import RECIPES
from benchmarks.workload import Workload
from tvdata import sources
from tvdata import transforms as T

_LATENCY, _THREADS = 0.02, 2
_SECTION = Section(
    "Remote storage",
    f"Epochs of packed batches on {_THREADS} loader threads, from a store that answers each request after "
    f"{_LATENCY * 1000:.0f} ms. The *simulated* store is an asynchronous file system that waits and then "
    "answers from memory, so it shows what tvdata adds. *s3fs* signs and sends real requests to a minimal "
    "S3 server in another process on the same machine. The cache is filled before the timing.",
)


def _contents(folder: Path) -> dict[str, bytes]:
    return {file.relative_to(folder.parent).as_posix(): file.read_bytes() for file in jpeg_files(folder)}


class _Simulated(AsyncFileSystem):  # type: ignore[misc]
    protocol = "simulated"

    def __init__(self, folder: str) -> None:
        super().__init__()
        self.files = _contents(Path(folder))

    async def _info(self, path: str) -> dict[str, Any]:
        await asyncio.sleep(_LATENCY)
        if path in self.files:
            return {"name": path, "type": "file", "size": len(self.files[path])}
        return {"name": path, "type": "directory"}

    async def _find(self, path: str, **_: Any) -> dict[str, Any]:
        return dict(zip(self.files, await asyncio.gather(*map(self._info, self.files)), strict=True))

    async def _cat_file(self, path: str, start: int, end: int) -> bytes:
        await asyncio.sleep(_LATENCY)
        return self.files[path][start:end]


def _serve(listening: socket.socket, folder: Path) -> None:
    """Answer as S3 does, as far as reading one folder needs."""
    web, files = import_module("aiohttp.web"), _contents(folder)
    entries = (f"<Contents><Key>{key}</Key><Size>{len(files[key])}</Size></Contents>" for key in files)
    listing = f"<ListBucketResult><KeyCount>{len(files)}</KeyCount>{''.join(entries)}</ListBucketResult>"

    async def answer(request: Any) -> Any:
        await asyncio.sleep(_LATENCY)
        if "list-type" in request.query:
            return web.Response(text=listing)
        data = files.get(request.path.removeprefix("/bucket/"))
        return web.Response(status=200 if data else 404, body=data)

    (app := web.Application()).router.add_get("/{path:.*}", answer)
    web.run_app(app, sock=listening, print=None, access_log=None, backlog=1024)


@contextmanager
def _s3_server(folder: Path) -> Iterator[dict[str, Any]]:
    """Yield the options for a server on the loopback interface, whose bucket holds `folder`."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listening:
        process = multiprocessing.get_context("spawn").Process(target=_serve, args=(listening, folder))
        process.daemon = True
        process.start()
        endpoint = f"http://127.0.0.1:{listening.getsockname()[1]}"
    try:
        with patch.dict(os.environ, AWS_EC2_METADATA_DISABLED="true"):
            yield {"endpoint_url": endpoint, "key": "made-up", "secret": "made-up"}
    finally:
        process.terminate()
        process.join()


def _epoch(work: Workload, root: str, options: dict[str, Any], cache: Path | None = None) -> Run:
    module = tvdata.DataModule(
        train=sources.ImageFolder(root, storage_options=options),
        train_transforms=RECIPES["basic"].tvdata(T, work.size),
        batch_size=len(work.photos),
        num_workers=_THREADS,
        cache=cache,
    )
    return partial(last, module.train_dataloader())


def _from_s3(work: Workload, folder: Path, stack: ExitStack) -> Run:
    import_module("s3fs")
    return _epoch(work, f"s3://bucket/{folder.name}", stack.enter_context(_s3_server(folder)))


def remote(work: Workload, side: int = 160, files: int = 4096) -> Iterator[Case]:
    fsspec.register_implementation(_Simulated.protocol, _Simulated, clobber=True)
    photos = [np.asarray(each.resize((side, side), Image.Resampling.BICUBIC)) for each in work.pil_images()]
    work = replace(work, photos=photos, files=(), size=side * 4 // 5)
    with work.on_disk(batches=-(-files // len(photos))) as (folder, count), ExitStack() as stack:
        simulated = partial(_epoch, work, f"simulated://{folder.name}", {"folder": str(folder)})
        contenders = {
            "Simulated store": simulated,
            "s3fs": partial(_from_s3, work, folder, stack),
            "Simulated store, with cache=": partial(simulated, folder.with_name("cache")),
            "Local files": partial(_epoch, work, str(folder), {}),
        }
        goals = [Goal(0.7, "Local files", "share"), Goal(0.7, "Local files", "share", of="s3fs")]
        yield Case(f"JPEGs of {side} px from a store", contenders, count, section=_SECTION, goals=goals)
