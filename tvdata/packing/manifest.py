"""Putting a planned batch together: its render jobs, finished targets and everything else."""

from typing import Any

import numpy as np

from tvdata.errors import choices
from tvdata.packing.batch import RenderJob
from tvdata.packing.masks import mask_jobs
from tvdata.packing.pixels import render_jobs
from tvdata.packing.placement import Placement
from tvdata.plan import matrices
from tvdata.plan.program import MergedPlan
from tvdata.plan.state import PlanState
from tvdata.samples import declarations
from tvdata.samples.batch import Planned
from tvdata.samples.kinds.base import Output
from tvdata.samples.kinds.image import ImageColumn
from tvdata.samples.kinds.instances import padded
from tvdata.samples.kinds.masks import InstanceMasksColumn
from tvdata.samples.kinds.pixels import PixelColumn


class ManifestBuilder:
    """Builds the tree of a packed batch.

    Args:
        filler: (B,) which samples only even out a batch.
    """

    def __init__(self, planned: Planned, placement: Placement, output: Output, filler: np.ndarray) -> None:
        self._planned, self._samples = planned, planned.samples
        self._placement, self._output, self._filler = placement, output, filler

    def tree(self) -> dict[str, Any]:
        state = self._planned.state
        plans = self._merged(state, "A batch")
        own = {key: self._merged(each, f"A batch's {key!r}") for key, each in self._planned.own.items()}
        jobs = {
            column.key: self._jobs(column, own.get(column.key, plans))
            for column in self._samples.of(PixelColumn)
        }
        batches = iter(
            self._batch(
                plan.state,
                {key: self._with_tables(each[number]) for key, each in jobs.items()},
                {key: each[number].state for key, each in own.items()},
            )
            for number, plan in enumerate(plans)
        )
        if not state.views:
            return next(batches)
        views = {name: [next(batches) for _ in states] for name, states in state.views.items()}
        return self._batch(state, None, {}) | {"views": views}

    def _jobs(self, column: PixelColumn, plans: list[MergedPlan]) -> list[RenderJob]:
        if isinstance(column, InstanceMasksColumn):
            return mask_jobs(column, plans, self._placement, self._output)
        if column.field.stride > 1:
            plans = [MergedPlan(column.follow(plan.state)) for plan in plans]
        return render_jobs(column, plans, self._placement, self._output)

    def _merged(self, state: PlanState, purpose: str) -> list[MergedPlan]:
        """Return the plan of each view, checked."""
        plans = [MergedPlan(each) for each in state.rendered()]
        for plan in plans:
            plan.state.require_one_size(purpose)
            self._check_keys(plan.state)
        return plans

    def _check_keys(self, state: PlanState) -> None:
        steps: list[Any] = [*state.channels, *(s.call for s in state.segments if s.call)]
        steps += [step for s in state.segments for each in s.passes for step in (*each.ops, *each.filters)]
        images = [column.key for column in self._samples.of(ImageColumn)]
        for key in {key for step in steps for key in step.keys or ()} - set(images):
            raise ValueError(f"keys= names {key!r}, which is not an image field. {choices(key, images)}")

    def _with_tables(self, job: RenderJob) -> RenderJob:
        program, add = job.program, self._output.add
        program.grids = add(program.grids)
        for stage in program.stages:
            if stage.call:
                stage.called = add(stage.call.mask)
            if stage.copies:
                stage.copies.table = add(stage.copies.table)
            for launch in stage.launches:
                launch.uploaded = add(launch.floats), add(launch.ints)
        return job

    def _geometry(self, state: PlanState, original_size: np.ndarray) -> dict[str, Any]:
        add = self._output.add
        strided = any(each.field.stride > 1 for each in self._samples.of(PixelColumn))
        # Only its shape counts, which can be read without waiting for the device.
        canvas = {"canvas": add(np.zeros((state.count, 0, *state.size.max(0)), bool))} if strided else {}
        return canvas | {
            "size": add(state.content_size),
            "original_size": add(original_size),
            "to_original": add(matrices.inverse(state.forward).astype(np.float32)),
        }

    def _batch(
        self, state: PlanState, jobs: dict[str, RenderJob] | None, own: dict[str, PlanState]
    ) -> dict[str, Any]:
        """Return one batch's tree. Without `jobs` it has no spatial or instance fields.

        Args:
            own: The plans of its independent fields.
        """
        add, samples = self._output.add, self._samples
        batch: dict[str, Any] = {
            column.key: (jobs or {}).get(column.key) or column.pack(state, self._output)
            for column in samples.columns
            if jobs is not None or not column.spatial
        }
        if jobs is not None and samples.counts is not None:
            batch["instance_valid"] = add(padded(np.ones(len(state.instances), bool), state))
        batch["tvdata"] = {
            "index": add(samples.indices),
            "filler": add(self._filler),
            **self._geometry(state, samples.original_size),
        }
        if own:
            batch["tvdata"]["independent"] = {
                key: self._geometry(each, samples.independent[key].images.original_size)
                for key, each in own.items()
            }
        if pairs := next((c.field.flip_pairs for c in samples.columns if c.field.flip_pairs), None):
            batch["tvdata"]["flip_pairs"] = add(np.tile(np.array(pairs, np.int64), (state.count, 1, 1)))
        fields = {**samples.declared, **{column.key: column.field for column in samples.columns}}
        if (encoded := declarations.encode(fields)) is not None:
            batch["tvdata"]["fields"] = add(np.tile(encoded, (state.count, 1)))
        # Lightning's `self.log` takes the batch size from the first tensor, and warns of text after it.
        text = {key: value for key, value in batch.items() if _is_text(value)}
        return text | {key: batch[key] for key in jobs or ()} | batch


def _is_text(node: Any) -> bool:
    if isinstance(node, dict | list):
        values = node.values() if isinstance(node, dict) else node
        return set(map(type, values)) == {str} or all(map(_is_text, values))
    return isinstance(node, str)
