"""A VOC file as an ElementTree. Entities are never expanded."""

from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from tvdata.sources._annotation_files import read_text, too_deep
from tvdata.sources._warnings import WarningLog


def parse(path: str, max_depth: int, log: WarningLog) -> Element:
    """Return a file's root. Tags are in lower case, without a namespace, and `where` names their line."""
    text = read_text(path, log)
    if not (body := text.lstrip()):
        raise ValueError(f"'{path}' is empty. Export it again, or remove it.")
    skipped = text.count("\n", 0, len(text) - len(body))
    parser, tree, open_tags = expat.ParserCreate("utf-8"), TreeBuilder(), list[str]()

    def where() -> str:
        return f"'{path}' line {parser.CurrentLineNumber + skipped}"

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(open_tags) == max_depth:
            raise too_deep(where(), max_depth)
        open_tags.append(tag.rpartition(":")[2].lower())
        tree.start(open_tags[-1], {"where": where()})

    def refuse_entity(name: str, *details: object) -> None:
        raise ValueError(f"{where()}: the entity {name!r} is not expanded. Write its text in its place.")

    parser.StartElementHandler, parser.CharacterDataHandler = start, tree.data
    parser.EndElementHandler = lambda tag: tree.end(open_tags.pop())
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(body.encode("utf-8", "replace"), True)
    except expat.ExpatError as error:
        raise ValueError(
            f"'{path}' line {error.lineno + skipped}: not valid XML ({expat.ErrorString(error.code)}). Check "
            "that the file is complete, and that & is written as &amp;."
        ) from None
    return tree.close()


def text_at(element: Element, *tags: str) -> str:
    """Return the text at a path of tags, or an empty string."""
    for tag in tags:
        if not (found := element.findall(tag)):
            return ""
        if len(found) > 1:
            raise ValueError(f"<{tag}> occurs {len(found)} times in one <{element.tag}>. Keep one.")
        element = found[0]
    return " ".join("".join([element.text or "", *(child.tail or "" for child in element)]).split())
