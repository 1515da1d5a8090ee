"""The suites that `--only` names. Each is a function from the workload to its cases."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from benchmarks import gpu, loading
from benchmarks.calls import calls
from benchmarks.clips import clips, videos
from benchmarks.contenders import everyone, tvdata_batch, tvdata_name, tvdata_rendering
from benchmarks.converted import converted
from benchmarks.elastic import elastic
from benchmarks.frames import frames
from benchmarks.gil import gil
from benchmarks.harness import Case, Section, cuda_events
from benchmarks.masks import masks
from benchmarks.mosaic import mosaic
from benchmarks.operations import operations
from benchmarks.recipes import RECIPES, Recipe
from benchmarks.remote import remote
from benchmarks.scenes import scenes
from benchmarks.small import small
from benchmarks.startup import startup
from benchmarks.training import training
from benchmarks.workload import Workload

Suite = Callable[[Workload], Iterator[Case]]

_PIPELINES = Section(
    "Decoded photos to a normalised batch",
    "Masks and boxes are generated. A cell is empty where the library lacks a step. On the CPU, a *tuned* "
    "peer runs its own transforms, normalisation included, into a batch that it uses again. Kornia's "
    "RandAugment has its own list of operations, and picks from it once per batch, not once per sample. "
    "Tuned, Kornia takes four images at a time, and picks that often.",
)
_RENDERING = Section(
    "Rendering alone",
    "The packed batch is on the device already. The kernels are queued while the device sleeps, and timed by "
    "CUDA events, so Python's time is not counted.",
)


def pipeline(recipe: Recipe, work: Workload) -> Iterator[Case]:
    """Time `recipe` in every library on photos as they come, and on a GPU tvdata's rendering alone."""
    work = replace(work, size=recipe.size, targets=recipe.targets)
    title, count = f"{recipe.title}, {work.size} px", len(work.photos)
    on_cpu = work.device.type == "cpu"
    contenders = everyone(recipe, work, on_host=on_cpu)
    yield Case(title, contenders, count, section=_PIPELINES, goals=recipe.goals if on_cpu else ())
    if not on_cpu:
        rendering = {tvdata_name(work.device): partial(tvdata_rendering, recipe.tvdata, work)}
        goals = recipe.rendering_goals
        yield Case(
            f"{title}: rendering alone", rendering, count, cuda_events, section=_RENDERING, goals=goals
        )


def stacked(recipe: Recipe, work: Workload) -> Iterator[Case]:
    """Time `recipe` on a stack of one size, the best case for libraries of batch operations."""
    even = replace(work, size=recipe.size).of_one_size()
    height, width, _ = even.photos[0].shape
    title = f"{recipe.title}, {even.size} px: from a stack of {height}x{width} photos"
    yield Case(title, everyone(recipe, even), len(even.photos), section=_PIPELINES)


def _layout_spread(medians: Mapping[str, float]) -> str:
    times = [seconds for name, seconds in medians.items() if name != "PIL image"]
    return f"The slowest array or tensor layout takes {max(times) / min(times):.2f}x the time of the fastest."


def layouts(work: Workload) -> Iterator[Case]:
    """Time tvdata on the same pixels in each form that decoders return."""
    forms: dict[str, list[Any]] = {
        "HWC array": work.photos,
        "Contiguous CHW tensor": [tensor.contiguous() for tensor in work.tensors()],
        "Permuted view": work.tensors(),
        "PIL image": work.pil_images(),
    }
    steps = RECIPES["basic"].tvdata
    contenders = {name: partial(tvdata_batch, steps, work, images) for name, images in forms.items()}
    title, section = f"Crop, flip and normalise in {tvdata_name(work.device)}", Section("Input layouts")
    yield Case(title, contenders, len(work.photos), remark=_layout_spread, section=section)


_RECIPES = {name: partial(pipeline, recipe) for name, recipe in RECIPES.items()}

SUITES: dict[str, dict[str, Suite]] = {
    "cpu": {
        "files": loading.files,
        "cores": loading.cores,
        **_RECIPES,
        "stacked": partial(stacked, RECIPES["basic"]),
        "mosaic": mosaic,
        "masks": masks,
        "clips": clips,
        "videos": videos,
        "small": small,
        "elastic": elastic,
        "operations": operations,
        "albumentations": converted,
        "jpeg": loading.jpeg,
        "gil": gil,
        "cache": loading.cache,
        "remote": remote,
        "calls": calls,
        "threads": loading.threads,
        "first-batch": loading.first_batch,
        "scenes": scenes,
        "frames": frames,
        "layouts": layouts,
        "startup": startup,
    },
    # The suites with targets come first, so that a run that is cut short has saved them.
    "cuda": {
        "basic": _RECIPES["basic"],
        "training": training,
        "on-device": gpu.on_device,
        **_RECIPES,
        "decoding": gpu.decoding,
        "layouts": layouts,
        "startup": startup,
    },
}
