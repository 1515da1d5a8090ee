"""Images with a COCO annotation file."""

import copy
import os
import re
import zlib
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np

from tvdata.arguments import flag, integer, number
from tvdata.io import storage
from tvdata.samples.values import Ragged
from tvdata.sources._annotated import Annotated, narrowed
from tvdata.sources._annotation_files import MAX_DEPTH, brief, class_name, coordinate, distinct
from tvdata.sources._base import some
from tvdata.sources._coco_joints import Joints, flip_pairs, unpaired
from tvdata.sources._coco_json import coordinates, identifier, is_crowd, load, required
from tvdata.sources._coco_masks import MAX_MASK_PIXELS, Shapes, box_around
from tvdata.sources._files import existing_file, existing_folder, located
from tvdata.sources._objects import MAX_INSTANCES, Objects, has_area
from tvdata.sources._strings import Strings

_CROWD_SHARE = 0.2
_PROBED = 500
_OTHER_TASKS = {"segments_info": "panoptic", "caption": "captions"}


class Coco(Annotated):
    """A COCO or LVIS dataset. Samples have `image`, `boxes` (xyxy), `labels` and `image_id`.

    ```python
    train = sources.Coco("coco/train2017", "coco/annotations/instances_train2017.json")
    ```

    Args:
        images: The folder that the file names in the annotations start from.
        annotations: The JSON file.
        masks: Whether to add `masks`, an `(n, H, W)` bool array. Polygons need pycocotools.
        keypoints: Whether to add `keypoints`, an `(n, K, 3)` array. The joints that a flip swaps are found
            from their names.
        crowd: Whether to keep crowd regions and add `iscrowd`.
        per_instance: Whether to give one sample per object instead of one per image. Samples then also have
            the object's `annotation_id`, and its `area` in the source image.
        min_keypoints: Objects with fewer labelled joints than this are left out.
        mode: `"RGB"`, `"L"` or `"RGBA"` converts images to those 8-bit channels. `None` keeps each file's own
            channels and bit depth.
        bands: The channels to keep and their order, counted from 0. It needs `mode=None`.
        classes: The class names that labels index. By default, they are the file's categories in order of id.
        only: The classes to keep, in the order that labels then index. Objects of other classes are left out,
            but every image stays.
        keypoint_offset: The number that is added to the x and y of labelled keypoints. By default it is 0.5
            if all coordinates are whole numbers, which moves them to the centres of their pixels, and
            otherwise 0.
        on_size_mismatch: What to do if an image, after its EXIF rotation, has another size than the
            annotations record. `"raise"` fails when the image is read, `"scale"` scales the annotations to
            the image, and `"ignore"` disregards the recorded size. Sides that an EXIF rotation swaps are
            never scaled.
        max_instances: The largest number of objects that one image may have.
        max_depth: How many levels deep the JSON may be nested.
        max_mask_pixels: The largest number of pixels that all masks of one sample may have together.
        storage_options: The options that fsspec needs to read URLs, such as `{"anon": True}` for `s3://`.

    Attributes:
        category_ids: The file's category id for each label, or `None` for a class that the file lacks.
        keypoint_names: The names of the K joints.

    Raises:
        ValueError: If a record is malformed or exceeds a limit. The message names the record.
    """

    @storage.takes_urls
    def __init__(
        self,
        images: str | os.PathLike[str],
        annotations: str | os.PathLike[str],
        *,
        masks: bool = False,
        keypoints: bool = False,
        crowd: bool = False,
        per_instance: bool = False,
        min_keypoints: int = 0,
        mode: str | None = "RGB",
        bands: Sequence[int] | None = None,
        classes: Iterable[str] | None = None,
        only: Iterable[str] | None = None,
        keypoint_offset: float | None = None,
        on_size_mismatch: str = "raise",
        max_instances: int = MAX_INSTANCES,
        max_depth: int = MAX_DEPTH,
        max_mask_pixels: int = MAX_MASK_PIXELS,
        storage_options: storage.StorageOptions = None,
    ) -> None:
        super().__init__(existing_folder("images", images), mode, bands, only, on_size_mismatch)
        self.annotations = file = existing_file("annotations", annotations)
        self._per_instance = flag("per_instance", per_instance)
        offset = None if keypoint_offset is None else number("keypoint_offset", keypoint_offset)
        shapes = Shapes(file, integer("max_mask_pixels", max_mask_pixels, 1))
        self._shapes = shapes if flag("masks", masks) else None
        least = integer("min_keypoints", min_keypoints, 0)
        joints = Joints(offset, least) if flag("keypoints", keypoints) else None
        if least and joints is None:
            raise ValueError(f"min_keypoints={least} counts an object's joints. Pass keypoints=True too.")
        objects = Objects(max_instances)
        reader = _Reader(
            file, objects, self._shapes, joints, crowd=flag("crowd", crowd), per_instance=per_instance
        )
        reader.read(integer("max_depth", max_depth, 1))
        reader.find_images(self.root)

        self.fields["image_id"] = "keep"
        if masks:
            if objects.labels and not shapes:
                raise ValueError(f"'{file}' has no segmentation. Give an instances file, or masks=False.")
            self.fields["masks"] = "instance_masks"
            objects.checksums.append(shapes.checksums())
        self.keypoint_names: list[str] = list(joints.names) if joints else []
        if joints:
            if not joints.names:
                raise ValueError(f"'{file}' has no keypoints. Give a keypoints file, or keypoints=False.")
            self._columns["keypoints"] = joints.table()
            objects.checksums.append([zlib.crc32(points.data) for points in self._columns["keypoints"]])
            pairs = flip_pairs(self.keypoint_names)
            self.fields["keypoints"] = {"kind": "keypoints", "flip_pairs": pairs}
            remedy = "If it should, set flip_pairs in fields."
            if not pairs:
                objects.log.note(f"no joint names pair up as left and right, so a flip swaps none. {remedy}")
            elif alone := unpaired(self.keypoint_names):
                objects.log.note(f"a flip does not swap {some(alone)}, which lack the other side. {remedy}")
        if crowd:
            self._columns["iscrowd"] = np.array(reader.crowds, np.int64)
            self.fields["iscrowd"] = "per_instance"
        self._image_ids = _stored_ids(reader.image_ids)
        names = distinct({key: name for key, (_, name) in reader.categories.items()})
        self.category_ids: list[int | str | None] = [
            category
            for (category, _), name in zip(reader.categories.values(), names, strict=True)
            if not self._only or name in self._only
        ]
        objects.review_filtered(
            names,
            _CROWD_SHARE,
            "crowds (iscrowd=1), as some tools mark every RLE mask. Pass crowd=True to keep them.",
        )
        order = self._keep(objects, names, classes)
        if per_instance:
            self._annotation_ids = _stored_ids([reader.annotation_ids[row] for row in order.tolist()])
            self._areas = np.asarray(reader.areas)[order]
            self.fields |= {"annotation_id": "keep", "area": "per_instance"}
        objects.log.warn(self)

    def __len__(self) -> int:
        return len(self._boxes) if self._per_instance else super().__len__()

    def _objects(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if not self._per_instance:
            return super()._objects(indices)
        images = np.searchsorted(self._offsets, indices.astype(self._offsets.dtype), "right") - 1
        return images, indices, np.ones_like(indices)

    def _further(self, images: np.ndarray, rows: Ragged, scales: np.ndarray) -> dict[str, Any]:
        columns = {"image_id": _ids_at(self._image_ids, images)}
        if self._per_instance:
            columns["annotation_id"] = _ids_at(self._annotation_ids, rows.values)
            areas = self._areas[rows.values] * scales.prod(1)
            columns["area"] = Ragged(areas.astype(np.float32), rows.counts)
        return columns

    def _with_joints(self, names: list[str]) -> Self:
        """Return a shallow copy whose joints come in the order of `names`."""
        other, order = copy.copy(self), [self.keypoint_names.index(name) for name in names]
        other.keypoint_names = list(names)
        other._columns = self._columns | {"keypoints": self._columns["keypoints"].take(order, axis=1)}
        other.fields = self.fields | {"keypoints": {"kind": "keypoints", "flip_pairs": flip_pairs(names)}}
        return other

    def _adopt(self, classes: Iterable[str]) -> None:
        ids = dict(zip(self.classes or [], self.category_ids, strict=True))
        super()._adopt(classes)
        self.category_ids = [ids.get(name) for name in self.classes or []]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.root!r}, {self.annotations!r})"


