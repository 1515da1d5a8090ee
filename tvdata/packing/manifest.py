"""Putting a planned batch together: its pictures, finished targets and everything else."""

from typing import Any

import numpy as np
import torch

from tvdata.errors import choices
from tvdata.fields import INSTANCE_KINDS
from tvdata.packing.batch import RenderJob, SoftLabel
from tvdata.packing.contents import Contents
from tvdata.packing.placement import Settings
from tvdata.plan import polygons
from tvdata.plan.instances import Instances
from tvdata.plan.program import MergedPlan
from tvdata.plan.state import PlanState
from tvdata.samples import kept, targets
from tvdata.samples.columns import Column


def leaves(state: PlanState) -> list[PlanState]:
    """Return the states that are rendered: the views of `state`, or itself."""
    return [view for views in state.views.values() for view in views] or [state]


def is_plain(state: PlanState) -> bool:
    """Tell whether rendering takes nothing but resizes."""
    return all(step.plain for leaf in leaves(state) for s in leaf.segments for step in s.passes)


class ManifestBuilder:
    """Builds the tree of a packed batch.

    Args:
        filler: (B,) which samples only even out a batch.
        classes: The length of soft labels, 0 if it is not known, or `None` for a pipeline that cannot mix.
    """

    def __init__(
        self, contents: Contents, settings: Settings, filler: np.ndarray, classes: int | None
    ) -> None:
        self._contents, self._settings, self._cargo = contents, settings, settings.cargo
        self._filler, self._classes = filler, classes
        self._kept = {c.key: kept.collate(c.values, self._cargo.add) for c in contents.of_kind("keep")}
        self._labels = {column.key: self._label(column) for column in contents.of_kind("label")}

    def tree(self, state: PlanState) -> dict[str, Any]:
        routes = [MergedPlan(leaf) for leaf in leaves(state)]
        for route in routes:
            route.state.require_one_size("A batch")
            self._check_keys(route.state)
        pictures = {key: each.fetch(routes, self._settings) for key, each in self._contents.pixels.items()}
        batches = iter(
            self._batch(route.state, {key: self._shipped(each[number]) for key, each in pictures.items()})
            for number, route in enumerate(routes)
        )
        if not state.views:
            return next(batches)
        views = {name: [next(batches) for _ in states] for name, states in state.views.items()}
        return self._batch(state, None) | {"views": views}

    def _check_keys(self, state: PlanState) -> None:
        steps: list[Any] = [*state.channels, *(s.call for s in state.segments if s.call)]
        steps += [step for s in state.segments for each in s.passes for step in (*each.ops, *each.filters)]
        images = [column.key for column in self._contents.of_kind("image")]
        for key in {key for step in steps for key in step.keys or ()} - set(images):
            raise ValueError(f"keys= names {key!r}, which is not an image field. {choices(key, images)}")

    def _shipped(self, picture: RenderJob) -> RenderJob:
        program = picture.program
        program.grids = self._cargo.add(program.grids)
        for stage in program.stages:
            if stage.call:
                stage.called = self._cargo.add(stage.call.mask)
            for launch in stage.launches:
                launch.uploaded = self._cargo.add(launch.floats), self._cargo.add(launch.ints)
        return picture

    def _label(self, column: Column) -> tuple[Any, int]:
        """Return a label field's values, and how many classes its soft form has."""
        labels, classes = targets.read_labels(column), self._classes
        if labels.ndim == 2 or classes is None:
            return self._cargo.add(labels), labels.shape[-1]
        if not classes:
            raise ValueError(
                f"Mixing turns {column.key!r} into (B, classes) vectors, but the number of classes is not "
                "known. Give the mixing transform num_classes=."
            )
        if not isinstance(labels, torch.Tensor):
            for row in np.flatnonzero((labels < 0) | (labels >= classes))[:1]:
                problem = f"{labels[row]} is not one of {classes} classes counted from 0. Check num_classes."
                raise column.located(row, ValueError(problem))
        return self._cargo.add(labels), classes

    def _batch(self, state: PlanState, pictures: dict[str, RenderJob] | None) -> dict[str, Any]:
        """Return one batch's tree. Without `pictures` it has no spatial or instance fields."""
        add, contents = self._cargo.add_array, self._contents
        batch: dict[str, Any] = {}
        for column in contents.columns:
            key, kind = column.key, column.field.kind
            if kind == "keep":
                batch[key] = self._kept[key]
            elif kind == "label":
                batch[key], classes = self._labels[key]
                if self._classes is not None:
                    shares = add(state.shares.astype(np.float32))
                    batch[key] = SoftLabel(batch[key], add(state.partners), shares, classes)
            elif pictures is not None:
                batch[key] = pictures.get(key) or add(_padded(self._values(column, state.instances), state))
        if pictures is not None and contents.of_kind(*INSTANCE_KINDS):
            batch["instance_valid"] = add(_padded(np.ones(len(state.instances), bool), state))
        batch["tvdata"] = {
            "index": add(contents.indices),
            "filler": add(self._filler),
            "size": add(state.content_size),
            "original_size": add(contents.original_size),
            "to_original": add(np.linalg.inv(state.forward).astype(np.float32)),
        }
        if pairs := next((c.field.flip_pairs for c in contents.columns if c.field.flip_pairs), None):
            batch["tvdata"]["flip_pairs"] = add(np.tile(np.array(pairs, np.int64), (state.count, 1, 1)))
        # Lightning's `self.log` takes the batch size from the first tensor, and warns of text after it.
        text = {key: value for key, value in batch.items() if _is_text(value)}
        return text | {key: batch[key] for key in pictures or ()} | batch

    def _values(self, column: Column, instances: Instances) -> np.ndarray:
        if column.field.kind == "boxes":
            return polygons.enclose(instances.outlines[column.key]).astype(np.float32)
        if column.field.kind == "per_instance":
            return np.asarray(self._contents.flat[column.key][instances.source])
        points = instances.points[column.key].astype(np.float32)
        for pair in column.field.flip_pairs if len(points) else ():
            joints = np.ix_(np.flatnonzero(instances.mirrored), np.array(pair))
            points[joints] = points[joints][:, ::-1]
        return points


def _is_text(node: Any) -> bool:
    if isinstance(node, dict | list):
        return all(map(_is_text, node.values() if isinstance(node, dict) else node))
    return isinstance(node, str)


def _padded(values: np.ndarray, state: PlanState) -> np.ndarray:
    places = state.instances.places()
    padded = np.zeros((state.count, places.max(initial=-1) + 1, *values.shape[1:]), values.dtype)
    padded[state.instances.owner, places] = values
    return padded
