"""XML as a small tree that knows its line numbers, and never expands an entity."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers import expat

from tvdata.sources._annotation_files import read_text, too_deep
from tvdata.sources._warnings import WarningLog


@dataclass
class Element:
    """An element, whose tag is in lower case and has no namespace."""

    tag: str
    where: str
    pieces: list[str] = field(default_factory=list)
    children: list["Element"] = field(default_factory=list)

    def find(self, tag: str) -> list["Element"]:
        """Return the direct children with a tag."""
        return [child for child in self.children if child.tag == tag]

    def descendants(self, tag: str) -> Iterator["Element"]:
        """Yield the elements with a tag at any depth, in the file's order."""
        pending = self.children[::-1]
        while pending:
            element = pending.pop()
            if element.tag == tag:
                yield element
            pending += element.children[::-1]

    def text(self, *tags: str) -> str:
        """Return the text at a path of tags, or an empty string."""
        if not tags:
            return " ".join("".join(self.pieces).split())
        found = self.find(tags[0])
        if len(found) > 1:
            raise ValueError(f"<{tags[0]}> occurs {len(found)} times in one <{self.tag}>. Keep one.")
        return found[0].text(*tags[1:]) if found else ""


def parse(path: str, max_depth: int, log: WarningLog) -> Element:
    """Return a file's root element."""
    text = read_text(path, log)
    body = text.lstrip()
    skipped = text.count("\n", 0, len(text) - len(body))
    parser = expat.ParserCreate("utf-8")
    stack = [Element("", "")]

    def where() -> str:
        return f"'{path}' line {parser.CurrentLineNumber + skipped}"

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(stack) > max_depth:
            raise too_deep(where(), max_depth)
        stack.append(Element(tag.rpartition(":")[2].lower(), where()))
        stack[-2].children.append(stack[-1])

    def refuse_entity(name: str, *details: object) -> None:
        raise ValueError(f"{where()}: the entity {name!r} is not expanded. Write its text in its place.")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: stack.pop()
    parser.CharacterDataHandler = lambda piece: stack[-1].pieces.append(piece)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(body.encode("utf-8", "replace"), True)
    except expat.ExpatError as error:
        raise ValueError(
            f"'{path}' line {error.lineno + skipped}: not valid XML ({expat.ErrorString(error.code)}). Check "
            "that the file is complete, and that & is written as &amp;."
        ) from None
    return stack[0].children[0]
