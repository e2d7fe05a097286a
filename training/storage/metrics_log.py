"""Writing a run's metrics to metrics.csv and to TensorBoard events."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import tensorflow as tf

from ...files import atomic_write
from .metrics import read_metrics


class MetricsLog:
    """Rows after `steps` are dropped: a killed run wrote them past its last checkpoint."""

    def __init__(self, folder: Path, columns: Sequence[str], steps: int) -> None:
        self._path, self._columns = folder / "metrics.csv", columns
        kept = [row for row in read_metrics(folder) if row["step"] <= steps]
        with atomic_write(self._path) as file:
            file.write(self._lines([{name: name for name in columns}, *kept]).encode())
        with tf.device("/CPU:0"):
            self._events = tf.summary.create_file_writer(str(folder / "tensorboard"))

    def _lines(self, rows: Sequence[Mapping[str, object]]) -> str:
        text = io.StringIO()
        csv.DictWriter(text, self._columns, extrasaction="ignore", lineterminator="\n").writerows(rows)
        return text.getvalue()

    def write(self, row: Mapping[str, float]) -> None:
        with self._path.open("a") as file:
            file.write(self._lines([row]))
        # Raw protocol buffers, because tf.summary.scalar needs the tensorboard package.
        summary = tf.compat.v1.Summary()
        for name, value in row.items():
            if name != "step":
                summary.value.add(tag=name, simple_value=value)
        with tf.device("/CPU:0"), self._events.as_default():
            tf.summary.experimental.write_raw_pb(summary.SerializeToString(), int(row["step"]))
        self._events.flush()

    def close(self) -> None:
        self._events.close()
