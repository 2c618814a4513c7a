"""The history as CSV files and TensorBoard events."""

import io
import time
from pathlib import Path

from zoo.storage.history import History, Table
from zoo.system import files

EVENTS = "events.out.tfevents.{}.zoo"


def csv_rows(name: str, table: Table, start: int) -> bytes:
    whole = [
        column == "step" or (name, column) == ("episodes", "length") for column in table.columns
    ]
    lines = [
        ",".join(
            str(int(x)) if is_whole else repr(x) for x, is_whole in zip(row, whole, strict=True)
        )
        for row in table.rows(start).tolist()
    ]
    if start == 0 and table.columns:
        lines.insert(0, ",".join(table.columns))
    return "".join(line + "\n" for line in lines).encode()


def events(history: History, starts: dict[str, int]) -> bytes:
    """Episodes are averaged between the rows of progress: there may be one a step."""
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    stream = io.BytesIO()
    writer = RecordWriter(stream)

    def write(group: str, step: float, columns: list[str], values: list[float]) -> None:
        event = Event(wall_time=time.time(), step=int(step))
        for column, value in zip(columns, values, strict=True):
            event.summary.value.add(tag=f"{group}/{column}", simple_value=value)
        writer.write(event.SerializeToString())

    if not starts:
        writer.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
    for name, group in (("metrics", "train"), ("evaluations", "eval")):
        table = history.tables[name]
        for step, *values in table.rows(starts.get(name, 0)).tolist():
            write(group, step, table.columns[1:], values)
    for step, _, *means in history.progress.rows(starts.get("progress", 0)).tolist():
        if means[1] > 0:
            write("episodes", step, ["return", "length"], means)
    return stream.getvalue()


class Logs:
    """Starts by writing the whole history, so a resume repeats no row and misses none."""

    def __init__(self, folder: Path, history: History) -> None:
        self.folder, self.history = folder, history
        # A new name, since a running TensorBoard does not read a file again from its start.
        self.events = folder / EVENTS.format(time.time_ns())
        self.written: dict[str, int] = {}

    def flush(self) -> None:
        tables, written = self.history.tables, self.written
        # If someone has deleted a file, all are written again.
        if not all(path.exists() for path in (self.events, *map(self._csv, tables))):
            written = {}
        grown = [name for name, table in tables.items() if len(table) != written.get(name)]
        for name in grown:
            start = written.get(name, 0)
            put = files.append if start else files.replace
            put(self._csv(name), csv_rows(name, tables[name], start))
        if not written:
            for old in self.folder.glob(EVENTS.format("*")):
                old.unlink()
            self.events.touch()
        if grown:
            files.append(self.events, events(self.history, written))
        self.written = {name: len(table) for name, table in tables.items()}

    def _csv(self, name: str) -> Path:
        return self.folder / f"{name}.csv"
