"""A target for a config's splits that are left out until their path is set."""

from typing import Any

from tvdata import sources
from tvdata.errors import one_of


def source(name: str, needs: str, **arguments: Any) -> Any:
    """Return the source called `name`, or no split at all while its argument `needs` is not set."""
    build = getattr(sources, one_of("name", name, sources.__all__))
    return None if arguments[needs] is None else build(**arguments)
