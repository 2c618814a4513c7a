"""The spec's gradients, by central differences of its losses with the targets frozen."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.algorithms.base import Algorithm
from zoo.parity.gaps import DIFFERENCES_LIMITS, gap
from zoo.seam import Array, Arrays, Rates

DIRECTIONS = 2  # for each tensor. One random direction already sees an error in any entry.
STEPS = (1e-5, 1e-5, 1e-5, 1e-6, 1e-6, 1e-6, 1e-7, 1e-7)  # tried in turn, until no kink is near
NOISE = 1e-3  # times the loss: smaller slopes cannot be resolved to one part in a million


@dataclass(frozen=True)
class Slopes:
    """A loss's slope along random unit directions in one tensor."""

    directions: Array
    slopes: Array
    floor: float

    def gap(self, gradient: Array | None) -> float:
        if gradient is None or gradient.shape != self.directions.shape[1:]:
            return np.inf
        along = self.directions.reshape(len(self.slopes), gradient.size) @ gradient.ravel()
        return gap(along, self.slopes, max(self.floor, float(np.abs(gradient).max())))


def slopes(
    algorithm: Algorithm[Any],
    state: Arrays,
    batch: Arrays,
    rates: Rates,
    rng: np.random.Generator,
) -> dict[str, Slopes]:
    """Slopes for every trained weight, using only directions along which the spec is smooth."""
    spec, setup = algorithm.spec, algorithm.setup
    targets = spec.targets(setup, state, batch)
    here = spec.losses(setup, state, batch, targets, rates)

    def central(name: str, direction: Array, h: float) -> float:
        loss, factor = algorithm.model.objective(name)
        up, down = (
            spec.losses(setup, state | {name: state[name] + x * direction}, batch, targets, rates)
            for x in (h, -h)
        )
        return factor * float(up[loss] - down[loss]) / (2 * h)

    found = {}
    for name in algorithm.trained:
        floor = NOISE * max(1.0, abs(float(here[algorithm.model.objective(name)[0]])))
        directions, values = [], []
        for h in STEPS:
            direction = rng.standard_normal(state[name].shape)
            direction /= np.linalg.norm(direction)
            wide, narrow = central(name, direction, h), central(name, direction, h / 2)
            if gap(wide, narrow, floor) < DIFFERENCES_LIMITS["float64"] / 10:
                directions.append(direction)
                values.append(wide)
            if len(values) == DIRECTIONS:
                break
        if values:
            found[name] = Slopes(np.array(directions), np.array(values), floor)
    return found
