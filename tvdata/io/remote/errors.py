"""What a file system's failure is shown as."""

import errno
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from tvdata.errors import install
from tvdata.io.remote import urls


def missing(name: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, "No such file or directory", name)


def without_secrets(error: Exception, address: urls.Address, options: Mapping[str, Any] | None) -> Exception:
    """Return an error that names the file, and holds nothing of its URL's credentials or of `options`."""
    if isinstance(error, ImportError):
        extra = f" {install('s3')}" if address.protocol == "s3" else ""
        return ImportError(f"'{address.name}' needs a package that is missing: {error}.{extra}")
    if isinstance(error, FileNotFoundError):
        cause = error.__cause__  # Over HTTP, any failure to describe a file is called a missing one.
        if not (address.protocol in urls.WEB and isinstance(cause, Exception)) or _status(cause) == 404:
            return missing(address.name)
        error = cause
    secrets = [str(value) for key, value in urls.leaves(options) if urls.is_secret(key, value)]
    secrets += [*re.split("[:@]", address.login), address.query[1:]]
    text = urls.redact(str(error)).rstrip(".")
    for secret in sorted({*secrets, *map(unquote, secrets)}, key=len, reverse=True):
        text = text.replace(secret, "***") if len(secret) > 3 else text
    kind = type(error).__name__
    if isinstance(error, PermissionError) or _status(error) in (401, 403) or "Credentials" in kind:
        remedy = "Check the credentials in storage_options= or in the environment"
        return PermissionError(errno.EACCES, f"{text or kind}. {remedy}", address.name)
    return OSError(errno.EIO, text if isinstance(error, OSError) else f"{kind}: {text}", address.name)


def _status(error: Exception) -> int | None:
    return getattr(error, "status", None)
