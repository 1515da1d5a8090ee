"""Where a VOC split's XML files and images are, and which belong together."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from tvdata.errors import choices
from tvdata.io import storage
from tvdata.sources._annotation_files import brief, read_lines
from tvdata.sources._files import existing_folder, listing, walk
from tvdata.sources._warnings import WarningLog

_CLASS_LIST_ROW = re.compile(r"(.*\S)\s+(?:-1|0|1)")
_SPLITS = frozenset({"train", "val", "valid", "validation", "test"})
_PHOTOS = re.compile(r"(^|/)((jpe?g|png)?(image|img)|jpe?g|photo|pic(ture)?|frame)s?/", re.IGNORECASE)
_MASKS = re.compile(r"mask|segment", re.IGNORECASE)

Folder = str | os.PathLike[str] | None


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


def _has_xml(folder: str) -> bool:
    return storage.isdir(folder) and any(walk(folder, (".xml",)))


def _is_within(path: str, folder: str) -> bool:
    names = storage.parts(folder)
    return storage.parts(path)[: len(names)] == names


def _under(prefix: str, files: dict[str, list[str]]) -> dict[str, list[str]]:
    return {stem.removeprefix(prefix): paths for stem, paths in files.items() if stem.startswith(prefix)}


class Layout:
    """A split is a list of names, or a folder above or below those of the XML files and the images.

    Attributes:
        xml_folder, image_folder: Where they were looked for.
    """

    def __init__(
        self, root: str, split: str | None, images: Folder, annotations: Folder, suffixes: tuple[str, ...]
    ) -> None:
        self._root, self._suffixes = root, suffixes
        sets = None if split is None else _child(root, "imagesets")
        self._lists = _by_stem(_child(sets, "main") or sets, (".txt",)) if sets else {}
        self._list = self._lists[split][0] if split in self._lists else None
        self._part = None if self._list else split  # The name of the split's folders.
        self.xml_folder = self._find_xml(annotations)
        inside = self._part and _is_within(self.xml_folder, os.path.join(root, self._part))
        base = os.path.join(root, str(split)) if inside else root
        if images is None:
            self.image_folder = _child(base, "jpegimages", "images") or base
        else:
            self.image_folder = self._given("images", images)
        self._files = _by_stem(self.xml_folder, (".xml",))
        self._images = _by_stem(self.image_folder, suffixes)
        if not any(self._own(stem) in self._images for stem in self._files):
            self._align()
        self._owners: dict[str, str] = {}

    def _parts(self, path: str) -> set[str]:
        return set(Path(os.path.relpath(path, self._root)).parts)

    def _of_other_split(self, path: str) -> bool:
        parts = self._parts(path)
        return self._part is not None and self._part not in parts and not parts.isdisjoint(_SPLITS)

    def _given(self, argument: str, folder: str | os.PathLike[str]) -> str:
        """Return the split's own part of a folder that an argument names, or else all of it."""
        if not isinstance(folder, str | os.PathLike):
            raise TypeError(f"{argument}={folder!r} must be the path of a folder.")
        folder, part = storage.as_listed(os.path.expanduser(folder)), self._part or ""
        whole = storage.join(self._root, folder)
        places = os.path.join(whole, part), storage.join(os.path.join(self._root, part), folder)
        found = existing_folder(argument, next(filter(storage.isdir, places), whole))
        if self._of_other_split(found):
            raise ValueError(
                f"{argument}='{folder}' belongs to another split than {part!r}. Give this split's folder, "
                "or pass split=None."
            )
        return found

    def _find_xml(self, given: Folder) -> str:
        root, part = self._root, self._part
        folders = listing(root, ())[0]
        if given is not None:
            found = [self._given("annotations", given)]
            found = found if part is None or part in self._parts(found[0]) else []
        elif part is None or (part in folders and _has_xml(os.path.join(root, part))):
            base = os.path.join(root, part) if part else root
            usual = _child(base, "annotations", "xmls", "labels")
            found = [usual if usual and _has_xml(usual) else base]
        else:
            found = list(filter(_has_xml, (os.path.join(root, folder, part) for folder in folders)))
        if len(found) > 1:
            raise ValueError(f"Both '{found[0]}' and '{found[1]}' hold XML files. Set annotations= to one.")
        if not found and part not in folders:
            known = self._lists or folders
            raise FileNotFoundError(
                f"split={part!r} is neither a list in ImageSets/Main nor a folder of XML files in '{root}'. "
                f"{choices(part, known) + ' Or pass' if known else 'Pass'} split=None for every XML file."
            )
        if not found or not _has_xml(found[0]):
            place = found[0] if found else os.path.join(root, part or "")
            raise FileNotFoundError(f"No XML files in '{place}'. Check root=, or set annotations=.")
        return found[0]

    def _own(self, stem: str) -> str:
        """Return the stem of an XML file's image, for `a.xml` and for `a.jpg.xml`."""
        bare, suffix = posixpath.splitext(stem)
        return bare if stem not in self._images and suffix.lower() in self._suffixes else stem

    def _align(self) -> None:
        """Look within both folders, if the XML files' names fit the images of just one subfolder."""
        common = posixpath.join(posixpath.commonpath(list(map(posixpath.dirname, self._files))), "")
        stems = {self._own(stem) for stem in _under(common, self._files)}
        prefixes = {
            image[: slash.end()]
            for image in self._images
            for slash in re.finditer("^|/", image)
            if image[slash.end() :] in stems
        }
        places = {prefix: os.path.join(self.image_folder, prefix) for prefix in prefixes}
        found = [each for each in prefixes if not (_MASKS.search(each) or self._of_other_split(places[each]))]
        found = [each for each in found if self._part in self._parts(places[each])] or found
        found = found if "" in found else list(filter(_PHOTOS.search, found)) or found
        if len(found) == 1:
            self._files, self._images = _under(common, self._files), _under(found[0], self._images)
            self.image_folder = places[found[0]].rstrip("/")

    def annotations(self, log: WarningLog) -> Iterator[tuple[str, str]]:
        """Yield the stem and the path of each XML file."""
        if self._list is None:
            yield from ((stem, self._files[stem][0]) for stem in sorted(self._files))
            return
        seen = set()
        for where, line in read_lines(self._list, log):
            line = _composed(line).strip('"').replace("\\", "/")
            bare = os.path.splitext(line)[0]
            marked = _CLASS_LIST_ROW.fullmatch(line)
            stems = (line, marked[1] if marked else line, bare, os.path.basename(bare))
            if (stem := next((stem for stem in stems if stem in self._files), None)) is None:
                raise FileNotFoundError(
                    f"{where}: {brief(line)} has no XML file in '{self.xml_folder}'. Add it, remove the "
                    "line, or set annotations= to the folder that holds it."
                )
            if stem in seen:
                log.note("images that are listed again give one sample per line.", where)
            seen.add(stem)
            yield stem, self._files[stem][0]
        if not seen:
            raise ValueError(f"'{self._list}' is empty. List one image name per line.")

    def image(self, stem: str, filename: str, log: WarningLog) -> str:
        """Return the image with the XML file's own stem. <filename> is often stale, so it comes second."""
        named, suffix = os.path.splitext(_composed(posixpath.basename(filename.replace("\\", "/"))))
        own, where = self._own(stem), f"'{self._files[stem][0]}'"
        bare = posixpath.splitext(stem)[0]
        candidates = (own, named, bare) if bare in self._files else (own, bare, named)
        if (found := next((each for each in candidates if each in self._images), None)) is None:
            raise FileNotFoundError(
                f"{where} has no image named {own!r} in '{self.image_folder}'. Add it, leave the file out, "
                "or set images= to the folder that holds it."
            )
        paths, suffix = self._images[found], stem.removeprefix(own) or suffix
        fitting = [path for path in paths if path.lower().endswith(suffix.lower())] or paths
        if self._owners.setdefault(fitting[0], stem) != stem or (found != own and found in self._files):
            message = "XML files are paired with an image that has another XML file. Is their own missing?"
            log.fault(message, f"{where} with '{fitting[0]}'")
        elif found != own:
            message = "XML files without an image of their own name use <filename>, or a shorter name."
            log.note(message, f"{where} with '{fitting[0]}'")
        elif named != posixpath.basename(own) and named in self._files and named in self._images:
            message = "XML files whose <filename> names another image are paired by their own name."
            log.note(message, where)
        if len(fitting) > 1:
            message = "XML files fit several images, and take the first. Name the right one in <filename>."
            log.fault(message, f"{where} with '{fitting[0]}'")
        return fitting[0].removeprefix(os.path.join(self._root, ""))

    def review(self, log: WarningLog) -> None:
        """Warn of the images that no XML file took, unless they may belong to another split."""
        if self._list is None and (self._part is None or self._part in self._parts(self.image_folder)):
            found = {path for paths in self._images.values() for path in paths}
            for path in sorted(found - self._owners.keys()):
                log.fault(
                    "images without an XML file are left out.", f"'{os.path.relpath(path, self._root)}'"
                )