def _stored_ids(ids: list[int | str]) -> np.ndarray | Strings:
    """Return ids as integers if all are, and else as text."""
    return narrowed(ids) if all(isinstance(each, int) for each in ids) else Strings(map(str, ids))


def _ids_at(ids: np.ndarray | Strings, rows: np.ndarray) -> Any:
    return ids.take(rows) if isinstance(ids, Strings) else ids[rows].astype(np.int64)


class _Reader:
    """Moves a file's records into flat arrays."""

    def __init__(
        self,
        file: str,
        objects: Objects,
        shapes: Shapes | None,
        joints: Joints | None,
        *,
        crowd: bool,
        per_instance: bool,
    ) -> None:
        self.file, self.objects, self.shapes, self.joints, self.crowd = file, objects, shapes, joints, crowd
        self.images: dict[str, int] = {}
        self.image_ids: list[int | str] = []
        self.categories: dict[str, tuple[int | str, str]] = {}
        self.labels: dict[str, int] = {}
        self.crowds: list[bool] = []
        self.urls: list[str] = []
        self.per_instance = per_instance
        self.annotation_ids: list[int | str] = []
        self.areas = array("f")

    def read(self, max_depth: int) -> None:
        tables = load(self.file, masks=self.shapes is not None, max_depth=max_depth, log=self.objects.log)
        self._each(tables, "images", self._image)
        self._each(tables, "categories", self._category)
        self.categories = {key: self.categories[key] for key in sorted(self.categories, key=_rank)}
        self.labels = {key: label for label, key in enumerate(self.categories)}
        self._each(tables, "annotations", self._annotation)

    def find_images(self, root: str) -> None:
        """Catch a wrong folder now. A single missing file is reported when it is read.

        LVIS names an image by the end of its URL, from COCO's root or from the folder of its split.
        """
        objects = self.objects
        by_url = [self.urls, [url.rpartition("/")[2] for url in self.urls]] if all(self.urls) else []
        step = -(-len(objects.paths) // _PROBED) if storage.is_remote(root) else 1  # Each may take a request.
        for paths in sorted((objects.paths, *by_url), key=lambda paths: storage.is_remote(paths[0])):
            if any(storage.may_be_file(located(root, path)) for path in paths[::step]):
                break
        else:
            raise FileNotFoundError(
                f"No image that '{self.file}' lists, such as {objects.paths[0]!r}, is in '{root}'. Set "
                "images= to the folder that the file names start from."
            )
        objects.paths = paths
        for path in (path for path, count in Counter(paths).items() if count > 1):
            objects.log.fault(
                "files that several records in 'images' name give one sample per record, with only that "
                "record's objects. Merge the records, or add the folders that tell the files apart.",
                f"'{path}'",
            )

    def _each(self, tables: dict[str, list[Any]], key: str, read: Callable[[Any, str], None]) -> None:
        records = tables.pop(key)
        for position, record in enumerate(records):
            records[position] = None  # frees memory as fast as the arrays take it
            try:
                read(record, f"{key}[{position}]")
            except ValueError as error:
                own = f" (id {brief(record['id'])})" if isinstance(record, dict) and "id" in record else ""
                raise ValueError(f"'{self.file}' {key}[{position}]{own}: {error}") from None

    def _image(self, record: Any, where: str) -> None:
        image_id = identifier(record, "id")
        if str(image_id) in self.images:
            raise ValueError("an earlier image has the same id. Give each its own.")
        url = record.get("coco_url")
        url = "/".join(url.split("/")[-2:]) if isinstance(url, str) else ""
        name = url if url and not record.get("file_name") else required(record, "file_name")
        if not isinstance(name, str) or not name.strip():
            raise ValueError(f"file_name is {brief(name)}, but must be a path.")
        height, width = (coordinate(side, record.get(side) or 0) for side in ("height", "width"))
        self.images[str(image_id)] = self.objects.add_image(name.strip().replace("\\", "/"), height, width)
        self.image_ids.append(image_id)
        self.urls.append(url)

    def _category(self, record: Any, where: str) -> None:
        category = identifier(record, "id")
        entry = category, class_name(str(identifier(record, "name")))
        if self.categories.setdefault(str(category), entry)[1] != entry[1]:
            raise ValueError("an earlier category has the same id. Give each its own.")
        if self.joints:
            self.joints.add_category(str(category), record.get("keypoints") or [])

    def _annotation(self, record: Any, where: str) -> None:
        if isinstance(record, dict) and "category_id" not in record:
            for task in (task for key, task in _OTHER_TASKS.items() if key in record):
                raise ValueError(f"this is a {task} file, which is not supported. Give an instances file.")
        image_id, category = str(identifier(record, "image_id")), str(identifier(record, "category_id"))
        if category not in self.labels:
            raise ValueError(f"category_id {brief(category)} is not in 'categories'. Add it there.")
        if (image := self.images.get(image_id)) is None:
            self.objects.log.fault("annotations whose image_id is not in 'images' are left out.", where)
            return
        crowd = is_crowd(record)
        if crowd and not self.crowd:
            self.objects.filtered[self.labels[category]] += 1
            return
        if self.joints and self.joints.too_few(record.get("keypoints")):
            return
        height, width = self.objects.sizes[2 * image : 2 * image + 2]
        box = self._box(record, (height, width), where)
        if not self.objects.add(image, self.labels[category], box, where):
            return
        self.crowds.append(crowd)
        if self.per_instance:
            self._instance(record, box, where)
        if self.joints:
            self.joints.add(category, record.get("keypoints"))
        if self.shapes is not None and not self.shapes.add(record.get("segmentation"), (height, width)):
            self.objects.log.fault("objects without a polygon of three points get empty masks.", where)

    def _instance(self, record: dict[str, Any], box: Sequence[float], where: str) -> None:
        """Note an object's id, or -1, and its area, or that of its box. Many tools write neither."""
        own: int | str = -1
        area = 0.0
        with suppress(ValueError):
            own = identifier(record, "id")
        with suppress(ValueError):
            area = coordinate("area", record.get("area") or 0)
        if area <= 0 and "area" in record:
            self.objects.log.note("objects whose area is not a positive number get that of their box.", where)
        self.annotation_ids.append(own)
        self.areas.append(area if area > 0 else abs((box[2] - box[0]) * (box[3] - box[1])))

    def _box(self, record: dict[str, Any], size: tuple[int, int], where: str) -> Sequence[float]:
        """Return `bbox` as xyxy, or if it has no area, the box around the mask or keypoints."""
        given, shape, box = record.get("bbox"), record.get("segmentation"), [0.0] * 4
        if given:
            x, y, width, height = coordinates("bbox", given, 4)
            box = [x, y, x + width, y + height]
        if has_area(box):
            attributes = record.get("attributes")
            attributes = attributes if isinstance(attributes, dict) else {}
            if shape and attributes:  # Beside a mask, the box may have been turned already.
                return self.objects.upright(box, {}, record | attributes, where)
            return self.objects.upright(box, attributes, record, where)
        if shape and (self.shapes is not None or not given) and (around := box_around(shape, size)):
            return around
        if self.joints:
            return self.joints.box_around(record.get("keypoints")) or box
        if not given and not shape:
            remedy = "Pass keypoints=True" if record.get("keypoints") else "Add one, or remove the record"
            raise ValueError(f"it has no 'bbox' among {brief(list(record))}, and no segmentation. {remedy}.")
        return box


def _rank(key: str) -> tuple[bool, int, str]:
    """Order ids: whole numbers by value, quoted or not, and then text."""
    return (False, int(key), key) if re.fullmatch(r"-?[0-9]{1,30}", key) else (True, 0, key)
