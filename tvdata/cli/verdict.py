"""Which stage holds training back, and what to change, given each stage's images per second."""

from collections.abc import Mapping
from dataclasses import dataclass

from tvdata.render.backend import COMPILED


@dataclass(frozen=True)
class Setup:
    """The settings under which the stages were timed.

    Attributes:
        device: The type of the device that renders and trains.
        cpus: The workers that `num_workers=auto` would give.
        files: Whether the data comes from tvdata's sources, whose files the device can decode.
        stream: Whether it is an iterable dataset, which cannot be cached.
        clips: Whether it has clips, which a cache does not decode and a device cannot.
        backend: The one that rendered, after `auto` has chosen.
    """

    device: str
    workers: int
    cpus: int
    files: bool = True
    stream: bool = False
    clips: bool = False
    cached: bool = False
    shrunk: bool = False
    resident: bool = False
    decode: str = "host"
    backend: str = "numba"
    precision: str = "32-true"


def verdict(rates: Mapping[str, float], setup: Setup) -> tuple[str, list[str]]:
    """Return the slowest of the stages in `rates`, and the changes worth trying, likeliest first."""
    slowest = min(rates, key=rates.__getitem__)
    cuda, compiled = setup.device == "cuda", COMPILED.get(setup.device)
    cacheable = not setup.stream and not setup.clips
    shrink = (
        cacheable and not setup.shrunk,
        "'data.cache={folder:decoded,max_side:512}' keeps smaller images, so there are fewer bytes to move",
    )
    resident = (
        cuda and cacheable and not setup.resident,
        "'data.cache={folder:decoded,on_device:true}' keeps all pixels on the GPU, if they fit",
    )
    changes = {
        "fetch": [
            (
                setup.workers < setup.cpus,
                f"data.num_workers={setup.cpus} uses every CPU, not {setup.workers}",
            ),
            (setup.workers > 2 * setup.cpus, f"data.num_workers={setup.cpus} matches the number of CPUs"),
            (cacheable and not setup.cached, "data.cache=decoded decodes each image once, not every epoch"),
            (
                cuda and setup.files and not (setup.cached or setup.clips) and setup.decode == "host",
                "data.decode=device decodes JPEG files on the GPU",
            ),
            (setup.clips, "videos that are encoded smaller, and with more key frames, decode faster"),
            (setup.cached and shrink[0], shrink[1]),
            (setup.cached and resident[0], resident[1]),
        ],
        "transfer": [shrink, resident],
        "render": [
            (
                compiled is not None and setup.backend != compiled,
                f"data.backend={compiled} renders with compiled kernels, not with {setup.backend}",
            ),
            (cuda and setup.decode == "device", "data.decode=host takes JPEG decoding off the GPU"),
            (True, "a smaller augment.size, or fewer blurs, warps and views, leaves less to render"),
        ],
        "model": [
            (cuda and setup.precision in ("32-true", "64-true"), "trainer.precision=bf16-mixed"),
            (True, "the data keeps up; a smaller model or augment.size makes a step cheaper"),
        ],
    }[slowest]
    return slowest, [text for applies, text in changes if applies] or [
        "no setting is left to change; this takes more CPUs, faster storage or smaller files"
    ]
