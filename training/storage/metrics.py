"""Reading metrics.csv. It imports no TensorFlow."""

import csv
from pathlib import Path

from ...errors import UsageError


def read_metrics(folder: Path) -> list[dict[str, float]]:
    """The rows, without their empty cells."""
    path = folder / "metrics.csv"
    if not path.exists():
        return []
    try:
        whole_lines = path.read_text(encoding="utf-8-sig").split("\n")[:-1]  # A kill may have cut the last.
        return [
            {name: float(cell) for name, cell in row.items() if cell} | {"step": int(row["step"])}
            for row in csv.DictReader(whole_lines)
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path} is damaged: {error!r}") from error
