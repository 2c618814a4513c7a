"""A ring buffer on top of cpprb, with rows indexed by their number since the run began."""

import math
from typing import Any

import cpprb
import numpy as np

from zoo.seam import Array, Arrays

MOST_WAITING = 32
Fields = dict[str, tuple[tuple[int, ...], np.dtype[Any]]]


def row_bytes(fields: Fields) -> int:
    return sum(math.prod(shape) * dtype.itemsize for shape, dtype in fields.values())


class Ring:
    """cpprb stores and gathers. Its sampling cannot be seeded, so the caller picks the rows."""

    def __init__(self, capacity: int, fields: Fields) -> None:
        self.capacity, self.fields = capacity, fields
        self.first = 0  # the number of the first row added
        self.added = self.stored = 0  # row counts, including and excluding `waiting`
        # Flat, with explicit dtypes: cpprb would cast to float32 and give scalars an axis.
        self.sizes = {key: size for key, (shape, _) in fields.items() if (size := math.prod(shape))}
        layout = {key: {"shape": size, "dtype": fields[key][1]} for key, size in self.sizes.items()}
        self.buffer = cpprb.ReplayBuffer(capacity, layout)
        self.waiting: list[Arrays] = []

    def add(self, rows: Arrays) -> None:
        """Queue rows, since each cpprb call is slow. Do not modify the arrays afterwards."""
        self.waiting.append(rows)
        self.added += len(next(iter(rows.values())))
        if len(self.waiting) >= MOST_WAITING:
            self.flush()

    def flush(self) -> None:
        waiting, self.waiting = self.waiting, []
        self.stored = self.added
        if len(waiting) == 1:
            self.buffer.add(**{key: waiting[0][key] for key in self.sizes})
        elif waiting:
            joined = {key: np.concatenate([rows[key] for rows in waiting]) for key in self.sizes}
            for start in range(0, len(next(iter(joined.values()))), self.capacity):
                self.buffer.add(
                    **{key: x[start : start + self.capacity] for key, x in joined.items()}
                )

    def get(self, numbers: Array) -> Arrays:
        numbers = numbers - self.first
        # Rarely true once the buffer is large. On small arrays, argmax is much faster than max.
        if self.waiting and numbers[numbers.argmax()] >= self.stored:
            self.flush()
        rows = self.buffer._encode_sample(numbers % self.capacity)
        return {
            key: (rows[key] if key in rows else np.empty(0, dtype)).reshape(len(numbers), *shape)
            for key, (shape, dtype) in self.fields.items()
        }
