"""A YOLO dataset's description: where a split's images are, and what the classes are called."""

import os
from collections.abc import Iterator

import yaml

from tvdata.errors import choices
from tvdata.io import storage
from tvdata.sources._annotation_files import brief, class_name, read_lines, read_text, too_deep
from tvdata.sources._base import some
from tvdata.sources._files import image_suffixes, listing, located, walk
from tvdata.sources._warnings import WarningLog

MAX_CLASSES = 1_000_000
_VALIDATION = ("val", "valid", "validation")
_NULL = "tag:yaml.org,2002:null"


class Layout:
    """Reads the YAML as nodes of text: no tag is acted on, and a class called `no` or `007` stays so."""

    def __init__(self, root: str, file: str | None, max_depth: int, log: WarningLog) -> None:
        self._root, self._file, self._log = root, file or _find_yaml(root), log
        self._entries = self._mapping(_compose(self._file, max_depth, log)) if self._file else {}

    def _error(self, node: yaml.Node, problem: str) -> ValueError:
        return ValueError(f"'{self._file}' line {node.start_mark.line + 1}: {problem}")

    def _text(self, node: yaml.Node) -> str:
        if not isinstance(node, yaml.ScalarNode):
            raise self._error(node, "expected one value, not a list or mapping.")
        return str(node.value).strip()

    def _name(self, node: yaml.Node) -> str:
        if not (text := self._text(node)):
            raise self._error(node, "a class has an empty name. Give it one.")
        return class_name(text)

    def _texts(self, node: yaml.Node) -> list[str]:
        return [self._text(item) for item in (node.value if isinstance(node, yaml.SequenceNode) else [node])]

    def _count(self, node: yaml.Node) -> int:
        text = self._text(node)
        if not (text.isdecimal() and len(text) < 10 and int(text) <= MAX_CLASSES):
            raise self._error(node, f"{brief(text)} must be a whole number from 0 to {MAX_CLASSES}.")
        return int(text)

    def _mapping(self, node: yaml.Node) -> dict[str, yaml.Node]:
        if not isinstance(node, yaml.MappingNode):
            raise self._error(node, "expected keys such as 'train:' and 'names:'.")
        entries: dict[str, yaml.Node] = {}
        for key, value in node.value:
            if self._text(key).lower() in entries:
                raise self._error(key, f"{brief(self._text(key))} is given twice. Keep one.")
            entries[self._text(key).lower()] = value
        return {key: value for key, value in entries.items() if value.tag != _NULL and value.value}

    def count(self) -> int | None:
        """Return the YAML's number of classes, if it has one."""
        return self._count(self._entries["nc"]) if "nc" in self._entries else None

    def names(self) -> dict[int, str] | None:
        """Return the YAML's class names in order of id, if it has any. The ids may have gaps."""
        if (node := self._entries.get("names")) is None:
            return None
        if isinstance(node, yaml.MappingNode):
            names = dict(sorted((self._count(key), self._name(value)) for key, value in node.value))
            if len(names) != len(node.value):
                raise self._error(node, "names gives an id twice. Keep one.")
        elif isinstance(node, yaml.SequenceNode):
            names = dict(enumerate(map(self._name, node.value)))
        else:
            raise self._error(node, "names must be a list, as in [cat, dog], or map ids to names.")
        if (count := self.count()) not in (None, len(names), max(names) + 1):
            raise self._error(node, f"names has {len(names)} classes, but nc is {count}. Make them agree.")
        return names

    def kpt_shape(self) -> tuple[int, int]:
        """Return the number of joints in a pose dataset's rows and the numbers per joint, or zeros."""
        if (node := self._entries.get("kpt_shape")) is None:
            return 0, 0
        if not isinstance(node, yaml.SequenceNode) or len(node.value) != 2:
            raise self._error(node, "kpt_shape must be two numbers, as in [17, 3].")
        return self._count(node.value[0]), self._count(node.value[1])

    def flip_pairs(self) -> list[list[int]]:
        """Return the joints of a pose dataset that trade places in a mirror."""
        joints, numbers = self.kpt_shape()
        if not joints or numbers not in (2, 3):
            raise ValueError(
                f"'{self._file or self._root}': keypoints=True needs 'kpt_shape: [17, 3]' in the YAML, with "
                "the number of joints, and 2 or 3 numbers per joint."
            )
        if (node := self._entries.get("flip_idx")) is None:
            if joints > 1:
                self._log.note(
                    "the YAML has no flip_idx, so a flip swaps no joints. If none has a side, write "
                    "flip_idx: [0, 1, ...] in order."
                )
            return []
        mirrors = list(map(self._count, node.value)) if isinstance(node, yaml.SequenceNode) else []
        if sorted(mirrors) != list(range(joints)):
            raise self._error(node, f"flip_idx must list each joint from 0 to {joints - 1} once.")
        for joint, mirror in enumerate(mirrors):
            if mirrors[mirror] != joint:
                raise self._error(node, f"flip_idx takes joint {joint} to {mirror}, but not back. Pair them.")
        return [[joint, mirror] for joint, mirror in enumerate(mirrors) if joint < mirror]

    def images(self, split: str | None, suffixes: tuple[str, ...]) -> Iterator[str]:
        """Yield the paths of a split's images."""
        for place in self._places(split):
            if storage.isdir(place):
                yield from (os.path.join(place, path) for path in walk(place, suffixes))
                continue
            if place.lower().endswith(image_suffixes(None)):
                yield place
                continue
            for where, line in read_lines(place, self._log):
                path = _locate(line.strip('"'), [os.path.dirname(place), self._root])
                if path is None or not storage.isfile(path):
                    raise FileNotFoundError(f"{where}: image {line[:200]!r} not found. Correct the path.")
                yield path

    def _places(self, split: str | None) -> Iterator[str]:
        """Yield the folders, images and list files that make up a split."""
        if split is None:
            yield _locate("images", [self._root]) or self._root
            return
        spellings = [split, *_VALIDATION] if split in _VALIDATION else [split]
        node = next((self._entries[key.lower()] for key in spellings if key.lower() in self._entries), None)
        if node is None:
            forms = (
                form.format(name) for name in spellings for form in ("images/{}", "{}/images", "{}.txt", "{}")
            )
            if found := next(filter(None, (_locate(form, [self._root]) for form in forms)), None):
                yield found
                return
            known = [key for key in ("train", *_VALIDATION, "test") if key in self._entries]
            known = known or listing(_locate("images", [self._root]) or self._root, ())[0]
            raise FileNotFoundError(
                f"'{self._file or self._root}' has no split {split!r}. "
                f"{choices(split, known) + ' ' if known else ''}split=None takes every image."
            )
        bases = [self._root]
        if "path" in self._entries:
            base = _locate(self._text(self._entries["path"]), [self._root, *storage.parents(self._root)[:1]])
            bases = [base, *bases] if base and base != self._root else bases
        for entry in self._texts(node):
            if not entry or (found := _locate(entry, bases)) is None:
                problem = f"{entry[:200]!r} is not under {some(bases)}. Correct it, or set 'path:'."
                raise FileNotFoundError(str(self._error(node, problem)))
            yield found


