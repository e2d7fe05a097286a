"""Writing a run's metrics to metrics.csv and to TensorBoard events."""

import contextlib
import csv
import io
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import tensorflow as tf

from ...system.files import atomic_write, writing
from .metrics import read_metrics


class MetricsLog:
    """Rows after `steps` are dropped: a killed run wrote them past its last checkpoint."""

    def __init__(self, folder: Path, columns: Sequence[str], steps: int) -> None:
        self._path, rows = folder / "metrics.csv", read_metrics(folder)
        self._columns = list(columns)
        kept = [row for row in rows if row["step"] <= steps]
        self._rewrite(kept)
        if len(kept) < len(rows):  # Event files cannot be edited, so they are written again.
            shutil.rmtree(folder / "tensorboard", ignore_errors=True)
        with writing(folder / "tensorboard"), tf.device("/CPU:0"):
            (folder / "tensorboard").mkdir(exist_ok=True)
            self._events = tf.summary.create_file_writer(str(folder / "tensorboard"))
        for row in kept if len(kept) < len(rows) else ():
            self._write_events(row)

    def _rewrite(self, rows: Sequence[Mapping[str, float]]) -> None:
        self._columns = list(dict.fromkeys([*self._columns, *(name for row in rows for name in row)]))
        with atomic_write(self._path) as file:
            file.write(self._lines([{name: name for name in self._columns}, *rows]))

    def _lines(self, rows: Sequence[Mapping[str, object]]) -> bytes:
        text = io.StringIO()
        csv.DictWriter(text, self._columns).writerows(rows)
        return text.getvalue().encode()

    def write(self, row: Mapping[str, float]) -> None:
        if row.keys() <= set(self._columns):
            with writing(self._path), self._path.open("ab") as file:
                file.write(self._lines([row]))
        else:
            self._rewrite([*read_metrics(self._path.parent), row])
        self._write_events(row)

    def _write_events(self, row: Mapping[str, float]) -> None:
        # Raw protocol buffers, because tf.summary.scalar needs the tensorboard package.
        summary = tf.compat.v1.Summary()
        for name, value in row.items():
            if name != "step":
                summary.value.add(tag=name, simple_value=value)
        with writing(self._path.with_name("tensorboard"), tf.errors.OpError), tf.device("/CPU:0"):
            with self._events.as_default():
                tf.summary.experimental.write_raw_pb(summary.SerializeToString(), int(row["step"]))
            self._events.flush()

    def close(self) -> None:
        with contextlib.suppress(tf.errors.OpError):  # Every row was flushed, and any failure reported then.
            self._events.close()
