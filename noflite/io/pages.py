"""Writing HTML, in which users' text stays text."""

from collections.abc import Mapping
from pathlib import Path

import jinja2

from noflite.io.files import atomically


def write_page(template: Path, content: Mapping[str, object], path: Path) -> None:
    """Fill a Jinja template with `content`, escaping all of it, and write the page atomically."""
    page = jinja2.Template(template.read_text(encoding="utf-8"), autoescape=True, trim_blocks=True).render(content)
    with atomically(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
