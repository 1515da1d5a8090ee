"""Putting a planned batch together: its pictures, finished targets and everything else."""

from typing import Any

import numpy as np
import torch

from tvdata.errors import choices
from tvdata.fields import INSTANCE_KINDS
from tvdata.packing.batch import Picture, SoftLabel
from tvdata.packing.contents import Contents
from tvdata.packing.placement import Settings
from tvdata.plan import polygons
from tvdata.plan.instances import Instances
from tvdata.plan.program import Route
from tvdata.plan.state import Draft
from tvdata.samples import kept, targets
from tvdata.samples.columns import Column


def leaves(draft: Draft) -> list[Draft]:
    """Return the drafts that are rendered: the views of `draft`, or itself."""
    return [view for views in draft.views.values() for view in views] or [draft]


def is_plain(draft: Draft) -> bool:
    """Tell whether rendering takes nothing but resizes."""
    return all(step.plain for leaf in leaves(draft) for s in leaf.segments for step in s.passes)


class Packing:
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

    def tree(self, draft: Draft) -> dict[str, Any]:
        routes = [Route(leaf) for leaf in leaves(draft)]
        for route in routes:
            route.draft.require_one_size("A batch")
            self._check_keys(route.draft)
        pictures = {key: each.fetch(routes, self._settings) for key, each in self._contents.pixels.items()}
        batches = iter(
            self._batch(route.draft, {key: self._shipped(each[number]) for key, each in pictures.items()})
            for number, route in enumerate(routes)
        )
        if not draft.views:
            return next(batches)
        views = {name: [next(batches) for _ in drafts] for name, drafts in draft.views.items()}
        return self._batch(draft, None) | {"views": views}

    def _check_keys(self, draft: Draft) -> None:
        steps: list[Any] = [*draft.channels, *(s.call for s in draft.segments if s.call)]
        steps += [step for s in draft.segments for each in s.passes for step in (*each.ops, *each.filters)]
        images = [column.key for column in self._contents.of_kind("image")]
        for key in {key for step in steps for key in step.keys or ()} - set(images):
            raise ValueError(f"keys= names {key!r}, which is not an image field. {choices(key, images)}")

    def _shipped(self, picture: Picture) -> Picture:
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

    def _batch(self, draft: Draft, pictures: dict[str, Picture] | None) -> dict[str, Any]:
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
                    shares = add(draft.shares.astype(np.float32))
                    batch[key] = SoftLabel(batch[key], add(draft.partners), shares, classes)
            elif pictures is not None:
                batch[key] = pictures.get(key) or add(_padded(self._values(column, draft.instances), draft))
        if pictures is not None and contents.of_kind(*INSTANCE_KINDS):
            batch["instance_valid"] = add(_padded(np.ones(len(draft.instances), bool), draft))
        batch["tvdata"] = {
            "index": add(contents.indices),
            "filler": add(self._filler),
            "size": add(draft.content_size),
            "original_size": add(contents.original_size),
            "to_original": add(np.linalg.inv(draft.forward).astype(np.float32)),
        }
        if pairs := next((c.field.flip_pairs for c in contents.columns if c.field.flip_pairs), None):
            batch["tvdata"]["flip_pairs"] = add(np.tile(np.array(pairs, np.int64), (draft.count, 1, 1)))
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


def _padded(values: np.ndarray, draft: Draft) -> np.ndarray:
    places = draft.instances.places()
    padded = np.zeros((draft.count, places.max(initial=-1) + 1, *values.shape[1:]), values.dtype)
    padded[draft.instances.owner, places] = values
    return padded
