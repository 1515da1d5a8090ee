"""The names under which remote files are known, which hold no credential.

A name is an origin and a path in it: `s3://bucket/cats/1.jpg`, or `zip+s3://bucket/pets.zip!/cats/1.jpg` for
what fsspec writes as `zip://cats/1.jpg::s3://bucket/pets.zip`. The path comes last, so that names can be
joined and split as local paths are.
"""

import hashlib
import os
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

WEB = ("http", "https")
ARCHIVES = ("zip", "tar")
CACHES = ("simplecache", "filecache", "blockcache", "cached")
# The options that say where a store is, and the others that are known to be no secret.
PLACES = ("endpoint_url", "host", "port", "account_name")
_PUBLIC = (*PLACES, "anon", "profile", "region_name", "project", "requester_pays", "cache_storage", "use_ssl")

_URL = re.compile(r"(?:\w+::)*[a-zA-Z][\w+]+://")
_LINKS = re.compile(r"::(?![\da-fA-F:]*\])")  # Not the colons of an IPv6 address.
# A password may hold a slash, but `host:80/a@2x.png` has none. Azure and GitHub name places before an @.
_LOGIN = re.compile(r"(?<=://)(?<!github://)[^/:@\s\[]*:(?!\d+/|//)(?:(?!::)[^@\s])*@(?:[^/@\s]*@)*")
_WEB_USER = re.compile(r"(?:(?<=http://)|(?<=https://))[^/\s]*@")
_QUERY = re.compile(r"(https?://[^\s?]*\?)(?!~[\da-f]{16}\b)(?:(?!::)[^\s'\"])+")
_TAG = re.compile(r"~[\da-f]{16}")


def is_url(path: str) -> bool:
    return "://" in path and _URL.match(path) is not None


def redact(text: str) -> str:
    """Return a text without the logins and queries of the URLs in it."""
    return _QUERY.sub(r"\1...", _LOGIN.sub("", _WEB_USER.sub("", text))) if "://" in text else text


def leaves(options: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value of nested options, after its own key."""
    if isinstance(options, Mapping):
        for name, value in options.items():
            yield from leaves(value, str(name))
    elif isinstance(options, list | tuple):
        for value in options:
            yield from leaves(value, key)
    elif options is not None:
        yield key, options


def is_secret(key: str, value: object) -> bool:
    """Tell whether an option may be a credential. Any is, unless it is known to be none."""
    return not isinstance(value, bool) and (key not in _PUBLIC or redact(str(value)) != str(value))


def split(name: str) -> tuple[str, str]:
    """Return a name's origin, and its path there without a slash at either end."""
    start = name.index("://") + 3
    if "+" in name[:start]:
        end = f"{name}/".find("!/") + 1
    elif (end := name.find("/", start)) < 0:
        return name, ""
    path = name[end:] if os.sep == "/" else name[end:].replace(os.sep, "/")
    if "/./" in f"{path}/" or "/../" in f"{path}/":
        path = posixpath.normpath(path)
    return name[:end], path.strip("/")


def joined(origin: str, path: str) -> str:
    return f"{origin}/{path}" if path else origin


class Address(NamedTuple):
    """A URL, taken apart.

    Attributes:
        origin, path: The two parts of its name.
        protocol: The protocol of the origin.
        outer: The file that holds the origin, if that is an archive.
        caches: The protocols of fsspec's caches that stand before the origin.
        login, query: What the name leaves out, each with its separator.
    """

    origin: str
    path: str
    protocol: str
    outer: "Address | None" = None
    caches: tuple[str, ...] = ()
    login: str = ""
    query: str = ""

    @property
    def name(self) -> str:
        return joined(self.origin, self.path)

    @property
    def url(self) -> str:
        """The URL as fsspec takes it, with its credentials."""
        if self.outer:
            return f"{self.protocol}://{self.path}::{self.outer.url}"
        name = self.name.rpartition("?")[0] + self.query if self.query else self.name
        return "::".join([*self.caches, name.replace("://", f"://{self.login}", 1)])

    def __repr__(self) -> str:
        return f"Address({self.name!r})"


def options_by_protocol(
    address: Address, options: Mapping[str, Any], protocols: Collection[str]
) -> dict[str, dict[str, Any]]:
    """Return the options of each link of a URL. Those under none of the `protocols` are for the last."""
    nested = {key: each for key, each in options.items() if key in protocols and isinstance(each, Mapping)}
    own = {link: dict(nested.get(link, {})) for link in (*address.caches, address.protocol)}
    if address.protocol != "file":
        own[address.protocol] |= {key: value for key, value in options.items() if key not in nested}
    return own


def parse(url: str) -> Address:
    """Return the parts of a URL of fsspec, of a name, or of a local path."""
    *before, last = _LINKS.split(url)
    address = _last_link(last)
    if address.protocol in ARCHIVES and not address.outer:
        raise ValueError(
            f"'{redact(url)}' does not name its archive. Write '{address.protocol}://folder::archive', "
            "where the folder is inside the archive and may be empty."
        )
    for link in reversed(before):
        protocol, _, path = link.partition("://")
        if address.outer or protocol not in CACHES + ARCHIVES:
            raise ValueError(
                f"'{redact(url)}' is a chain that cannot be read. It may hold one zip or tar archive, then "
                "one of fsspec's caches, and then the store, as in 'zip://photos::simplecache::s3://b/a.zip'."
            )
        if protocol in CACHES:
            address = address._replace(caches=(protocol, *address.caches))
        else:
            address = _inside(protocol, path, address)
    return address


def _inside(protocol: str, path: str, outer: Address) -> Address:
    return Address(*split(f"{protocol}+{outer.name.replace('!/', '%21/')}!/{path}"), protocol, outer)


def _last_link(link: str) -> Address:
    protocol, found, rest = link.partition("://")
    if not found or protocol in ("file", "local"):
        drive, path = os.path.splitdrive(os.path.abspath(os.path.expanduser(rest if found else link)))
        return Address(f"file://{drive}", path.replace(os.sep, "/").lstrip("/"), "file")
    if "+" in protocol:
        origin, path = split(link)
        protocol, _, outer = origin.removesuffix("!").partition("+")
        return _inside(protocol, path, _last_link(outer.replace("%21/", "!/")))
    login, query, protocol = "", "", protocol.lower()
    if protocol in WEB and "?" in rest and not _TAG.fullmatch(given := rest.partition("?")[2]):
        # The query may be a signature, and may also be all that tells two files apart.
        query, tag = f"?{given}", hashlib.blake2b(given.encode(), digest_size=8).hexdigest()
        rest = f"{rest.removesuffix(query)}?~{tag}"
    link = f"{protocol}://{rest}"
    if "@" in rest and (match := (_WEB_USER.match(link, at := len(protocol) + 3) or _LOGIN.match(link, at))):
        login, rest = match[0], link[match.end() :]
    return Address(*split(f"{protocol}://{rest.lstrip('/')}"), protocol, login=login, query=query)
