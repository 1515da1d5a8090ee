"""Images with one Pascal VOC XML file each."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

import numpy as np

from tvdata.arguments import flag, integer
from tvdata.errors import choices, one_of
from tvdata.sources._annotated import MAX_INSTANCES, Annotated, Objects
from tvdata.sources._annotation_files import MAX_DEPTH, brief, class_name, coordinate, read_lines
from tvdata.sources._files import existing_folder, image_suffixes, listing, walk
from tvdata.sources._voc_xml import parse, text_at
from tvdata.sources._warnings import WarningLog

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FLAGS = {"": 0, "0": 0, "false": 0, "unspecified": 0, "1": 1, "true": 1}
_CLASS_LIST_ROW = re.compile(r"(.*\S)\s+(?:-1|0|1)")
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?!\d{3}$)")  # 1,234 could be a thousand, and is refused


class Voc(Annotated):
    """A Pascal VOC dataset. Samples have `image`, `boxes` (xyxy) and `labels`.

    Args:
        root: The folder with `Annotations` and `JPEGImages`, or with XML files beside their images.
        split: The name of a list in `ImageSets/Main` or of a subfolder, or `None` for every XML file.
        difficult: `"keep"` or `"drop"` difficult objects, or `"flag"` them in a `difficult` field.
        one_based: Whether corners count pixels from 1, both included. By default, true for each file
            whose corners are all whole numbers above 0.
        mode: As for `ImageFolder`.
        classes: The names that labels index. By default, the sorted names that occur.
        on_size_mismatch: As for `Coco`.
        max_instances: The most objects in one image.
        max_depth: The deepest nesting in a file.

    Raises:
        FileNotFoundError: If the split, one of its XML files or one of its images is missing.
        ValueError: If a file is malformed or beyond a limit. The message names the line.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        split: str | None = "train",
        *,
        difficult: str = "keep",
        one_based: bool | None = None,
        mode: str | None = "RGB",
        classes: Iterable[str] | None = None,
        on_size_mismatch: str = "raise",
        max_instances: int = MAX_INSTANCES,
        max_depth: int = MAX_DEPTH,
    ) -> None:
        super().__init__(existing_folder("root", root), mode, on_size_mismatch)
        self.split = split
        one_of("difficult", difficult, ("keep", "drop", "flag"))
        one_based = None if one_based is None else flag("one_based", one_based)
        max_depth = integer("max_depth", max_depth, 1)
        objects = Objects(max_instances)
        layout = _Layout(self.root, split, image_suffixes(mode))
        names: dict[str, int] = {}
        flags = []
        for stem, file in layout.annotations(objects.log):
            element = document = parse(file, max_depth, objects.log)
            try:
                if document.tag != "annotation":
                    raise ValueError(f"the root is <{document.tag}>, but a VOC file has <annotation>.")
                size = (_number(side, text_at(document, "size", side) or "0") for side in ("height", "width"))
                image = objects.add_image(layout.image(stem, file, document, objects.log), *size)
                found = []
                for element in document.iter("object"):
                    found.append((element, *_read_object(element)))
                whole = all(value >= 1 and value.is_integer() for *_, box in found for value in box)
                shift = whole if one_based is None else one_based
                for element, name, hard, (left, top, right, bottom) in found:
                    label = names.setdefault(name, len(names))
                    box = (left - shift, top - shift, right, bottom)
                    if not (hard and difficult == "drop") and objects.add(
                        image, label, box, element.attrib["where"]
                    ):
                        flags.append(hard)
            except ValueError as error:
                raise ValueError(f"{element.attrib['where']}: {error}") from None
        if not objects.paths:
            raise FileNotFoundError(f"No XML files for split={split!r} in '{self.root}'. Check root=.")
        if difficult == "flag":
            self._columns["difficult"] = np.array(flags, np.int64)
            self.fields["difficult"] = "per_instance"
        layout.review(objects.paths, objects.log)
        if classes is None:
            objects.log.compare(names)
        self._keep(objects, list(names), sorted(names) if classes is None else classes)
        objects.log.warn(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.root!r}, {self.split!r})"


def _number(tag: str, text: str) -> float:
    return coordinate(f"<{tag}>", _DECIMAL_COMMA.sub(".", text))


