"""Stacked observations in replay, with each frame held once."""

import numpy as np

from zoo.replay.ring import Fields, Ring
from zoo.seam import Array, Arrays
from zoo.settings.padding import Padding, padding_frame

AGE = "age"


def frame_fields(obs: Fields, depth: int) -> Fields:
    """A row's stored fields: its newest frame, and how many earlier frames share its episode."""
    if depth == 1:
        return obs
    newest = {k: (shape if k == "mask" else shape[1:], dtype) for k, (shape, dtype) in obs.items()}
    return newest | {AGE: ((), np.dtype(np.int16))}


class Frames:
    """Row i's stack is the newest frames of rows i, i - N, ..., padded as `padding` says.

    The ring has `depth` - 1 more steps than the replay, for the stacks of the oldest rows.
    """

    def __init__(
        self, capacity: int, obs: Fields, width: int, depth: int, padding: Padding = "first"
    ) -> None:
        self.width, self.depth, self.extra = width, depth, (depth - 1) * width
        self.stacked = [key for key in obs if key != "mask"] if depth > 1 else []
        parts = [(obs[key][0][1:], obs[key][1]) for key in self.stacked]
        self.padding = padding_frame(padding, parts) if parts else None
        self.ring = Ring(capacity + self.extra, frame_fields(obs, depth))
        self.ring.first = -self.extra
        self.ages = np.zeros(self.ring.capacity if self.stacked else 0, np.int16)
        self.previous: Arrays = {}  # the last step's stacks
        self.split: Arrays = {}  # see `restore`

    @property
    def end(self) -> int:
        return self.ring.first + self.ring.added

    def start_at(self, row: int) -> None:
        self.ring.first = row - self.extra

    def add(self, obs: Arrays) -> None:
        """Add one step of every environment or, without frame stacking, any number of rows."""
        if not self.stacked:
            self.ring.add(obs)
            return
        if not self.ring.added:
            for frame in range(self.depth - 1):
                self._add_frame(obs, frame, np.zeros(self.width, np.int16))
            self._add_frame(obs, -1, np.full(self.width, self.depth - 1, np.int16))
        else:
            last = np.arange(self.end - self.width, self.end)
            before = self.previous or self.get(last)
            goes_on = np.ones(self.width, bool)
            for key in self.stacked:
                same = obs[key][:, :-1] == before[key][:, 1:]
                goes_on &= same.reshape(self.width, -1).all(axis=1)
            older = np.minimum(self.ages[last % len(self.ages)] + 1, self.depth - 1)
            self._add_frame(obs, -1, goes_on * older)
        self.previous = obs

    def _add_frame(self, obs: Arrays, frame: int, age: Array) -> None:
        self._add_held(obs | {key: obs[key][:, frame] for key in self.stacked} | {AGE: age})

    def _add_held(self, rows: Arrays) -> None:
        self.ages[(self.end + np.arange(len(rows[AGE]))) % len(self.ages)] = rows[AGE]
        self.ring.add(rows)

    def held(self, start: int, stop: int, oldest: int) -> Arrays:
        """Rows `start` to `stop` as stored. The oldest row comes with its earlier frames."""
        return self.ring.get(np.arange(start - self.extra if start == oldest else start, stop))

    def restore(self, rows: Arrays) -> None:
        """The reverse of `held`. Format 1 checkpoints have whole stacks, and may split a step."""
        if AGE in rows:
            self._add_held(rows)
        elif not self.stacked:
            self.add(rows)
        else:
            rows = {k: np.concatenate([self.split.get(k, x[:0]), x]) for k, x in rows.items()}
            whole = len(rows[self.stacked[0]]) // self.width * self.width
            for start in range(0, whole, self.width):
                self.add({key: x[start : start + self.width] for key, x in rows.items()})
            self.split = {key: x[whole:] for key, x in rows.items()}
        self.ring.flush()

    def get(self, rows: Array) -> Arrays:
        if not self.stacked:
            return self.ring.get(rows)
        back = np.minimum(np.arange(self.depth)[::-1], self.ages[rows % len(self.ages), None])
        frames = self.ring.get((rows[:, None] - self.width * back).ravel())
        del frames[AGE]
        stacks = {key: x.reshape(len(rows), self.depth, *x.shape[1:]) for key, x in frames.items()}
        if self.padding:
            for key, frame in zip(self.stacked, self.padding, strict=True):
                stacks[key][back < np.arange(self.depth)[::-1]] = frame
        return {key: x if key in self.stacked else x[:, -1] for key, x in stacks.items()}
