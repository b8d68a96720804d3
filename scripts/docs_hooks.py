"""MkDocs hooks that let the same Markdown be read on a code host and built into a site.

The site is laid out as the repository is: the README is at its root, and the manual is under docs/. Relative links
therefore mean the same in both places, and no page has to be copied. Formulas become MathML as the site is built, so
its pages need no script to show them.
"""

import html
import re
from collections.abc import Iterator
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

_LINK = re.compile(r'(?:\]\(|\bsrc=")([^)"#\s]+)')  # the target of a Markdown link or an HTML image, less its anchor
_FOLDER_LINK = re.compile(r"\]\(([^):\s]+/)\)")
# In a numpydoc list of definitions, each term is a line of code, and its definition is indented below it.
_DEFINED_TERM = re.compile(r"^(?:<p>)?(<code>.*</code>)\n {4}", re.MULTILINE)
# The Arithmatex extension leaves each formula's LaTeX in a span, as \(...\), or in a div, as \[...\].
_FORMULA = re.compile(r'<(?P<tag>span|div) class="arithmatex">\s*\\[(\[](?P<latex>.*?)\\[)\]]\s*</(?P=tag)>', re.DOTALL)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Replace the files of docs/ by the manual's pages and what they link to, each at its path in the repository."""
    manual = Path(config.docs_dir).resolve()
    root = manual.parent
    chosen = [file for file in files if file.src_dir != config.docs_dir]  # those of the theme
    for path in _with_linked_files([root / "README.md", *manual.rglob("*.md")]):
        chosen.append(File(str(path.relative_to(root)), str(root), config.site_dir, config.use_directory_urls))
    return Files(chosen)


def on_page_markdown(markdown: str, **_: object) -> str:
    """Point each link to a folder at that folder's README, which is what a code host shows there."""
    return _FOLDER_LINK.sub(r"](\1README.md)", markdown)


def on_page_content(content: str, **_: object) -> str:
    """Turn a page's formulas from LaTeX into MathML, and mend two forms in docstrings that Markdown doesn't know."""
    content = content.replace("::</p>", ":</p>")  # numpydoc's mark for a literal block
    content = _DEFINED_TERM.sub(r"<p>\1: ", content)  # a new paragraph for each, or they would all run together
    return _FORMULA.sub(_as_mathml, content)


def _with_linked_files(pages: list[Path]) -> list[Path]:
    """List these pages, and every file that can be reached from them by links."""
    found = set(pages)
    unread = list(pages)
    while unread:
        for path in _linked_files(unread.pop()):
            if path not in found and path.suffix == ".md":
                unread.append(path)
            found.add(path)
    return sorted(found)


def _linked_files(page: Path) -> Iterator[Path]:
    """Give the files that a page links to. A link to a missing file is left for MkDocs to report."""
    for target in _LINK.findall(page.read_text(encoding="utf-8")):
        path = (page.parent / target).resolve()
        if path.is_file():
            yield path


def _as_mathml(formula: re.Match[str]) -> str:
    tag = formula["tag"]
    mathml = convert(html.unescape(formula["latex"]), display="block" if tag == "div" else "inline")
    return f'<{tag} class="arithmatex">{mathml}</{tag}>'
