"""Measures the gap between two results, and defines its tolerances."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.algorithms.base import Algorithm
from zoo.seam import Array, Arrays, Rates

Gaps = dict[str, float]  # by quantity, causes before their effects

# Float32 allows 840 roundings of 1.2e-7: a gradient is a sum over the batch, of products that
# have each passed through every layer's sums twice.
LIMITS = {"float64": 1e-10, "float32": 1e-4}
DIFFERENCES_LIMITS = {"float64": 1e-6, "float32": 1e-4}
FREE_LIMIT, FREE_STEPS = 1e-9, 640
CARRIED = "weights returned for acting"  # one of an update's outputs


def gap(a: Any, b: Any, floor: float = 0.0) -> float:
    """max |a - b| over the largest magnitude in either, or over `floor` if that is larger.

    What is not finite, such as a masked logit, must be the same in both.
    """
    if a is None or b is None or np.shape(a) != np.shape(b):
        return math.inf
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    finite = np.isfinite(a) & np.isfinite(b)
    if not finite.all():
        if not np.array_equal(a[~finite], b[~finite], equal_nan=True):
            return math.inf
        a, b = a[finite], b[finite]
    distance = np.abs(a - b).max(initial=0.0)
    return float(distance / max(np.abs(a).max(), np.abs(b).max(), floor)) if distance else 0.0


def output_gaps(a: Arrays, b: Arrays) -> Gaps:
    """Losses and TD errors are differences of larger terms, so their scale is at least 1."""
    return {name: gap(a.get(name), b.get(name), floor=1.0) for name in _by_cause(a | b)}


def _by_cause(outputs: Arrays) -> list[str]:
    """Sort causes first: values, per-sample errors, loss terms, the loss, the gradient norm."""
    return sorted(outputs, key=lambda k: ("norm" in k, k == "loss", "loss" in k, k != "value", k))


def largest(gaps: Gaps) -> tuple[str, float]:
    return max(gaps.items(), key=lambda item: item[1])


@dataclass(frozen=True)
class Call:
    """One call of a learner: `method` is one of its own, or a runner's "singly" or "spec"."""

    method: str
    batch: Arrays
    rates: Rates


@dataclass(frozen=True)
class Outcome:
    outputs: Arrays
    state: Array  # packed


class Packing:
    """A whole state as one flat array, which is quick to send and to compare."""

    def __init__(self, algorithm: Algorithm[Any]) -> None:
        state, self.dtype = algorithm.initial_state(), np.dtype(algorithm.options.dtype)
        order = ("adam.count.", "adam.m.", "adam.v.", *algorithm.weight_shapes, "target.")
        self.names = sorted(state, key=lambda name: [*map(name.startswith, order)].index(True))
        self.shapes = [state[name].shape for name in self.names]
        self.ends = np.cumsum([state[name].size for name in self.names])
        self.starts = np.concatenate([[0], self.ends[:-1]])
        self.counts = sum(name.startswith("adam.count.") for name in self.names)
        self._places = {
            name: (slice(start, end), shape)
            for name, start, end, shape in zip(
                self.names, self.starts.tolist(), self.ends.tolist(), self.shapes, strict=True
            )
        }

    def pack(self, state: Arrays) -> Array:
        if [np.shape(state.get(name, ())) for name in self.names] != self.shapes:
            raise ValueError("the state does not have the names and shapes of the spec's")
        return np.concatenate([state[name] for name in self.names], axis=None, dtype=self.dtype)

    def view(self, flat: Array, name: str) -> Array:
        place, shape = self._places[name]
        return flat[place].reshape(shape)

    def unpack(self, flat: Array) -> Arrays:
        state = {name: self.view(flat, name) for name in self.names}
        return state | {name: state[name].astype(np.int64) for name in self.names[: self.counts]}

    def gaps(self, before: Array, a: Outcome, b: Outcome) -> Gaps:
        """A tensor's scale is its largest magnitude before or after: it may pass through zero."""
        size = np.maximum(np.abs(before), np.maximum(np.abs(a.state), np.abs(b.state)))
        info = np.finfo(self.dtype.name)  # one backend may flush subnormal numbers to zero
        scale = np.maximum(np.maximum.reduceat(size, self.starts), info.tiny / info.eps)
        with np.errstate(invalid="ignore"):
            found = np.maximum.reduceat(np.abs(a.state - b.state), self.starts) / scale
        found[np.isnan(found)] = np.inf
        tensors = dict(zip(self.names, found.tolist(), strict=True))
        outputs = output_gaps(a.outputs, b.outputs)
        carried = {CARRIED: outputs.pop(CARRIED)} if CARRIED in outputs else {}
        return outputs | tensors | carried
