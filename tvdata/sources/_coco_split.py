"""A target for configs in which a COCO split may be left unset."""

from typing import Any

from tvdata.sources._coco import Coco


def optional_coco(images: Any, annotations: Any, **options: Any) -> Coco | None:
    """Return a `Coco`, or no split at all while neither path is set."""
    return None if images is None and annotations is None else Coco(images, annotations, **options)
