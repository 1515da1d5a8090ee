"""Images with one YOLO label file each."""

import os
from collections.abc import Iterable, Sequence

import numpy as np

from tvdata.arguments import flag, integer
from tvdata.io import storage
from tvdata.io.images import Images
from tvdata.sources._annotated import Annotated
from tvdata.sources._annotation_files import MAX_DEPTH, read_lines
from tvdata.sources._base import class_names
from tvdata.sources._coco_masks import MAX_MASK_PIXELS, Shapes
from tvdata.sources._files import existing_file, existing_folder, image_suffixes, listing
from tvdata.sources._objects import MAX_INSTANCES, Objects
from tvdata.sources._yolo_classes import NAME_FILES, Classes
from tvdata.sources._yolo_layout import Layout
from tvdata.sources._yolo_rows import LabelRows


class Yolo(Annotated):
    """A YOLO dataset. Samples have `image`, `boxes` (xyxy, in pixels) and `labels`.

    ```python
    val = sources.Yolo("pets/data.yaml", "val")
    ```

    Args:
        root_or_yaml: The dataset's YAML file, or its folder. Nothing in the YAML is run or downloaded.
        split: A key of the YAML, or the name of a folder `images/<split>` or `<split>/images`. `None` takes
            every image.
        masks: Whether to add `masks`, an `(n, H, W)` bool array, from the polygons of a segmentation dataset.
            It needs pycocotools.
        keypoints: Whether to add `keypoints`, an `(n, K, 3)` array, as the YAML's `kpt_shape` and `flip_idx`
            describe them.
        oriented: Whether to add `oriented_boxes`, an `(n, 5)` array, from rows of four corners.
        normalized: Whether coordinates are fractions of the image's size instead of pixels.
        mode: `"RGB"`, `"L"` or `"RGBA"` converts images to those 8-bit channels. `None` keeps each file's own
            channels and bit depth.
        bands: The channels to keep and their order, counted from 0. It needs `mode=None`.
        classes: The class names that labels index. If the dataset has no names, these name its ids in order.
        only: The classes to keep, in the order that labels then index. Objects of other classes are left out,
            but every image stays.
        max_instances: The largest number of objects that one image may have.
        max_depth: How many levels deep the YAML may be nested.
        max_mask_pixels: The largest number of pixels that all masks of one sample may have together.
        storage_options: The options that fsspec needs to read URLs, such as `{"anon": True}` for `s3://`.

    Raises:
        FileNotFoundError: If the split has no images, or is not a test split and has no label files.
        ValueError: If a file is malformed or exceeds a limit. The message names the line.
    """

    @storage.takes_urls
    def __init__(
        self,
        root_or_yaml: str | os.PathLike[str],
        split: str | None = "train",
        *,
        masks: bool = False,
        keypoints: bool = False,
        oriented: bool = False,
        normalized: bool = True,
        mode: str | None = "RGB",
        bands: Sequence[int] | None = None,
        classes: Iterable[str] | None = None,
        only: Iterable[str] | None = None,
        max_instances: int = MAX_INSTANCES,
        max_depth: int = MAX_DEPTH,
        max_mask_pixels: int = MAX_MASK_PIXELS,
        storage_options: storage.StorageOptions = None,
    ) -> None:
        file = None
        if storage.as_listed(str(root_or_yaml)).lower().endswith((".yaml", ".yml")):
            file = existing_file("root_or_yaml", root_or_yaml)
        super().__init__(
            existing_folder("root_or_yaml", os.path.dirname(file) if file else root_or_yaml),
            mode,
            bands,
            only,
        )
        self.split = None if split is None else str(split)
        self._normalized = flag("normalized", normalized)
        masks, oriented = flag("masks", masks), flag("oriented", oriented)
        if flag("keypoints", keypoints) and (masks or oriented):
            raise ValueError(
                "A YOLO row has keypoints or a polygon, not both. Pass keypoints=True without masks=True and "
                "oriented=True."
            )
        shapes = Shapes(self.root, integer("max_mask_pixels", max_mask_pixels, 1))
        self._shapes = shapes if masks else None
        classes = None if classes is None else class_names(classes)
        objects = Objects(max_instances)
        layout = Layout(self.root, file, integer("max_depth", max_depth, 1), objects.log)
        images = list(layout.images(self.split, image_suffixes(mode)))
        if not images:
            raise FileNotFoundError(f"{self!r} has no images. Check the split's path.")
        label_files = self._label_files(images, objects)
        folders = sorted({os.path.dirname(path) for path in label_files if path})
        names = Classes(self.root, layout, folders, classes, objects.log)
        if keypoints:
            self.fields["keypoints"] = {"kind": "keypoints", "flip_pairs": layout.flip_pairs()}
        if oriented:
            self.fields["oriented_boxes"] = {"kind": "oriented_boxes", "format": "cxcywhr"}
        rows = LabelRows(
            objects, normalized, layout.kpt_shape(), self._shapes, keypoints=keypoints, oriented=oriented
        )
        for path, label_file in zip(images, storage.ahead(label_files), strict=True):
            image, folder = objects.add_image(path), os.path.dirname(label_file or "")
            for where, line in read_lines(label_file, objects.log) if label_file else ():
                try:
                    number, values, joints = rows.parse(line)
                    rows.add(image, names.label(folder, number), values, joints, where)
                except ValueError as error:
                    raise ValueError(f"{where}: {error}") from None
        if masks:
            if objects.labels and not shapes:
                raise ValueError(
                    f"{self!r} has boxes, and no polygons. Export it for segmentation, or pass masks=False."
                )
            self.fields["masks"] = "instance_masks"
        self._columns = rows.finish()
        self._keep(objects, names.names(objects.labels), classes, in_pixels=not normalized)
        objects.log.warn(self)

    def _label_files(self, images: list[str], objects: Objects) -> list[str | None]:
        """Return each image's label file, and note those of either kind that have no partner."""
        folders: dict[str, dict[str, str]] = {}
        owners: dict[str, str] = {}
        files = []
        for path in images:
            folder, name = os.path.split(path)
            if folder not in folders:
                folders[folder] = _labels_for(folder)
            files.append(file := folders[folder].get(os.path.splitext(name)[0]))
            if file is None:
                objects.log.note("images without a label file count as having no objects.", f"'{path}'")
            elif owners.setdefault(file, path) != path:
                message = "images share a label file with another of the same stem. Rename or remove one."
                objects.log.fault(message, f"'{path}'")
        if not any(files) and not (self.split or "").startswith("test"):
            raise FileNotFoundError(
                f"{self!r} has no label files. Put the labels of '{images[0]}' into a .txt file of the same "
                "name, either beside it or under the same path with 'labels' in place of 'images'."
            )
        for folder, labels in folders.items():
            stems = {os.path.splitext(name)[0] for name in listing(folder, image_suffixes(None))[1]}
            for stem in sorted(labels.keys() - stems):
                objects.log.fault("label files without an image are left out.", f"'{labels[stem]}'")
        return files

    def _scales(self, images: np.ndarray, files: Images) -> np.ndarray:
        return (
            files.original_size[:, ::-1].astype(np.float64) if self._normalized else np.ones((len(images), 2))
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.root!r}, {self.split!r})"


def _labels_for(folder: str) -> dict[str, str]:
    """Map stems to label files: those with `labels` for the last `images` in the path, else those beside."""
    parts = storage.parts(folder)
    last = max((i for i, part in enumerate(parts) if part.lower() in ("images", "jpegimages")), default=None)
    twins = [] if last is None else [(*parts[:last], n, *parts[last + 1 :]) for n in ("labels", "Labels")]
    for place in [*(os.path.join(*twin) for twin in twins), folder]:
        files = listing(place, (".txt",))[1] if storage.isdir(place) else []
        if names := [name for name in files if name not in NAME_FILES]:
            return {name[:-4]: os.path.join(place, name) for name in names}
    return {}
