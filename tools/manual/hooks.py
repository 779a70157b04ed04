"""MkDocs hooks that let the manual link to files outside docs/.

Those links work as they are for someone who browses the repository. The site gets a copy of each
such file under repository/, so it needs no other host. A link to a missing file fails the build.
"""

import posixpath
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files, InclusionLevel
from pygments.formatters import HtmlFormatter

ROOT = Path(__file__).parents[2]
COPIES = "repository/"
_LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")


def on_files(files: Files, config: Any) -> Files:
    """Add the code blocks' colours, and a page for each file of the repository that is linked."""
    colours = HtmlFormatter(style="friendly").get_style_defs(".codehilite")
    files.append(File.generated(config, "code.css", content=colours))
    pages = list(files.documentation_pages())
    for page in pages:  # The list grows, since a copied page may have links too.
        for link in _LINK.findall(page.content_string):
            target = _target(page, link)
            is_new = not files.get_file_from_path(_place_in_site(target))
            if is_new and not target.startswith("docs/") and (ROOT / target).is_file():
                files.append(copy := _copy(target, config))
                pages += [copy] * target.endswith(".md")
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Point each link at its target's place in the site."""

    def moved(link: re.Match[str]) -> str:
        place = _place_in_site(_target(page.file, link[0]))
        return posixpath.relpath(place, posixpath.dirname(page.file.src_uri) or ".")

    return _LINK.sub(moved, markdown)


def _target(page: File, link: str) -> str:
    """Return the path in the repository to which a page's link leads."""
    path = page.src_uri
    source = path.removeprefix(COPIES) if path.startswith(COPIES) else f"docs/{path}"
    return posixpath.normpath(posixpath.join(posixpath.dirname(source), link))


def _place_in_site(path: str) -> str:
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return COPIES + path.removesuffix(".md") + ".md"


def _copy(path: str, config: Any) -> File:
    text = (ROOT / path).read_text(encoding="utf-8")
    if not path.endswith(".md"):
        text = f"# `{path}`\n\n````{Path(path).suffix[1:]}\n{text}````\n"
    place = _place_in_site(path)
    return File.generated(config, place, content=text, inclusion=InclusionLevel.NOT_IN_NAV)
