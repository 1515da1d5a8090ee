"""Images with one Pascal VOC XML file each."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from tvdata.arguments import flag, integer
from tvdata.errors import one_of
from tvdata.io import storage
from tvdata.sources._annotated import Annotated
from tvdata.sources._annotation_files import MAX_DEPTH, brief, class_name, coordinate
from tvdata.sources._files import existing_folder, image_suffixes
from tvdata.sources._objects import ANGLES, MAX_INSTANCES, Objects
from tvdata.sources._voc_layout import Layout
from tvdata.sources._voc_xml import parse, text_at

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FLAGS = {"": 0, "0": 0, "false": 0, "unspecified": 0, "1": 1, "true": 1}
_DIFFICULT_SHARE = 0.5
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?!\d{3}$)")  # 1,234 could be a thousand, and is refused


class Voc(Annotated):
    """A Pascal VOC dataset. Samples have `image`, `boxes` (xyxy) and `labels`.

    ```python
    train = sources.Voc("VOCdevkit/VOC2012", "train", difficult="drop")
    ```

    Args:
        root: The folder that holds the XML files and the images, usually in `Annotations` and `JPEGImages`.
        split: The name of a list in `ImageSets/Main` or of a subfolder. `None` takes every XML file.
        images: The folder of images, relative to `root`. By default, it is found automatically.
        annotations: The folder of XML files, relative to `root`. By default, it is found automatically.
        difficult: Whether to `"keep"` or `"drop"` difficult objects, or to `"flag"` them in a `difficult`
            field.
        one_based: Whether corners count pixels from 1 and include the last pixel. By default, this is assumed
            for each file whose corners are all whole numbers above 0.
        mode: `"RGB"`, `"L"` or `"RGBA"` converts images to those 8-bit channels. `None` keeps each file's own
            channels and bit depth.
        bands: The channels to keep and their order, counted from 0. It needs `mode=None`.
        classes: The class names that labels index. By default, they are the sorted names in the files.
        only: The classes to keep, in the order that labels then index. Objects of other classes are left out,
            but every image stays.
        on_size_mismatch: Whether to `"raise"`, `"scale"` or `"ignore"` if an image has another size than its
            XML file records, as in `Coco`.
        max_instances: The largest number of objects that one image may have.
        max_depth: How many levels deep an XML file may be nested.
        storage_options: The options that fsspec needs to read URLs, such as `{"anon": True}` for `s3://`.

    Raises:
        FileNotFoundError: If the split, one of its XML files or one of its images is missing.
        ValueError: If a file is malformed or exceeds a limit. The message names the line.
    """

    @storage.takes_urls
    def __init__(
        self,
        root: str | os.PathLike[str],
        split: str | None = "train",
        *,
        images: str | os.PathLike[str] | None = None,
        annotations: str | os.PathLike[str] | None = None,
        difficult: str = "keep",
        one_based: bool | None = None,
        mode: str | None = "RGB",
        bands: Sequence[int] | None = None,
        classes: Iterable[str] | None = None,
        only: Iterable[str] | None = None,
        on_size_mismatch: str = "raise",
        max_instances: int = MAX_INSTANCES,
        max_depth: int = MAX_DEPTH,
        storage_options: storage.StorageOptions = None,
    ) -> None:
        super().__init__(existing_folder("root", root), mode, bands, only, on_size_mismatch)
        self.split = split
        one_of("difficult", difficult, ("keep", "drop", "flag"))
        one_based = None if one_based is None else flag("one_based", one_based)
        max_depth = integer("max_depth", max_depth, 1)
        objects = Objects(max_instances)
        layout = Layout(
            self.root, None if split is None else str(split), images, annotations, image_suffixes(mode)
        )
        if images is not None:  # It may lie outside `root`, and a cache watches the folders named here.
            self._image_folder = layout.image_folder
        names: dict[str, int] = {}
        flags = []
        for stem, file in storage.ahead(layout.annotations(objects.log), lambda some: dict(some).values()):
            element = document = parse(file, max_depth, objects.log)
            try:
                if document.tag != "annotation":
                    raise ValueError(f"the root is <{document.tag}>, but a VOC file has <annotation>.")
                size = (_number(side, text_at(document, "size", side) or "0") for side in ("height", "width"))
                image = objects.add_image(
                    layout.image(stem, text_at(document, "filename"), objects.log), *size
                )
                found = []
                for element in document.iter("object"):
                    found.append((element, *_read_object(element)))
                whole = all(value >= 1 and value.is_integer() for *_, box in found for value in box)
                shift = whole if one_based is None else one_based
                for element, name, hard, corners in found:
                    label, where = names.setdefault(name, len(names)), element.attrib["where"]
                    if hard and difficult == "drop":
                        objects.filtered[label] += 1
                        continue
                    box = objects.upright(_continuous(corners, shift), *_angles(element), where)
                    if objects.add(image, label, box, where):
                        flags.append(hard)
            except ValueError as error:
                raise ValueError(f"{element.attrib['where']}: {error}") from None
        if difficult == "flag":
            self._columns["difficult"] = np.array(flags, np.int64)
            self.fields["difficult"] = "per_instance"
        layout.review(objects.log)
        objects.review_filtered(list(names), _DIFFICULT_SHARE, "difficult. Pass difficult='keep' or 'flag'.")
        if classes is None:
            objects.log.compare(names)
        self._keep(objects, list(names), sorted(names) if classes is None else classes)
        objects.log.warn(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.root!r}, {self.split!r})"


def _number(tag: str, text: str) -> float:
    return coordinate(f"<{tag}>", _DECIMAL_COMMA.sub(".", text))


def _continuous(corners: list[float], shift: int) -> list[float]:
    """Return corners with the lower one on each axis moved back by `shift`, whichever was written first."""
    box = list(corners)
    for low, high in ((0, 2), (1, 3)):
        box[high if box[high] < box[low] - shift else low] -= shift
    return box


def _read_object(element: Element) -> tuple[str, int, list[float]]:
    """Return an object's class name, whether it is difficult, and its corners as written."""
    if not (name := text_at(element, "name")):
        raise ValueError("the <object> has no <name>. Give it a class.")
    if element.find("bndbox") is None:
        raise ValueError("the <object> has no <bndbox>. Rotated boxes and polygons are not supported.")
    if (hard := _FLAGS.get(text_at(element, "difficult").lower())) is None:
        raise ValueError(f"<difficult> is {brief(text_at(element, 'difficult'))}, but must be 0 or 1.")
    corners = {corner: text_at(element, "bndbox", corner) for corner in _CORNERS}
    if missing := [corner for corner, text in corners.items() if not text]:
        raise ValueError(f"the <bndbox> has no <{missing[0]}>. It needs {', '.join(_CORNERS)}.")
    return class_name(name), hard, [_number(corner, text) for corner, text in corners.items()]


def _angles(element: Element) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return an object's attributes as CVAT writes them, and the angles that other tools put beside it."""
    attributes = {
        each.findtext("name", "").strip().lower(): _DECIMAL_COMMA.sub(".", each.findtext("value", ""))
        for group in element.findall("attributes")
        for each in group
    }
    holders = (element, *element.findall("bndbox"))
    return attributes, {each.tag: each.text for holder in holders for each in holder if each.tag in ANGLES}
