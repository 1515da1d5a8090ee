"""A target for a config's splits that are left out until their path is set."""

from typing import Any

from numpy.lib.format import open_memmap, read_array

from tvdata import sources
from tvdata.errors import one_of
from tvdata.io import storage
from tvdata.io.remote.sessions import Session
from tvdata.sources._files import existing_file


def source(name: str, needs: str, **arguments: Any) -> Any:
    """Return the source called `name`, or no split at all while its argument `needs` is not set."""
    build = getattr(sources, one_of("name", name, sources.__all__))
    return None if arguments[needs] is None else build(**arguments)


def tiles(size: Any, overlap: Any = 0, fields: Any = None, **scenes: Any) -> sources.Tiles | None:
    """Return the `Tiles` of what `source` makes of the other arguments, or `None` if that is no split."""
    whole = source(**scenes)
    return None if whole is None else sources.Tiles(whole, size, overlap=overlap, fields=fields)


def arrays(
    images: str | None,
    labels: str | None = None,
    storage_options: storage.StorageOptions = None,
    **options: Any,
) -> sources.Arrays | None:
    """Return the `Arrays` of `.npy` files, or `None` if `images` is not set. Local ones are memory-mapped."""
    if images is None:
        return None
    files = {"image": ("images", images)} | ({} if labels is None else {"label": ("labels", labels)})
    with Session(storage_options or {}).opening():
        return sources.Arrays({key: _mapped(*given) for key, given in files.items()}, **options)


def _mapped(argument: str, file: str) -> Any:
    try:
        if not storage.is_remote(path := existing_file(argument, file)):
            return open_memmap(path, "r")
        with storage.open_file(path) as stream:
            return read_array(stream)
    except ValueError as error:
        raise ValueError(
            f"{argument}='{storage.redact(file)}' is not a .npy file of numbers ({error}). "
            "Save it with numpy.save."
        ) from None
