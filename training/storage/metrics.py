"""Reading metrics.csv. It imports no TensorFlow."""

import csv
import io
from pathlib import Path

from ...errors import UsageError


def read_metrics(folder: Path) -> list[dict[str, float]]:
    """The rows, without their empty cells."""
    path = folder / "metrics.csv"
    if not path.exists():
        return []
    try:
        # A killed run may have left its last line unfinished.
        whole_lines = path.read_bytes().decode("utf-8-sig").rpartition("\n")[0]
        return [
            {name: float(cell) for name, cell in row.items() if cell} | {"step": int(row["step"])}
            for row in csv.DictReader(io.StringIO(whole_lines, newline=""))
        ]
    except (ValueError, KeyError, TypeError, csv.Error) as error:
        raise UsageError(f"{path} is damaged: {error!r}") from error
