"""The history as CSV files and TensorBoard events, repaired if other programs change them."""

import csv
import io
import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from zoo.storage.history import History, Table
from zoo.system import files

EVENTS = "events.out.tfevents.{}.zoo"
RETRY_SHARE = 0.02  # the largest share of the run's time spent retrying unwritable files
FORMULA_SIGNS = ("=", "+", "-", "@")


def _header(columns: list[str]) -> str:
    """Column names may come from the user, so stop a spreadsheet from running them as formulas."""
    names = [f"'{x}" if x.lstrip().startswith(FORMULA_SIGNS) else x for x in columns]
    line = io.StringIO()
    # In locales that separate with semicolons or tabs, a spreadsheet would split a name there.
    unusual = any(sign in name for name in names for sign in ";\t")
    csv.writer(line, quoting=csv.QUOTE_ALL if unusual else csv.QUOTE_MINIMAL).writerow(names)
    return line.getvalue().removesuffix("\r\n")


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
        lines.insert(0, _header(table.columns))
    return "".join(line + "\n" for line in lines).encode()


def events(history: History, starts: dict[str, int]) -> bytes:
    """Episodes are averaged between rows of progress, since one may end on every step."""
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    stream = io.BytesIO()
    writer = RecordWriter(stream)
    steps, times = history.times.rows().T

    def time_at(step: float) -> float:
        row = max(np.searchsorted(steps, step, side="right") - 1, 0)
        return float(times[row]) if len(times) else time.time()

    def write(group: str, step: float, columns: list[str], values: list[float]) -> None:
        event = Event(wall_time=time_at(step), step=int(step))
        for column, value in zip(columns, values, strict=True):
            if group == "train" or not math.isnan(value):  # elsewhere, NaN stands for no value
                event.summary.value.add(tag=f"{group}/{column}", simple_value=value)
        writer.write(event.SerializeToString())

    if not starts:
        writer.write(Event(wall_time=time_at(0), file_version="brain.Event:2").SerializeToString())
    for name, group in (("metrics", "train"), ("evaluations", "eval"), ("logged", "logged")):
        table = history.tables[name]
        for step, *values in table.rows(starts.get(name, 0)).tolist():
            write(group, step, table.columns[1:], values)
    for step, _, *means in history.progress.rows(starts.get("progress", 0)).tolist():
        if means[1] > 0:
            write("episodes", step, history.progress.columns[2:], means)
    return stream.getvalue()


class LogFile:
    """A file that we append to only while nothing else has changed it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size, self.stamp = -1, (0, 0)

    def _state(self) -> tuple[int, tuple[int, int]]:
        found = self.path.stat()
        return found.st_size, (found.st_ino, found.st_mtime_ns)

    def is_intact(self) -> bool:
        with suppress(OSError):
            return self._state() == (self.size, self.stamp)
        return False

    def write(self, data: bytes) -> None:
        files.replace(self.path, data)
        self.size, self.stamp = len(data), self._state()[1]

    def extend(self, data: bytes) -> bool:
        """Returns False if the file must be written whole instead."""
        if not self.is_intact():
            return False
        if data:
            try:
                files.append(self.path, data)
                self.size, self.stamp = self.size + len(data), self._state()[1]
            except OSError as error:
                if files.is_out_of_space(error):
                    raise
                return False
        return True


class Logs:
    """Starts by writing the whole history, so a resume repeats no row and misses none.

    A file that another program has changed is written again. One that it has locked is tried later.
    """

    def __init__(self, folder: Path, history: History) -> None:
        self.folder, self.history = folder, history
        self.files: dict[str, LogFile] = {}
        self.contents: dict[str, bytes] = {}  # of the files that are not tables
        self.rows_in_csv: dict[str, int] = {}
        self.columns_in_csv: dict[str, int] = {}
        self.rows_in_events: dict[str, int] = {}
        self.events = LogFile(folder / EVENTS.format(0))
        self.old_events: list[Path] = []
        self.blocked: dict[str, OSError] = {}  # why each file that is behind could not be written
        self.retry_at = 0.0

    def put(self, name: str, content: bytes) -> None:
        """The next flush gives the file this content, and later ones keep it so."""
        self.contents[name] = content
        self.files.pop(name, None)

    def flush(self, insist: bool = False) -> None:
        """Blocked files are retried now with `insist`, and otherwise only occasionally."""
        updates: dict[str, Callable[[], None]] = {
            **{f"{name}.csv": partial(self._update_csv, name) for name in self.history.tables},
            **{name: partial(self._update_content, name) for name in self.contents},
            EVENTS.format("*"): self._update_events,
        }
        retry = insist or time.monotonic() >= self.retry_at
        for name, update in updates.items():
            if name in self.blocked and not retry:
                continue
            began = time.monotonic()
            try:
                update()
                self.blocked.pop(name, None)
            except OSError as error:
                if files.is_out_of_space(error):
                    raise
                self.blocked[name] = error
                self.retry_at = max(self.retry_at, began + (time.monotonic() - began) / RETRY_SHARE)

    def _file(self, name: str) -> LogFile:
        if name not in self.files:
            self.files[name] = LogFile(self.folder / name)
        return self.files[name]

    def _update_content(self, name: str) -> None:
        if not self._file(name).is_intact():
            self._file(name).write(self.contents[name])

    def _update_csv(self, name: str) -> None:
        table, file = self.history.tables[name], self._file(f"{name}.csv")
        start = self.rows_in_csv.get(name, 0)
        if name == "logged" and not table:  # most runs have none
            if name not in self.rows_in_csv:
                file.path.unlink(missing_ok=True)  # left by a run that this one replaced
            current = True
        elif self.columns_in_csv.get(name) != len(table.columns):
            current = False
        elif start:
            current = file.extend(csv_rows(name, table, start))
        else:
            current = not len(table) and file.is_intact()
        if not current:
            file.write(csv_rows(name, table, 0))
        self.rows_in_csv[name], self.columns_in_csv[name] = len(table), len(table.columns)

    def _update_events(self) -> None:
        starts = self.rows_in_events
        if not starts or not self.events.extend(events(self.history, starts)):
            self.old_events = list(self.folder.glob(EVENTS.format("*")))
            # A new name, since a running TensorBoard does not read a file again from its start.
            self.events = LogFile(self.folder / EVENTS.format(time.time_ns()))
            self.events.write(events(self.history, {}))
        self.rows_in_events = {name: len(table) for name, table in self.history.tables.items()}
        for old in self.old_events:
            old.unlink(missing_ok=True)
        self.old_events = []
