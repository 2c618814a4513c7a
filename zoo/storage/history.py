"""The record of a run. It is part of every checkpoint, and the log files are views of it."""

import time
from array import array
from collections.abc import Mapping, Sequence

import numpy as np

from zoo.envs.infos import SUCCESS
from zoo.seam import Array, Arrays, State

COUNTERS = ("sums", "updates", "averaged", "seconds")
SUCCESS_RATE = "success_rate"
RESERVED = ("step", "return", "length", "mean", "std", "seconds", SUCCESS_RATE)  # our own columns


def column_of(key: str) -> str:
    """The column that records this key of `info`."""
    return f"info.{key}" if key in RESERVED else key


def averaged(key: str) -> str:
    """The column that records this key's mean over several episodes."""
    return SUCCESS_RATE if key == SUCCESS else column_of(key)


def mean_of(key: str, values: Array) -> float:
    """The mean over episodes that have a value. For success, a missing value counts as failure."""
    known = values[~np.isnan(values)]
    return float(known.sum() / len(values if key == SUCCESS else known)) if len(known) else np.nan


class Table:
    """Append-only rows of float64, so views of the rows stay valid."""

    def __init__(self, columns: Sequence[str] = ()) -> None:
        self.columns = list(columns)
        self._store, self._stored = np.empty(0), 0  # an over-allocated buffer, and its used length
        self._recent = array("d")  # quicker to append to; moved to the store when rows are read

    def __len__(self) -> int:
        return (self._stored + len(self._recent)) // len(self.columns) if self.columns else 0

    def append(self, *row: float) -> None:
        self._recent.extend(row)

    def put(self, row: Mapping[str, float]) -> None:
        """Append by name. A new name adds a column, and what a row lacks is NaN."""
        if new := [name for name in row if name not in self.columns]:
            rows = self.rows()
            self._store = np.hstack([rows, np.full((len(rows), len(new)), np.nan)]).ravel()
            self.columns, self._stored = self.columns + new, len(self._store)
        self.append(*(row.get(name, np.nan) for name in self.columns))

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
        rows = self.rows(start)
        if name not in self.columns:
            return np.full(len(rows), np.nan)
        return rows[:, self.columns.index(name)]

    def latest(self) -> dict[str, float]:
        return dict(zip(self.columns, self.rows()[-1].tolist(), strict=True)) if self else {}

    def after(self, count: int) -> Arrays:
        """The columns after the first few, by name."""
        return {name: self.column(name) for name in self.columns[count:]}


class History:
    def __init__(self) -> None:
        self.episodes = Table(["step", "return", "length"])
        self.evaluations = Table(["step", "mean", "std", "length"])
        self.metrics = Table()
        self.progress = Table(["step", "seconds", "return", "length"])
        self.logged = Table(["step"])  # by the user's callbacks
        self.times = Table(["step", "time"])  # when each row of progress was added, in Unix time
        names = ("episodes", "evaluations", "metrics", "progress", "logged")
        self.tables: dict[str, Table] = {name: getattr(self, name) for name in names}
        self.sums: dict[str, float] = {}  # of the updates since the last row of metrics
        self.updates = 0
        self.averaged = 0  # episodes that the rows of progress cover
        self.seconds = 0.0  # spent in `learn`
        self.first_comparable = 0  # index into evaluations: earlier ones were on another task
        self.noted: dict[str, list[float]] = {}  # the sum and count of each, since the last row

    def add_episode(self, step: int, total: float, length: int, info: Mapping[str, float]) -> None:
        if info or len(self.episodes.columns) > 3:
            own = {column_of(key): x for key, x in info.items()}
            self.episodes.put({"step": step, "return": total, "length": length} | own)
        else:
            self.episodes.append(step, total, length)

    def add_evaluation(self, step: int, returns: Array, lengths: Array, info: Arrays) -> None:
        row = {"step": step, "mean": returns.mean(), "std": returns.std(), "length": lengths.mean()}
        self.evaluations.put(row | {averaged(key): mean_of(key, x) for key, x in info.items()})

    def note_value(self, name: str, value: float) -> None:
        total, count = self.noted.get(name, (0.0, 0))
        self.noted[name] = [total + value, count + 1]

    def add_logged(self, step: int) -> None:
        if self.noted:
            means = {name: total / count for name, (total, count) in sorted(self.noted.items())}
            self.logged.put({"step": step} | means)
            self.noted = {}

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
        row = {"step": step, "seconds": self.seconds}
        for name, values in zip(self.episodes.columns[1:], new.T[1:], strict=True):
            row[SUCCESS_RATE if name == SUCCESS else name] = mean_of(name, values)
        self.progress.put(row)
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
        counters |= {"first_comparable": self.first_comparable, "noted": self.noted}
        return {"tables": tables, "times": self.times.rows()} | counters

    def restore(self, state: State) -> None:
        for name, saved in state["tables"].items():
            self.tables[name].columns = saved["columns"]
            self.tables[name].extend(saved["rows"])
        for name in COUNTERS:
            setattr(self, name, state[name])
        self.first_comparable, self.noted = state.get("first_comparable", 0), state.get("noted", {})
        if "times" in state:
            self.times.extend(state["times"])
        else:  # older runs stored only durations, so assume that it stopped just now
            self.times.extend(self.progress.rows()[:, :2] + [0, time.time() - self.seconds])