def _locate(path: str, bases: list[str]) -> str | None:
    """Return an existing path. Roboflow writes an extra `../` before paths, and Darknet a `data/`."""
    path = os.path.expanduser(path.replace("\\", "/").replace("\0", "?"))
    forms = (path, path.removeprefix("../"), path.removeprefix("data/"))
    tidy = [path] if storage.is_remote(path) else map(os.path.normpath, forms)
    candidates = (storage.normal(located(base, form)) for form in tidy for base in bases)
    return next(filter(storage.exists, candidates), None)


def _find_yaml(root: str) -> str | None:
    files = listing(root, (".yaml", ".yml"))[1]
    usual = [name for name in files if os.path.splitext(name)[0] in ("data", "dataset")] or files
    if len(usual) > 1:
        raise ValueError(f"'{root}' holds several YAML files: {some(usual)}. Give the path of one.")
    return os.path.join(root, usual[0]) if usual else None


def _compose(file: str, max_depth: int, log: WarningLog) -> yaml.Node:
    class Loader(yaml.SafeLoader):
        depth = 0

        def get_event(self) -> yaml.Event:
            event: yaml.Event = super().get_event()  # type: ignore[no-untyped-call]
            self.depth += isinstance(event, yaml.CollectionStartEvent)
            self.depth -= isinstance(event, yaml.CollectionEndEvent)
            if self.depth > max_depth:
                raise too_deep(f"'{file}'", max_depth)
            return event

    try:
        node: yaml.Node | None = yaml.compose(read_text(file, log).replace("\xa0", " "), Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(
            f"'{file}' line {line}: not valid YAML ({error.problem}). "
            "Remove what is not YAML, indent with spaces, and write paths with /."
        ) from None
    except (yaml.YAMLError, RecursionError, OverflowError) as error:
        raise ValueError(f"'{file}' cannot be parsed as YAML: {error}") from None
    if node is None:
        raise ValueError(f"'{file}' is empty. It needs 'train:' and 'names:'.")
    return node
