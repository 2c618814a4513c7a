"""The check that a fast path computes what the plain one does, made before its first real step.

Both are tried on copies of the real state and inputs, so the check leaves no mark on the run.
"""

import warnings
from collections.abc import Callable

import numpy as np

from zoo.errors import ZooWarning
from zoo.seam import Array, Arrays

# (state, inputs) -> the outputs, and the state afterwards under the state's own names
Trial = Callable[[Arrays, Arrays], Arrays]

TOLERANCE = {4: 1e-2, 8: 1e-6}  # of an output, or of the change in a tensor; by bytes in a float
SMALLEST_V = 1e-10  # Adam then treats a gradient under 1e-5 as small, whatever its own size
NUDGES, NUDGE_ROUNDINGS, NUDGE_MARGIN = 8, 64, 4


class DifferentResultError(Exception):
    """A fast path ran, and its result is not the plain one's."""


def conditioned(state: Arrays) -> Arrays:
    """Adam divides a gradient by its own size, which turns mere rounding into a full step."""
    return {name: x + SMALLEST_V if name.startswith("adam.v") else x for name, x in state.items()}


def check(fast: Trial, plain: Trial, state: Arrays, inputs: Arrays) -> None:
    """Raise if the two differ by more than rounding explains.

    Rounding can decide which side of a ReLU or a clip a sample falls on, and many steps magnify
    it. So a gap is excused if the plain path moves as far when its own inputs are nudged.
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
    """The root mean square of the difference. What is not finite must be the same in both."""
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
