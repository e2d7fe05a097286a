"""How results look, in text and in a notebook."""

import base64
import math
from collections.abc import Iterable
from html import escape
from pathlib import Path
from typing import Any


def data_url(data: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def figure(value: float, spread: float = 0.0) -> str:
    """Four digits; more for a large number, or for one whose `spread` is small beside it."""
    if not value or not math.isfinite(value):
        return f"{value:g}"
    finest = min(abs(value), 10, spread * 10 if spread > 1e-9 * abs(value) else math.inf)
    digits = 4 + math.floor(math.log10(abs(value))) - math.floor(math.log10(finest))
    return f"{value:,.{min(digits, 12)}g}"


def cell_text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {cell_text(inner)}" for key, inner in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(cell_text, value[:12])) + (", ..." if len(value) > 12 else "")
    if isinstance(value, float):
        return figure(value)
    return "-" if value is None else str(value)


def table_html(rows: Iterable[Iterable[Any]], picture: Path | None = None) -> str:
    cells = ("".join(f"<td>{escape(cell_text(value))}</td>" for value in row) for row in rows)
    table = f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>"
    if picture is None or not picture.is_file():
        return table
    return f'{table}<img alt="Learning curves" src="{data_url(picture.read_bytes(), "image/png")}">'
