"""Decoding JPEG files on a GPU, with torchcodec."""

import re
import threading
import warnings
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import simplejpeg
import torch

from tvdata.errors import install, one_of
from tvdata.io.files import File

# What no file is to blame for. torchcodec ends a message with nvJPEG's status, and 5 is a failed allocation.
_DEVICE_FAULT = re.compile(r"out of memory|CUDA error|: 5$", re.MULTILINE)
_decoder = threading.Lock()


def decodes_on_device(decode: Any) -> bool:
    """Read the data module's `decode`."""
    on_device = bool(one_of("decode", decode, ("host", "device")) == "device")
    if on_device and find_spec("torchcodec") is None:
        raise ImportError(f"decode='device' needs torchcodec, unlike decode='host'. {install('gpu-decode')}")
    return on_device


def _decode(data: list[bytes], device: torch.device) -> list[torch.Tensor]:
    tensors = [torch.frombuffer(bytearray(each), dtype=torch.uint8) for each in data]
    with _decoder:
        return import_module("torchcodec.decoders").decode_jpeg(tensors, device=device)  # type: ignore[no-any-return]


def _check(device: torch.device) -> None:
    """Raise unless the device decodes a small, sound file."""
    colour = (200, 120, 40)
    (image,) = _decode([simplejpeg.encode_jpeg(np.full((48, 64, 3), colour, np.uint8), 95)], device)
    if image.shape != (3, 48, 64) or np.abs(image.cpu().numpy().T - np.array(colour)).max() > 4:
        raise RuntimeError("it gives wrong pixels for a test file.")


@cache
def works(device: torch.device) -> bool:
    """Tell whether torchcodec decodes on `device`, and warn once if not."""
    try:
        _check(device)
    except Exception as error:
        warnings.warn(
            f"decode='device' does not work on {device}, so the loader decodes on the host instead. Install "
            f"a torchcodec that is built for your CUDA. The cause: {type(error).__name__}: {error}",
            stacklevel=2,
        )
        return False
    return True


@dataclass(frozen=True, eq=False)
class Jpegs:
    """The bytes of JPEG files for a device to decode, and the same as `files` that the host can decode."""

    data: list[bytes]
    files: list[File]

    def decode(self, device: torch.device) -> tuple[torch.Tensor, str | None]:
        """Return all the images as flat CHW, and a warning if the host had to decode any."""
        refusals: list[str] = []
        images = self._some(0, len(self.data), device, refusals)
        return torch.cat([image.reshape(-1) for image in images]), refusals[0] if refusals else None

    def start(
        self, device: torch.device, stream: torch.cuda.Stream
    ) -> Future[tuple[torch.Tensor, str | None]]:
        """Run `decode` on `stream`, in a thread of its own, because torchcodec waits for that stream."""

        def run() -> tuple[torch.Tensor, str | None]:
            with torch.cuda.device(device), torch.cuda.stream(stream):
                return self.decode(device)

        pool = ThreadPoolExecutor(1, "tvdata-decoder")
        future = pool.submit(run)
        pool.shutdown(wait=False)
        return future

    def _some(self, start: int, stop: int, device: torch.device, refusals: list[str]) -> list[torch.Tensor]:
        """Decode a range of files. If that fails, halving the range finds those that the device refuses."""
        files = self.files[start:stop]
        try:
            images = _decode(self.data[start:stop], device)
            if all(image.shape == (3, *file.size) for image, file in zip(images, files, strict=True)):
                return images
            cause = "it came out in another size"
        except RuntimeError as error:
            if isinstance(error, torch.OutOfMemoryError) or _DEVICE_FAULT.search(str(error)):
                raise
            cause = str(error)
        if len(files) > 1:
            middle = (start + stop) // 2
            return self._some(start, middle, device, refusals) + self._some(middle, stop, device, refusals)
        _check(device)  # If the decoder itself has failed, that is an error.
        refusals.append(
            f"The GPU cannot decode '{files[0]}' ({cause.rstrip('.')}), so the host does, which is slow. "
            "If many files are like it, use decode='host'."
        )
        pixels = torch.from_numpy(files[0].load().transpose(2, 0, 1).copy())
        return [(pixels.pin_memory() if device.type == "cuda" else pixels).to(device, non_blocking=True)]