def _read_object(element: Element) -> tuple[str, int, list[float]]:
    """Return an object's class name, whether it is difficult, and its corners as written."""
    if not (name := text_at(element, "name")):
        raise ValueError("the <object> has no <name>. Give it a class.")
    if element.find("bndbox") is None:
        raise ValueError("the <object> has no <bndbox>. Rotated boxes and polygons are not supported.")
    if (hard := _FLAGS.get(text_at(element, "difficult").lower())) is None:
        raise ValueError(f"<difficult> is {brief(text_at(element, 'difficult'))}, but must be 0 or 1.")
    return (
        class_name(name),
        hard,
        [_number(corner, text_at(element, "bndbox", corner)) for corner in _CORNERS],
    )


def _child(folder: str, *names: str) -> str | None:
    """Return the first of some subfolders that exists, whatever its case."""
    folders = {name.lower(): name for name in listing(folder, ())[0]}
    return next((os.path.join(folder, folders[name]) for name in names if name in folders), None)


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _by_stem(folder: str, suffixes: tuple[str, ...]) -> dict[str, list[str]]:
    """Map paths without their suffix to the files that have them, in the order of `suffixes`."""
    files: dict[str, list[str]] = {}
    for path in sorted(walk(folder, suffixes), key=lambda p: suffixes.index(os.path.splitext(p)[1].lower())):
        stem = _composed(os.path.splitext(path)[0].replace(os.sep, "/"))
        files.setdefault(stem, []).append(os.path.join(folder, path))
    return files


class _Layout:
    """Where a split's XML files and images are."""

    def __init__(self, root: str, split: str | None, suffixes: tuple[str, ...]) -> None:
        self._root, self._list = root, None
        if split is not None:
            sets = _child(root, "imagesets")
            folder = sets and (_child(sets, "main") or sets)
            lists = _by_stem(folder, (".txt",)) if folder else {}
            folders = listing(root, ())[0]
            if str(split) in lists:
                self._list = lists[str(split)][0]
            elif str(split) in folders:
                root = os.path.join(root, str(split))
            else:
                raise FileNotFoundError(
                    f"split={split!r} is neither a list in ImageSets/Main nor a subfolder of '{root}'. "
                    f"{choices(split, lists or folders)} Or pass split=None for every XML file."
                )
        self._xml_folder = _child(root, "annotations", "xmls", "labels") or root
        self._image_folder = _child(root, "jpegimages", "images") or root
        self._files = {stem: paths[0] for stem, paths in _by_stem(self._xml_folder, (".xml",)).items()}
        self._images = _by_stem(self._image_folder, suffixes)

    def annotations(self, log: WarningLog) -> Iterator[tuple[str, str]]:
        """Yield the stem and the path of each XML file."""
        if self._list is None:
            yield from sorted(self._files.items())
            return
        seen = set()
        for where, line in read_lines(self._list, log):
            line = _composed(line).strip('"').replace("\\", "/")
            bare = os.path.splitext(line)[0]
            marked = _CLASS_LIST_ROW.fullmatch(line)
            stems = (line, marked[1] if marked else line, bare, os.path.basename(bare))
            if (stem := next((stem for stem in stems if stem in self._files), None)) is None:
                raise FileNotFoundError(
                    f"{where}: {brief(line)} has no XML file in '{self._xml_folder}'. "
                    "Add it, or remove the line."
                )
            if stem in seen:
                log.note("images that are listed again come again.", where)
            seen.add(stem)
            yield stem, self._files[stem]
        if not seen:
            raise ValueError(f"'{self._list}' is empty. List one image name a line.")

    def image(self, stem: str, file: str, document: Element, log: WarningLog) -> str:
        """Return the image with the XML file's own stem. <filename> is often stale, so it comes second."""
        named, suffix = os.path.splitext(os.path.basename(text_at(document, "filename").replace("\\", "/")))
        for candidate in (stem, os.path.splitext(stem)[0], _composed(named)):
            if paths := self._images.get(candidate):
                if not stem.startswith(candidate):
                    log.note("XML files without an image of their own name use <filename>.", f"'{file}'")
                path = next((path for path in paths if path.lower().endswith(suffix.lower())), paths[0])
                return os.path.relpath(path, self._root)
        raise FileNotFoundError(
            f"'{file}' has no image named {stem!r} in '{self._image_folder}'. Add it, or leave the file out."
        )

    def review(self, used: list[str], log: WarningLog) -> None:
        """Warn of the images that no XML file took, unless a list chose the split."""
        if self._list is None:
            found = {os.path.relpath(path, self._root) for paths in self._images.values() for path in paths}
            for path in sorted(found.difference(used)):
                log.fault("images without an XML file are left out.", f"'{path}'")
