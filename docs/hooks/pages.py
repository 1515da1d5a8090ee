"""Brings the README, the guide for contributors, the licence and the examples into the site.

Links in the manual are written for a reader of the repository, and are pointed here at the site's pages.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[2]
# Files outside `docs/`, and the pages that show them.
PAGES = {"README.md": "index.md", "CONTRIBUTING.md": "contributing.md", "LICENSE": "LICENSE.md"}
SCRIPTS = sorted(path.relative_to(ROOT).as_posix() for path in (ROOT / "examples").rglob("*.py"))


def _page(name: str) -> str:
    """Return the page that shows a file of the repository."""
    others = PAGES | {script: f"{script}.md" for script in SCRIPTS} | {"examples": "examples/index.md"}
    return others.get(name, name.removeprefix("docs/"))


def on_config(config: MkDocsConfig) -> None:
    """Take the site's menu from the README's tables of pages."""
    manual = (ROOT / "README.md").read_text("utf-8").partition("## Manual")[2]
    sections = [
        {heading: [{title: _page(name)} for title, name in re.findall(r"^\| \[(.+?)\]\((.+?)\)", rows, re.M)]}
        for heading, rows in re.findall(r"^\| (.+?) \|.*\n\|-.*\n((?:\|.*\n)+)", manual, re.M)
    ]
    config.nav = [{"Home": "index.md"}, {"Gallery": "gallery.md"}, *sections]


def on_files(files: Files, config: MkDocsConfig) -> None:
    texts = {page: (ROOT / name).read_text("utf-8") for name, page in PAGES.items()}
    for script in SCRIPTS:
        texts[f"{script}.md"] = f"# {script}\n\n```python\n{(ROOT / script).read_text('utf-8')}```\n"
    texts["examples/index.md"] = "# Examples\n\n" + "".join(f"- [{s}](../../{s})\n" for s in SCRIPTS)
    for page, text in texts.items():
        files.append(File.generated(config, page, content=text))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    here = page.file.src_uri
    folder = "" if here in PAGES.values() else posixpath.dirname(f"docs/{here}")

    def point(link: re.Match[str]) -> str:
        target = _page(posixpath.normpath(posixpath.join(folder, link[1])))
        return f"]({posixpath.relpath(target, posixpath.dirname(here) or '.')}"

    return re.sub(r"\]\((?!https?:)([\w./-]+)(?=[)#])", point, markdown)
