"""Converts Albumentations' pipelines. Steps are known by their class's name, so it is not imported."""

import inspect
import warnings
from typing import Any

from tvdata import arguments
from tvdata.plan.transform import Transform
from tvdata.transforms._albumentations import rules, settings
from tvdata.transforms._albumentations.containers import FilterBoxes, SomeOf
from tvdata.transforms._albumentations.reading import Arguments, Context
from tvdata.transforms._containers import Compose, RandomChoice
from tvdata.transforms._torchvision import Normalization

_SEQUENCES = {"Compose", "Sequential", "ReplayCompose"}
_ENDINGS = {"Normalize", "ToFloat", "ToTensorV2"}
_AS_IT_IS = "To run any step unconverted in the loader, put PerSample(step) first in the list."


def from_albumentations(
    compose: Any, *, max_value: float | None = None
) -> tuple[list[Transform], Normalization | None]:
    """Convert an Albumentations pipeline into tvdata's transforms and its `normalize` setting.

        transforms, normalize = T.from_albumentations(A.Compose([A.RandomCrop(256, 256), A.Normalize()]))
        pipeline = tvdata.Pipeline(transforms, normalize=normalize)

    Each step keeps its probability and the distribution of its parameters. The filters of `bbox_params` and
    the `fill_mask` of pads and warps carry over. One warning lists everything that tvdata will do
    differently.

    Args:
        compose: A `Compose` or another container, a single transform, or a list of them.
        max_value: The value of white in the images that the pipeline was written for. By default it is 255,
            unless the pipeline's `ToFloat` says otherwise. If it is not the usual white of the images' dtype,
            declare it as the field's `max_value` in `fields` too.

    Returns:
        A list of transforms, and `{"mean": ..., "std": ...}` or `None`.

    Raises:
        ValueError: If steps or arguments have no equivalent. The message names each, with the remedy.
    """
    converter = _Converter(compose, max_value)
    transforms = converter.pipeline()
    if converter.problems:
        listed = "".join(f"\n- {problem}" for problem in converter.problems)
        raise ValueError(f"from_albumentations cannot convert:{listed}\n{_AS_IT_IS}")
    if notes := converter.context.notes:
        listed = "".join(f"\n- {note}" for note in notes)
        warnings.warn(f"The converted pipeline differs from Albumentations' own:{listed}", stacklevel=2)
    return transforms, converter.context.normalize


def _name(step: Any) -> str | None:
    """Return the name of one of Albumentations' own classes, and `None` for any other."""
    return type(step).__name__ if type(step).__module__.startswith("albumentations.") else None


def _why_unknown(step: Any) -> str:
    if isinstance(step, type):
        return f"it is the class {step.__name__} itself. Make an instance of it."
    if isinstance(step, Transform):
        return "it is a tvdata transform already. Add it to the converted list."
    if type(step).__module__.startswith("torchvision."):
        return "it is one of torchvision's transforms. Use from_torchvision."
    if _name(step):
        return "tvdata has no such step."
    return "it is not one of Albumentations' own classes, so tvdata cannot tell what it does."


def _one(steps: list[Transform]) -> Transform:
    return steps[0] if len(steps) == 1 else Compose(steps)


def _by_chance(steps: list[Transform], p: float) -> list[Transform]:
    if p >= 1 or not steps:
        return steps
    if len(steps) == 1 and steps[0].p == 1 and "p" in inspect.signature(type(steps[0])).parameters:
        steps[0].p = p
        return steps
    return [Compose(steps, p)]


