"""Both backends, each in its own process, and the verdict on one call made two ways."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from zoo.algorithms import registry
from zoo.algorithms.base import Algorithm
from zoo.errors import ZooError
from zoo.parity.gaps import LIMITS, Call, Gaps, Packing
from zoo.parity.worker import BackendRunner, common, steps_in
from zoo.seam import Array, Arrays, Rates
from zoo.system.remote import Remote

BackendMethod = tuple[str, str]  # such as ("torch", "step")
ROUNDINGS = 32  # a gap up to this many times the effect of a last-bit change is rounding


@dataclass(frozen=True)
class Trial:
    """A state and a batch, and two ways of getting what should be one result."""

    before: Array
    batch: Arrays
    rates: Rates
    ways: tuple[BackendMethod, BackendMethod]


def across(method: str) -> tuple[BackendMethod, BackendMethod]:
    first, second = registry.BACKENDS
    return (first, method), (second, method)


class Pair:
    """For an algorithm that has only one backend, it holds only that one."""

    def __init__(
        self,
        runner: type[BackendRunner] = BackendRunner,
        backends: Sequence[str] = registry.BACKENDS,
    ) -> None:
        for backend in backends:
            registry.choose_backend(backend)  # says what to install
        self.remotes = {
            backend: Remote(f"The {backend} backend", runner, backend) for backend in backends
        }

    def each(self, *messages: tuple[Any, ...]) -> list[Any]:
        """The answers to (backend, method, *arguments). Different backends work at once."""
        if len({backend for backend, *_ in messages}) < len(messages):
            return [self.remotes[backend].call(*rest) for backend, *rest in messages]
        for backend, *rest in messages:
            self.remotes[backend].send(*rest)
        answers, errors = [], []
        for backend, *_ in messages:
            try:
                answers.append(self.remotes[backend].receive())
            except ZooError as error:  # still read the other reply, to keep the pipe in step
                errors.append(error)
        if errors:
            raise errors[0]
        return answers

    def both(self, method: str, *arguments: Any) -> dict[str, Any]:
        answers = self.each(*((backend, method, *arguments) for backend in self.remotes))
        return dict(zip(self.remotes, answers, strict=True))

    def open(self, name: str, algorithm: Algorithm[Any], steps: int = 0) -> None:
        """Load an algorithm in both backends, as set up for a run of `steps` environment steps."""
        self.name, self.algorithm, self.steps = name, algorithm, steps
        self.packing, self.limit = Packing(algorithm), LIMITS[algorithm.options.dtype]
        parts = dict(algorithm.options), algorithm.shapes, algorithm.binned
        compiled = self.both("open", name, *parts, steps)
        self.compiled = [backend for backend, answer in compiled.items() if answer]

    def _both_ways(self, method: str, trial: Trial) -> list[Any]:
        calls = [(backend, Call(way, trial.batch, trial.rates)) for backend, way in trial.ways]
        return self.each(*((backend, method, trial.before, call) for backend, call in calls))

    def gaps(self, trial: Trial) -> Gaps:
        a, b = self._both_ways("repeat", trial)
        if trial.ways[0][1] != trial.ways[1][1]:
            a, b = common(a, b)
        return self.packing.gaps(trial.before, a, b)

    def differing(self, trial: Trial, gaps: Gaps) -> list[str]:
        """The quantities over the limit, except those that are ill-conditioned in both backends.

        Adam normalises a gradient, so one that is pure rounding error still moves a weight, by an
        amount that differs between programs. Each backend can show this alone: its result moves as
        far when the last bit of its input changes. A real fault does not behave so, and a faulty
        backend cannot pass on its own sensitivity, because the other must be as sensitive.
        """
        over = [name for name, gap in gaps.items() if gap > self.limit]
        if not over:
            return []
        moved = self._both_ways("sensitivity", trial)
        allowed = {name: ROUNDINGS * min(own.get(name, 0.0) for own in moved) for name in over}
        return [name for name in over if not gaps[name] < allowed[name]]

    def slowed(self, trial: Trial) -> Trial:
        """The same update, with its learning rates divided by its number of steps.

        Rounding error compounds through the weights from step to step. Slowed, they move no
        further in total than in one step, while every minibatch still affects them, Adam's moments
        and the metrics.
        """
        steps = steps_in(self.algorithm, trial.batch)
        slow = {name: trial.rates[name] / steps for name in self.algorithm.optimizers}
        return replace(trial, rates=trial.rates | slow)

    def close(self) -> None:
        for remote in self.remotes.values():
            remote.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
