"""What a checkpoint records about the data, and what to say when a resumed run differs."""

from collections.abc import Mapping
from typing import Any

VERSION = 2  # Version 1 lacks `members` and `preprocessing`.
LOADER_VERSION = 1

_MAY_DIFFER = "The interrupted epoch may be cut short, repeated or not validated; later epochs are whole."
_MAY_LEAK = "Samples that were trained on may now be held out, which would flatter the metrics."
_REORDERED = "The interrupted epoch goes on in another order, so it repeats some samples and misses others."

# Key: what the user calls it, and what follows from a change.
_WATCHED = {
    "global_batch": ("batch size x world size", _MAY_DIFFER),
    "samples": ("the number of training samples", _MAY_DIFFER),
    "held_out": ("the held-out part of train", _MAY_LEAK),
    "order": ("the sampling", _REORDERED),
    "seed": ("seed", _REORDERED),
}


def check_version(state: Mapping[str, Any], newest: int = VERSION) -> None:
    """Raise a `ValueError` unless `state` is in the format that this release writes, or an earlier one."""
    if state.get("version") not in range(1, newest + 1):
        raise ValueError(
            f"The saved data state has format version {state.get('version')!r}, but this tvdata reads "
            f"up to {newest}. Resume with the release that wrote it, or load the model's weights alone."
        )


def changes(saved: Mapping[str, Any], current: Mapping[str, Any]) -> str | None:
    """Return how two states differ and what follows for a resume, or `None` if it will be exact."""
    changed = {key: wording for key, wording in _WATCHED.items() if saved[key] != current[key]}
    if not changed:
        return None
    facts = "; ".join(
        f"{name} was {saved[key]} and is now {current[key]}" for key, (name, _) in changed.items()
    )
    consequences = dict.fromkeys(consequence for _, consequence in changed.values())
    return f"Resuming is not exact: {facts}. {' '.join(consequences)}"


def moved_split(saved: Mapping[str, Any], current: Mapping[str, Any]) -> str | None:
    """Return how the held-out part has changed, as far as a state without `members` can tell."""
    if current["held_out"] in (None, saved["held_out"]):
        return None
    return f"The held-out part of train was {saved['held_out']} and is now {current['held_out']}. {_MAY_LEAK}"


def other_classes(saved: list[Any] | None, current: list[Any] | None, key: str | None = None) -> str | None:
    """Return a warning if a label, the main one or that of `key`, stands for another class than it did."""
    remedy = (
        "Make the data module with DataModule.load_from_checkpoint, which numbers the classes as they were."
        if key
        else (
            "Give the sources the classes= that training used. Pipeline.from_checkpoint(path).classes lists "
            "them."
        )
    )
    for label, (old, new) in enumerate(zip(saved or (), current or (), strict=False)):
        if str(old) != str(new):
            return (
                f"Label {label}{f' of {key!r}' if key else ''} was the class {old!r} when the checkpoint was "
                f"trained, and is now {new!r}, so the model's outputs and the labels disagree. {remedy}"
            )
    return None
