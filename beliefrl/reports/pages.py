"""Filling the HTML templates. A page holds its own pictures and videos, and all text is escaped."""

import io
import mimetypes
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from ..display import cell_text, data_url
from ..system.files import atomic_write

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


def as_png(figure: Figure) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()


def _embedded(source: Figure | Path) -> str:
    if isinstance(source, Figure):
        return data_url(as_png(source), "image/png")
    return data_url(source.read_bytes(), mimetypes.types_map[source.suffix])


_TEMPLATES.filters |= {"embedded": _embedded, "cell": cell_text}


def write_picture(path: Path, figure: Figure) -> Path:
    with atomic_write(path) as file:
        file.write(as_png(figure))
    return path


def write_page(path: Path, template: str, **values: Any) -> Path:
    page = _TEMPLATES.get_template(template).render(**values)
    with atomic_write(path) as file:
        file.write(page.encode())
    return path
