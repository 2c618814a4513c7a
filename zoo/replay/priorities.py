"""Proportional prioritised sampling (Schaul et al. 2016), seeded and checkpointable."""

import numpy as np

from zoo.seam import Array, State

FANOUT = 32  # a wide tree has few levels, and each level is a handful of NumPy calls
MOST_ROOTS = 4096  # a cumulative sum over this many roots is cheaper than another tree level


def _sums(rows: Array) -> Array:
    return np.einsum("ij->i", rows)  # several times faster than sum over so short an axis


def _found(running: Array, mass: Array) -> Array:
    """Each mass's index in a cumulative sum. Rounding never selects a zero-priority entry."""
    return running.searchsorted(np.minimum(mass, np.nextafter(running[-1], 0.0)), side="right")


class Priorities:
    """A sum tree. Sums are recomputed from children, so they depend on the leaves alone."""

    def __init__(self, capacity: int, alpha: float) -> None:
        self.alpha, self.largest = alpha, 1.0
        self.levels: list[Array] = []  # leaves first, each [nodes above, FANOUT]
        while not self.levels or capacity > MOST_ROOTS:
            capacity = -(-capacity // FANOUT)
            self.levels.append(np.zeros((capacity, FANOUT)))
        self.leaves, self.roots = self.levels[0].reshape(-1), np.zeros(capacity)
        self.changed: list[Array] = []  # leaves whose ancestors are recomputed at the next draw

    def _set(self, slots: Array, values: Array | float) -> None:
        self.leaves[slots] = values
        self.changed.append(slots)
        if len(self.changed) > MOST_ROOTS:
            self._refresh()

    def _refresh(self) -> None:
        nodes, self.changed = np.concatenate(self.changed), []
        for level, above in zip(self.levels, [*self.levels[1:], self.roots], strict=True):
            nodes = nodes // FANOUT
            above.reshape(-1)[nodes] = _sums(level.take(nodes, axis=0))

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
        if self.changed:
            self._refresh()
        strata = (np.arange(shape[1]) + rng.random(shape)) / shape[1]
        running = self.roots.cumsum()
        mass = strata.ravel() * running[-1]
        slots = found = _found(running, mass)
        for level in reversed(self.levels):
            # One cumulative sum covers the children of all the selected nodes. Each mass is placed
            # in it at the same distance from the end of its node as on the level above.
            to_end = running[found] - mass
            running = level.take(slots, axis=0).cumsum()
            mass = np.maximum(running[FANOUT - 1 :: FANOUT] - to_end, 0.0)
            found = _found(running, mass)
            slots = slots[found // FANOUT] * FANOUT + found % FANOUT
        priority = self.leaves[slots].reshape(shape)
        # (n p)^-beta divided by the batch's maximum; n and the total priority cancel
        return slots.reshape(shape), (priority.min(axis=1, keepdims=True) / priority) ** beta

    def state(self, size: int) -> State:
        return {"largest": self.largest, "leaves": self.leaves[:size]}

    def restore(self, state: State) -> None:
        self.largest, self.leaves[: len(state["leaves"])] = state["largest"], state["leaves"]
        for level, above in zip(self.levels, [*self.levels[1:], self.roots], strict=True):
            above.reshape(-1)[: len(level)] = _sums(level)
