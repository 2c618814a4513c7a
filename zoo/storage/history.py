"""The record of a run. It is part of every checkpoint, and the log files are views of it."""

import time
from array import array
from collections.abc import Sequence

import numpy as np

from zoo.seam import Array, State

COUNTERS = ("sums", "updates", "averaged", "seconds")


class Table:
    """Rows of numbers, eight bytes each. Rows are only ever added, so views of them stay true."""

    def __init__(self, columns: Sequence[str] = ()) -> None:
        self.columns = list(columns)
        self._store, self._stored = np.empty(0), 0  # with room to spare, and how much is filled
        self._recent = array("d")  # quicker to append to; moved to the store when rows are read

    def __len__(self) -> int:
        return (self._stored + len(self._recent)) // len(self.columns) if self.columns else 0

    def append(self, *row: float) -> None:
        self._recent.extend(row)

    def extend(self, rows: Array) -> None:
        self._recent.frombytes(rows.astype(float).tobytes())

    def rows(self, start: int = 0) -> Array:
        """A read-only view, which costs the same however many rows there are."""
        if self._recent:
            filled, end = self._stored, self._stored + len(self._recent)
            if end > len(self._store):
                smaller, self._store = self._store, np.empty(2 * end)
                self._store[:filled] = smaller[:filled]
            self._store[filled:end] = self._recent
            self._stored, self._recent = end, array("d")
        width = max(len(self.columns), 1)
        view = self._store[start * width : self._stored].reshape(-1, width)
        view.flags.writeable = False
        return view

    def column(self, name: str, start: int = 0) -> Array:
        return self.rows(start)[:, self.columns.index(name)]


class History:
    def __init__(self) -> None:
        self.episodes = Table(["step", "return", "length"])
        self.evaluations = Table(["step", "mean", "std", "length"])
        self.metrics = Table()
        self.progress = Table(["step", "seconds", "return", "length"])
        self.times = Table(["step", "time"])  # when each row of progress was added, in Unix time
        names = ("episodes", "evaluations", "metrics", "progress")
        self.tables: dict[str, Table] = {name: getattr(self, name) for name in names}
        self.sums: dict[str, float] = {}  # of the updates since the last row of metrics
        self.updates = 0
        self.averaged = 0  # episodes that the rows of progress cover
        self.seconds = 0.0  # spent in `learn`

    def note_update(self, metrics: dict[str, float]) -> None:
        sums = self.sums
        for key, value in metrics.items():
            sums[key] = sums.get(key, 0.0) + value
        self.updates += 1

    def take_means(self) -> dict[str, float]:
        means = {key: total / self.updates for key, total in self.sums.items()}
        self.sums, self.updates = {}, 0
        return means

    def add_metrics(self, step: int, metrics: dict[str, float]) -> None:
        self.metrics.columns = self.metrics.columns or ["step", *sorted(metrics)]
        self.metrics.append(step, *(metrics[key] for key in self.metrics.columns[1:]))

    def add_progress(self, step: int) -> None:
        """The time so far, and the mean of the episodes since the last such row."""
        new, self.averaged = self.episodes.rows(self.averaged), len(self.episodes)
        means = new[:, 1:].mean(axis=0) if len(new) else (np.nan, np.nan)
        self.progress.append(step, self.seconds, *means)
        self.times.append(step, time.time())

    def recent_return(self, episodes: int = 20) -> float | None:
        count = len(self.episodes)
        return (
            float(self.episodes.column("return", max(0, count - episodes)).mean())
            if count
            else None
        )

    def state(self) -> State:
        tables = {name: {"columns": t.columns, "rows": t.rows()} for name, t in self.tables.items()}
        counters = {name: getattr(self, name) for name in COUNTERS}
        return {"tables": tables, "times": self.times.rows()} | counters

    def restore(self, state: State) -> None:
        for name, saved in state["tables"].items():
            self.tables[name].columns = saved["columns"]
            self.tables[name].extend(saved["rows"])
        for name in COUNTERS:
            setattr(self, name, state[name])
        if "times" in state:
            self.times.extend(state["times"])
        else:  # an older run kept only durations, so take it to have stopped just now
            self.times.extend(self.progress.rows()[:, :2] + [0, time.time() - self.seconds])
