"""Images with one YOLO label file each."""

import os
from collections.abc import Iterable

import numpy as np

from tvdata.arguments import flag, integer
from tvdata.io import storage
from tvdata.io.images import Images
from tvdata.sources._annotated import Annotated
from tvdata.sources._annotation_files import MAX_DEPTH, brief, coordinate, read_lines
from tvdata.sources._base import class_names
from tvdata.sources._files import existing_file, existing_folder, image_suffixes, listing
from tvdata.sources._objects import MAX_INSTANCES, Objects
from tvdata.sources._yolo_classes import NAME_FILES, Classes
from tvdata.sources._yolo_layout import Layout

_OVERHANG = 0.5


class Yolo(Annotated):
    """A YOLO dataset. Samples have `image`, `boxes` (xyxy, in pixels) and `labels`.

    Args:
        root_or_yaml: The dataset's YAML file, or its folder. Nothing in the YAML is run or downloaded.
        split: A key of the YAML, or a folder `images/<split>` or `<split>/images`. `None` takes every image.
        normalized: Whether the labels are fractions of the image's size, or else pixels.
        mode: As for `ImageFolder`.
        classes: The names that labels index. Where the dataset has no names, they name its ids in order.
        only: As for `Coco`.
        max_instances: The most objects in one image.
        max_depth: The deepest nesting in the YAML.
        storage_options: As for `ImageFolder`.

    Raises:
        FileNotFoundError: If the split has no images, or is not a test split and has no label files.
        ValueError: If a file is malformed or beyond a limit. The message names the line.
    """

    @storage.takes_urls
    def __init__(
        self,
        root_or_yaml: str | os.PathLike[str],
        split: str | None = "train",
        *,
        normalized: bool = True,
        mode: str | None = "RGB",
        classes: Iterable[str] | None = None,
        only: Iterable[str] | None = None,
        max_instances: int = MAX_INSTANCES,
        max_depth: int = MAX_DEPTH,
        storage_options: storage.StorageOptions = None,
    ) -> None:
        file = None
        if storage.as_listed(str(root_or_yaml)).lower().endswith((".yaml", ".yml")):
            file = existing_file("root_or_yaml", root_or_yaml)
        super().__init__(
            existing_folder("root_or_yaml", os.path.dirname(file) if file else root_or_yaml), mode, only
        )
        self.split = None if split is None else str(split)
        self._normalized = flag("normalized", normalized)
        classes = None if classes is None else class_names(classes)
        objects = Objects(max_instances)
        layout = Layout(self.root, file, integer("max_depth", max_depth, 1), objects.log)
        images = list(layout.images(self.split, image_suffixes(mode)))
        if not images:
            raise FileNotFoundError(f"{self!r} has no images. Check the split's path.")
        label_files = self._label_files(images, objects)
        folders = sorted({os.path.dirname(path) for path in label_files if path})
        names, extra = Classes(self.root, layout, folders, classes, objects.log), layout.keypoint_numbers()
        for path, label_file in zip(images, storage.ahead(label_files), strict=True):
            image, folder = objects.add_image(path), os.path.dirname(label_file or "")
            for where, line in read_lines(label_file, objects.log) if label_file else ():
                try:
                    number, box = self._row(line, extra)
                    objects.add(image, names.label(folder, number), box, where)
                except ValueError as error:
                    raise ValueError(f"{where}: {error}") from None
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
                f"{self!r} has no label files. That of '{images[0]}' is a .txt of the same name, "
                "beside it or with 'labels' for 'images' in the path."
            )
        for folder, labels in folders.items():
            stems = {os.path.splitext(name)[0] for name in listing(folder, image_suffixes(None))[1]}
            for stem in sorted(labels.keys() - stems):
                objects.log.fault("label files without an image are left out.", f"'{labels[stem]}'")
        return files

    def _row(self, line: str, extra: int) -> tuple[float, list[float]]:
        """Return the class id and xyxy box of a row: a box, a polygon, or a box and `extra` numbers."""
        words = line.partition("#")[0].replace(";", " ").split()
        if len(words) == 1 or (words[:1] and words[0].endswith(",")):
            words = " ".join(words).replace(",", " ").split()
        if extra and len(words) == 5 + extra:
            words = words[:5]
        if len(words) < 5 or len(words) % 2 == 0 or (extra and len(words) > 5):
            raise ValueError(
                f"{brief(line)} has {len(words)} values. A row is 'class x y width height' without a "
                "confidence, or a class and a polygon. Rows with keypoints must match the YAML's kpt_shape."
            )
        label = coordinate("the class id", words[0])
        values = [coordinate("a coordinate", word.replace(",", ".")) for word in words[1:]]
        if len(values) == 4:
            x, y, width, height = values
            box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        else:
            box = [min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])]
        if not self._normalized:
            return label, box
        if max(values) > 1 + _OVERHANG or min(values) < -_OVERHANG:
            raise ValueError(
                f"{max(values, key=lambda value: abs(value - 0.5)):g} is far outside 0..1. For labels in "
                "pixels, pass normalized=False; for rows with keypoints, set kpt_shape in the YAML."
            )
        return label, [min(max(value, 0.0), 1.0) for value in box]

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
