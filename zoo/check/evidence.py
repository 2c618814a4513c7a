"""What a port did in a trial, and how far from that the reference lands with some departures on.

Each of the reference's updates starts from the port's own weights, so a difference does not grow
from update to update, and shows in the network where it arises.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from zoo.check.catalogue import Departures
from zoo.check.port_side import design
from zoo.check.reference import REFERENCES
from zoo.errors import WorkerError
from zoo.seam import Array, Arrays

# A gap is a root mean square, in units of one full step of Adam. Float32 leaves about 1e-5.
TOLERANCE = 1e-4
SMALLEST_STEP = 0.01  # float32's rounding of a weight does not shrink with the learning rate


class Difference(NamedTuple):
    """The port minus the reference, for one network at one stage of a trial."""

    stage: str  # "update 2", or an optional method such as "gradients"
    network: str
    values: Array

    @property
    def gap(self) -> float:
        gap = math.sqrt(np.vdot(self.values, self.values) / len(self.values))
        return gap if math.isfinite(gap) else math.inf


@dataclass
class Evidence:
    trial: design.Trial
    updates: list[Arrays]  # the port's weights after each
    probes: dict[str, Arrays]  # what its optional methods gave
    steps: int = 0  # the reference's steps on this evidence: the search's cost

    def __post_init__(self) -> None:
        self.batches = [
            {key: x.astype(float) if x.dtype.kind == "f" else x for key, x in batch.items()}
            for batch in self.trial.batches
        ]

    def differences(self, departures: Departures, jitter: Any = None) -> Iterator[Difference]:
        """Yield the differences lazily, in time order."""
        settings = self.trial.settings
        reference = REFERENCES[settings["algorithm"]](self.trial, departures)
        for method, theirs in self.probes.items():
            ours = getattr(reference, method)(self.batches[0])
            for name, values in theirs.items():
                expected = ours[name].ravel() if name in ours else np.zeros_like(values)
                yield Difference(method, name, (values - expected) / (_size(values) + 1e-3))
        unit, before = max(settings["learning_rate"], SMALLEST_STEP), self.trial.weights
        for number, (batch, after) in enumerate(zip(self.batches, self.updates, strict=True), 1):
            start, taken = before, reference.steps
            if jitter:
                start = {x: w * (1 + jitter.normal(0, 3e-7, len(w))) for x, w in before.items()}
            ours = reference.update(start, batch)
            self.steps += reference.steps - taken
            for name, weights in after.items():
                yield Difference(f"update {number}", name, (weights - ours[name]) / unit)
            before = after

    def fits(self, departures: Departures) -> bool:
        return all(x.gap <= TOLERANCE for x in self.differences(departures))

    def rounding_explains(self, departures: Departures) -> bool:
        """Whether the reference matches the port once its weights get float32-sized noise.

        A sample may lie so near the kink of a clip or a ReLU that rounding error changes its side.
        """
        return any(
            all(x.gap <= TOLERANCE for x in self.differences(departures, np.random.default_rng(n)))
            for n in range(20)
        )


def ranges(evidence: list[Evidence], departures: Departures) -> dict[str, tuple[float, float]]:
    """The minimum and maximum that the trials reached, of each quantity that a port may clip."""
    seen: dict[str, list[Array]] = {}
    for x in evidence:
        reference = REFERENCES[x.trial.settings["algorithm"]](x.trial, departures)
        reference.seen = seen
        for weights, batch in zip([x.trial.weights, *x.updates[:-1]], x.batches, strict=True):
            reference.update(weights, batch)
    joined = {quantity: np.concatenate(parts) for quantity, parts in seen.items()}
    return {quantity: (float(x.min()), float(x.max())) for quantity, x in joined.items() if x.size}


def _size(values: Array) -> float:
    return math.sqrt(np.mean(values**2))


def gather(algorithm: str, seed: int, observed: dict[str, Any]) -> tuple[list[Evidence], list[str]]:
    """The evidence in what the port's process observed, and what the adapter never read."""
    found, unread = [], []
    trials = design.trials(algorithm, seed=seed, **observed["declared"])
    for trial, record in zip(trials, observed["records"], strict=True):
        if record is None:
            unread.append(str(trial.needs))
            continue
        probes = {method: _arrays(x) for method, x in record["probes"].items()}
        found.append(Evidence(trial, [_arrays(x) for x in record["updates"]], probes))
        _check_probes(found[-1])
    return found, list(dict.fromkeys(unread))


def _arrays(lists: dict[str, Any]) -> Arrays:
    return {name: np.asarray(values, float) for name, values in lists.items()}


def _check_probes(evidence: Evidence) -> None:
    algorithm = evidence.trial.settings["algorithm"]
    reference = REFERENCES[algorithm](evidence.trial, {})
    for method, theirs in evidence.probes.items():
        ours = getattr(reference, method)(evidence.batches[0])
        for name, values in theirs.items():
            if name not in ours:
                known = f"only for {', '.join(ours)}" if ours else "for no network"
                raise WorkerError(f"The check of {algorithm} takes {method} {known}, not {name!r}.")
            if values.size != ours[name].size or not np.isfinite(values).all():
                raise WorkerError(
                    f"The adapter's {method} has the wrong shape or is not finite for {name!r}: "
                    f"it has {values.size} numbers, and should have {ours[name].size}."
                )