class _Converter:
    """Walks a pipeline in order, and collects every reason why it cannot be converted."""

    def __init__(self, compose: Any, max_value: float | None) -> None:
        self.compose, self.problems = compose, list[str]()
        self.listed = list(compose) if isinstance(compose, list | tuple) else None
        everything = [step for each in self.listed or [compose] for step in settings.steps(each)]
        self.names = {_name(step) for step in everything}
        # The outermost `Compose` decides how all targets are read.
        self.outer = next((step for step in everything if _name(step) in ("Compose", "ReplayCompose")), None)
        targets = {key: each.params for key, each in getattr(self.outer, "processors", {}).items()}
        scales = [step.max_value for step in everything if _name(step) == "ToFloat" and step.max_value]
        self.knows_white = max_value is not None or "ToFloat" in self.names
        white = next(iter(scales), 255) if max_value is None else arguments.positive("max_value", max_value)
        self.context = Context(white, targets)
        # A plain `ToFloat` divides by the white of any dtype, as tvdata does.
        matters = max_value is not None or scales or ("Normalize" in self.names and not self.knows_white)
        self.white = white if matters else None
        self.boxes = targets.get("bboxes")
        self.checks_each_step = bool(self.boxes and self.boxes.check_each_transform)

    def pipeline(self) -> list[Transform]:
        if self.listed is None:
            steps = self._convert(self.compose, "", certain=True)
        else:
            steps = self._sequence(self.listed, "", certain=True)
        if not self.checks_each_step:
            steps = self._filtered(steps)
        self._note_settings()
        kinds, fills = settings.declared_kinds(self.outer), sorted(self.context.fill_mask)
        if not (kinds or fills or self.white or self.names & rules.GEOMETRY.keys()):
            return steps
        form, erases = settings.box_format(self.outer), self.context.erases_masks
        return [settings.AlbumentationsSettings(kinds, form, fills, self.white, erases), *steps]

    def _note_settings(self) -> None:
        notes, points = self.context.notes, self.context.targets.get("keypoints")
        if (seed := getattr(self.outer, "seed", None)) is not None:
            notes.append(f"seed={seed} is not used. Give the DataModule or Pipeline its seed.")
        if "ReplayCompose" in self.names or getattr(self.outer, "save_applied_params", False):
            notes.append("the drawn parameters are not saved. The same seed, epoch and index repeat them.")
        if "ToTensorV2" in self.names and not self.names & {"Normalize", "ToFloat"}:
            notes.append("without Normalize, images come out as floats in 0..1, and not in their own range.")
        if points and points.format != "xy":
            self.problems.append(
                f"keypoint_params: format={points.format!r} has no equivalent. tvdata's keypoints are x, y "
                "and a visibility, so use format='xy'."
            )
        if points and not points.remove_invisible:
            notes.append("keypoint_params: keypoints that leave the view stay, but get visibility 0.")

    def _filtered(self, steps: list[Transform]) -> list[Transform]:
        names = ("min_area", "min_width", "min_height", "min_visibility", "max_accept_ratio")
        if not self.boxes or not any(limits := [getattr(self.boxes, name, None) for name in names]):
            return steps
        area, width, height, visibility, ratio = limits
        return [FilterBoxes(steps, area or 0, width or 0, height or 0, visibility or 0, ratio)]

    def _sequence(self, steps: Any, place: str, certain: bool) -> list[Transform]:
        transforms = []
        for number, step in enumerate(steps):
            transforms += self._convert(step, f"{place}[{number}]", certain)
            if number == 0 and self.checks_each_step and _name(step) not in rules.GEOMETRY:
                transforms += self._filtered([])  # Boxes that are too small from the start go here.
        return transforms

    def _convert(self, step: Any, place: str, certain: bool, forced: bool = False) -> list[Transform]:
        """Return a step's transforms.

        Args:
            certain: Whether every sample comes to this step.
            forced: Whether its container has chosen it, which overrides its own probability.
        """
        name, label = _name(step), type(step).__name__
        label = f"step {place} ({label})" if place else label
        try:
            if name is None:
                raise ValueError(_why_unknown(step))
            p = 1.0 if forced and step.p > 0 else step.p
            if name in _SEQUENCES:
                return _by_chance(self._sequence(step.transforms, place, certain and p >= 1), p) if p else []
            if name in ("OneOf", "OneOrOther", "SomeOf", "RandomOrder"):
                return self._choice(name, step, place, p)
            if p == 0:
                return []
            read = Arguments(step, label, self.context)
            if name in _ENDINGS:
                self._end(name, read, certain and p >= 1)
                steps = []
            else:
                steps = self._step(name, step, read, p)
            read.finish()
        except (TypeError, ValueError) as error:
            self.problems.append(f"{label}: {error}")
            return []
        return steps

    def _choice(self, name: str, step: Any, place: str, p: float) -> list[Transform]:
        forces = name in ("OneOf", "OneOrOther")
        children = [
            _one(self._convert(child, f"{place}[{number}]", False, forces))
            for number, child in enumerate(step.transforms)
        ]
        if not children:
            return []
        if name == "OneOf":
            return _by_chance([RandomChoice(children, step.transforms_ps)], p)
        if name == "OneOrOther":
            return [RandomChoice([children[0], children[-1]], [step.p, 1 - step.p])]
        # These keep their own probability even when a `OneOf` has chosen them.
        return [SomeOf(children, step.n, step.replace, name == "RandomOrder", step.p)]

    def _step(self, name: str, step: Any, read: Arguments, p: float) -> list[Transform]:
        if name not in rules.RULES:
            raise ValueError(_why_unknown(step))
        if self.context.normalize and name in rules.COLOUR:
            raise ValueError("it follows Normalize, which in tvdata comes last. Move it before Normalize.")
        made = rules.RULES[name](read)
        steps = _by_chance(made if isinstance(made, list) else [made], p)
        return self._filtered(steps) if self.checks_each_step and name in rules.GEOMETRY else steps

    def _end(self, name: str, read: Arguments, certain: bool) -> None:
        """Follow a step that only changes the scale or the type of values."""
        context = self.context
        if name == "ToTensorV2":
            read.settled("transpose_mask")  # Batches have their channels first.
            return
        if not certain:
            raise ValueError("it changes the scale of values by chance. Put it at the end, with p=1.")
        if context.normalize:
            raise ValueError("the images are normalised already. Keep one Normalize, at the end.")
        if name == "ToFloat":
            context.white /= read.max_value or context.white
            if context.white != 1:
                raise ValueError(
                    "its max_value is not the white of the images. Give it and from_albumentations the same "
                    "max_value."
                )
            return
        read.require("normalization", "standard")
        if read.max_pixel_value != 255 and not self.knows_white:
            raise ValueError(
                f"max_pixel_value={read.max_pixel_value:g} does not tell which value is white. "
                "Give from_albumentations max_value: 255 for 8 bits, 65535 for 16 bits or 1 for floats."
            )
        scale = read.max_pixel_value / context.white
        context.normalize = {
            key: [value * scale for value in arguments.numbers(key, getattr(read, key))]
            for key in ("mean", "std")
        }
