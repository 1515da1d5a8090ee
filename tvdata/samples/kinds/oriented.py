"""The kind `oriented_boxes`: rectangles at any angle, which travel through a plan as their corners."""

from typing import Any

import numpy as np
import torch

from tvdata.fields import Field
from tvdata.plan import matrices, oriented
from tvdata.plan.instances import Instances
from tvdata.samples import tv
from tvdata.samples.findings import Check
from tvdata.samples.kinds.base import Context, WayBack
from tvdata.samples.kinds.instances import InstanceColumn, read_coordinates
from tvdata.samples.values import Ragged


class OrientedBoxesColumn(InstanceColumn):
    """Its rows become centre x, centre y, width, height and degrees counter-clockwise."""

    def read(self) -> None:
        listed = self.values if isinstance(self.values, list) else [self.values]
        forms = np.array(self.map(lambda value: tv.box_format(value, self.field), listed))
        super().read()
        given, owner = self.flat, np.repeat(np.arange(len(self.counts)), self.counts)
        forms = np.broadcast_to(forms, len(self.counts))[owner]
        has_angle = given.shape[1:] == (5,)
        self._may_be_radians = has_angle and not (forms != "").any() and not isinstance(self.values, Ragged)
        for row in np.flatnonzero((forms != "") & ((forms == "xyxyxyxy") == has_angle))[:1]:
            problem = f"its format is {str(forms[row])!r}, but a box has {given[0].size} numbers. Correct it."
            raise self.located(owner[row], ValueError(problem))
        for row in np.flatnonzero(~np.isfinite(given).all(tuple(range(1, given.ndim))))[:1]:
            problem = f"{given[row].tolist()} is not an oriented box. Leave out boxes with NaN or infinity."
            raise self.located(owner[row], ValueError(problem))
        if not has_angle:
            self.flat = oriented.around(given.reshape(-1, 4, 2))
            return
        self.flat = given.copy()
        if (by_corner := forms == "xywhr").any():
            # The third corner lies as far beyond the centre as the first lies before it.
            self.flat[by_corner, :2] = oriented.corners(given[by_corner])[:, 2]
        self.flat[:, 2:4] = np.abs(given[:, 2:4])

    def _read(self, value: Any) -> np.ndarray:
        boxes = read_coordinates(value)
        if not boxes.size:
            return np.zeros((0, 5))
        boxes = np.atleast_2d(boxes)
        if boxes.shape[1:] not in ((5,), (8,), (4, 2)):
            raise ValueError(
                "oriented boxes are (n, 5), as centre x, centre y, width, height and degrees, or corners as "
                f"(n, 8) or (n, 4, 2), not shape {boxes.shape}. Put a column of classes under 'labels'."
            )
        return boxes

    def move_into(self, areas: np.ndarray) -> None:
        self.flat = np.hstack([self.flat[:, :2] - areas[:, :2], self.flat[:, 2:]])

    def corners(self) -> np.ndarray:
        """Return the (n, 4, xy) corners. A box without area is a dot, and so is dropped."""
        boxes = self.flat.copy()
        boxes[(boxes[:, 2:4] < 1e-4).any(1), 2:4] = 0
        return oriented.corners(boxes)

    def review(self, row: int, context: Context) -> bool:
        boxes = self.of_sample(row)
        if self._may_be_radians and (angles := np.abs(boxes[:, 4])).any():
            problem = (
                f"{self.key!r} has only angles within about ±3.14, but they are read as degrees "
                "counter-clockwise. If they are radians, convert them. If not, give its 'format' in fields."
            )
            small = bool(angles.max() < 3.15 and (angles % 1).any())
            context.findings.count(Check(problem, 0.9, 4), small, int(self.indices[row]))
        return self._review_pixels(boxes[:, :4], row, context)

    def _after(self, instances: Instances) -> np.ndarray:
        given = self.flat[instances.source, 4]
        boxes = oriented.near(instances.oriented(self.key), np.where(instances.mirrored, -given, given))
        return boxes.astype(np.float32)

    @staticmethod
    def to_original(value: torch.Tensor, way: WayBack) -> torch.Tensor:
        if value.numel() and value.shape[-1] != 5:
            raise ValueError(
                "Predicted oriented boxes must be (n, 5), as centre x, centre y, width, height and degrees, "
                f"not shape {tuple(value.shape)}."
            )
        if (form := tv.box_format(value, Field("oriented_boxes"))) not in ("", "cxcywhr"):
            raise ValueError(f"Its format is {form.upper()}. Convert it to CXCYWHR first.")
        boxes = value.detach().cpu().double().reshape(-1, 5).numpy()
        quads = matrices.project(way.matrix.numpy()[None], oriented.corners(boxes))
        boxes = oriented.near(oriented.fit(quads, quads), boxes[:, 4] * float(way.matrix.det().sign()))
        return torch.from_numpy(boxes).float().to(value.device)
