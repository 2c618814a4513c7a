"""Checks, before its first real step, that a fast path computes the same as the plain one.

Both run on copies of the real state and inputs, so the check does not affect training.
"""

import warnings
from collections.abc import Callable

import numpy as np

from zoo.errors import ZooWarning
from zoo.seam import Array, Arrays

# (state, inputs) -> the outputs and the new state, which keeps the same keys
Trial = Callable[[Arrays, Arrays], Arrays]

# Relative to an output, or to the change in a state tensor. Keyed by the float's size in bytes.
TOLERANCE = {4: 1e-2, 8: 1e-6}
SMALLEST_V = 1e-10  # added to Adam's v, so that a gradient under 1e-5 gives only a small step
NUDGES, NUDGE_ROUNDINGS, NUDGE_MARGIN = 8, 64, 4


class DifferentResultError(Exception):
    """A fast path gave a different result from the plain one."""


def conditioned(state: Arrays) -> Arrays:
    """Pad Adam's v. Adam normalises gradients, so rounding noise could become a full-size step."""
    return {name: x + SMALLEST_V if name.startswith("adam.v") else x for name, x in state.items()}


def check(fast: Trial, plain: Trial, state: Arrays, inputs: Arrays) -> None:
    """Raise if the two paths differ by more than rounding error.

    Rounding can decide which side of a ReLU or a clip a sample falls on, and many steps magnify
    that. So a difference is accepted if slightly perturbing the plain path's state and inputs
    changes its result about as much.
    """
    state = conditioned(state)
    expected, found = plain(state, inputs), fast(state, inputs)
    gaps = {name: _distance(found.get(name), x) for name, x in expected.items()}
    over = [name for name, x in expected.items() if gaps[name] > _allowed(x, state.get(name))]
    rng = np.random.default_rng(0)
    for _ in range(NUDGES):
        if not over:
            return
        moved = plain(_nudged(state, rng), _nudged(inputs, rng))
        over = [x for x in over if not gaps[x] < NUDGE_MARGIN * _distance(moved[x], expected[x])]
    if over:
        raise DifferentResultError(f"its first step differs from the plain one in {over[0]}")


def warn_of_fallback(path: str, error: Exception) -> None:
    reason = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
    message = f"{path} cannot be used ({reason}). Training goes on without it, more slowly."
    warnings.warn(message, ZooWarning, stacklevel=2)


def _distance(a: Array | None, b: Array) -> float:
    """The root mean square of the difference; infinite if shapes or non-finite values differ."""
    if a is None or np.shape(a) != np.shape(b):
        return np.inf
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    finite = np.isfinite(a) & np.isfinite(b)
    if not np.array_equal(a[~finite], b[~finite], equal_nan=True):
        return np.inf
    return _size(a[finite] - b[finite])


def _size(x: Array) -> float:
    finite = np.asarray(x, np.float64)[np.isfinite(x)]
    return float(np.linalg.norm(finite) / np.sqrt(max(finite.size, 1)))


def _allowed(after: Array, before: Array | None) -> float:
    if after.dtype.kind != "f":
        return 0.0
    eps, tolerance = float(np.finfo(after.dtype).eps), TOLERANCE.get(after.itemsize, 0.1)
    if before is None:  # an output, which may be a small difference of terms of order 1
        return tolerance * (_size(after) + 1e-2)
    with np.errstate(invalid="ignore"):
        return tolerance * _size(after - before) + eps * (4 * _size(after) + 1)


def _nudged(arrays: Arrays, rng: np.random.Generator) -> Arrays:
    def nudge(x: Array) -> Array:
        noise = NUDGE_ROUNDINGS * np.finfo(x.dtype).eps * rng.standard_normal(x.shape)
        return np.asarray(x * (1 + noise), x.dtype)

    return {name: nudge(x) if x.dtype.kind == "f" else x for name, x in arrays.items()}
