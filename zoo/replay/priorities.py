"""Proportional prioritised sampling (Schaul et al. 2016), seeded and able to be saved."""

import numpy as np

from zoo.seam import Array, State

FANOUT = 32  # a wide tree has few levels, and each level is a handful of NumPy calls


class Priorities:
    """A sum tree. Sums are recomputed from children, so they depend on the leaves alone."""

    def __init__(self, capacity: int, alpha: float) -> None:
        self.alpha, self.largest = alpha, 1.0
        self.levels: list[Array] = []  # leaves first, each [nodes above, FANOUT]
        while not self.levels or len(self.levels[-1]) > 1:
            capacity = -(-capacity // FANOUT)
            self.levels.append(np.zeros((capacity, FANOUT)))

    def _set(self, slots: Array, values: Array | float) -> None:
        for level in self.levels:
            level.reshape(-1)[slots] = values
            slots = slots // FANOUT
            values = level[slots].sum(axis=1)

    def add(self, slots: Array, drawn: Array | bool = True) -> None:
        """New rows take the largest priority so far, unless they are never to be drawn."""
        self._set(slots, self.largest * drawn)

    def update(self, slots: Array, errors: Array) -> None:
        priorities = (errors.astype(np.float64) + 1e-6) ** self.alpha
        self.largest = max(self.largest, float(priorities.max()))
        self._set(slots, priorities)

    def draw(
        self, shape: tuple[int, int], beta: float, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Slots [G, B], one from each of B equal strata, and their importance weights."""
        strata = (np.arange(shape[1]) + rng.random(shape)) / shape[1]
        mass = strata.ravel() * self.levels[-1].sum()
        rows, slots = np.arange(mass.size), np.zeros(mass.size, np.int64)
        for level in reversed(self.levels):
            children = level[slots]
            running = children.cumsum(axis=1)
            mass = mass.clip(0.0, np.nextafter(running[:, -1], 0.0))  # rounding must not overshoot
            child = (running > mass[:, None]).argmax(axis=1)
            mass = mass - (running[rows, child] - children[rows, child])
            slots = slots * FANOUT + child
        priority = self.levels[0].reshape(-1)[slots].reshape(shape)
        # (n p)^-beta over the batch's largest: n and the total cancel
        return slots.reshape(shape), (priority.min(axis=1, keepdims=True) / priority) ** beta

    def state(self, size: int) -> State:
        return {"largest": self.largest, "leaves": self.levels[0].reshape(-1)[:size]}

    def restore(self, state: State) -> None:
        self.largest, values = state["largest"], state["leaves"]
        for level in self.levels:
            level.reshape(-1)[: len(values)] = values
            values = level.sum(axis=1)
