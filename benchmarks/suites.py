"""The suites that `--only` names. Each is a function from the workload to its cases."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from benchmarks import gpu, loading
from benchmarks.contenders import everyone, tvdata_batch, tvdata_name, tvdata_rendering
from benchmarks.frames import frames
from benchmarks.harness import Case, Section, cuda_events, self_timed
from benchmarks.operations import operations
from benchmarks.recipes import RECIPES, Recipe
from benchmarks.startup import in_fresh_process
from benchmarks.workload import Workload

Suite = Callable[[Workload], Iterator[Case]]

_PIPELINES = Section(
    "Decoded photos to a normalised batch",
    "Masks and boxes are generated. A cell is empty where the library lacks a step. Kornia's RandAugment "
    "has its own list of operations, and picks from it once a batch, not once a sample.",
)
_RENDERING = Section("Rendering alone", "The packed batch is on the device already. Timed by CUDA events.")


def pipeline(recipe: Recipe, work: Workload) -> Iterator[Case]:
    """Time `recipe` in every library on photos as they come, and on a GPU tvdata's rendering alone."""
    work = replace(work, size=recipe.size, targets=recipe.targets)
    title, count = f"{recipe.title}, {work.size} px", len(work.photos)
    on_cpu = work.device.type == "cpu"
    yield Case(title, everyone(recipe, work), count, section=_PIPELINES, goals=recipe.goals if on_cpu else ())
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


def startup(work: Workload) -> Iterator[Case]:
    """Time a second start. The warm-up is the first, and leaves the compiled kernels on disk."""
    contenders = {tvdata_name(work.device): lambda: partial(in_fresh_process, work.device)}
    section = Section("Second start", "The compiled kernels are on disk already.")
    yield Case("Extra time of a fresh process's first batch", contenders, clock=self_timed, section=section)


_RECIPES = {name: partial(pipeline, recipe) for name, recipe in RECIPES.items()}

SUITES: dict[str, dict[str, Suite]] = {
    "cpu": {
        **_RECIPES,
        "stacked": partial(stacked, RECIPES["basic"]),
        "operations": operations,
        "jpeg": loading.jpeg,
        "cache": loading.cache,
        "threads": loading.threads,
        "frames": frames,
        "layouts": layouts,
        "startup": startup,
    },
    "cuda": {
        **_RECIPES,
        "on-device": gpu.on_device,
        "decoding": gpu.decoding,
        "training": gpu.training,
        "layouts": layouts,
        "startup": startup,
    },
}
