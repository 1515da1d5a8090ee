"""The suites that `--only` names. Each is a function from the workload to its cases."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from benchmarks.contenders import everyone, tvdata_batch, tvdata_name, tvdata_rendering
from benchmarks.harness import Case, cuda_events, self_timed
from benchmarks.recipes import RECIPES, Recipe
from benchmarks.startup import in_fresh_process
from benchmarks.workload import Workload


def pipeline(recipe: Recipe, work: Workload) -> Iterator[Case]:
    """Time `recipe` in every library on photos as they come, and on a GPU tvdata's rendering alone."""
    work = replace(work, size=recipe.size, targets=recipe.targets)
    title, count = f"{recipe.title}, {work.size} px", len(work.photos)
    given = "decoded photos and generated targets" if recipe.targets else "decoded photos"
    yield Case(f"{title}: {given} on the host", everyone(recipe, work), count)
    if work.device.type == "cuda":
        rendering = {tvdata_name(work.device): partial(tvdata_rendering, recipe.tvdata, work)}
        yield Case(f"{title}: rendering alone, by CUDA events", rendering, count, cuda_events)


def stacked(recipe: Recipe, work: Workload) -> Iterator[Case]:
    """Time `recipe` on a stack of one size, the best case for libraries of batch operations."""
    even = replace(work, size=recipe.size).of_one_size()
    height, width, _ = even.photos[0].shape
    title = f"{recipe.title}, {even.size} px: {height}x{width} photos, tensors already stacked on the device"
    yield Case(title, everyone(recipe, even), len(even.photos))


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
    title = f"Input layouts: {tvdata_name(work.device)}"
    yield Case(title, contenders, len(work.photos), remark=_layout_spread)


def startup(work: Workload) -> Iterator[Case]:
    """Time a second start. The warm-up is the first, and leaves the compiled kernels on disk."""
    contenders = {tvdata_name(work.device): lambda: partial(in_fresh_process, work.device)}
    yield Case("Second start: extra time of a fresh process's first batch", contenders, clock=self_timed)


SUITES: dict[str, Callable[[Workload], Iterator[Case]]] = {
    **{name: partial(pipeline, recipe) for name, recipe in RECIPES.items()},
    "stacked": partial(stacked, RECIPES["basic"]),
    "layouts": layouts,
    "startup": startup,
}
