"""How results look in a notebook."""

import base64
from collections.abc import Iterable
from html import escape
from pathlib import Path
from typing import Any


def data_url(data: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def cell_text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {cell_text(inner)}" for key, inner in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(cell_text, value[:12])) + (", ..." if len(value) > 12 else "")
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
    return "-" if value is None else str(value)


def table_html(rows: Iterable[Iterable[Any]], picture: Path | None = None) -> str:
    cells = ("".join(f"<td>{escape(cell_text(value))}</td>" for value in row) for row in rows)
    table = f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>"
    if picture is None or not picture.is_file():
        return table
    return f'{table}<img alt="Learning curves" src="{data_url(picture.read_bytes(), "image/png")}">'
