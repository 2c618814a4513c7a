"""Check 4: each backend trains by itself from one seed, and their weights are compared."""

import math

import numpy as np

from zoo.agent import Agent
from zoo.errors import NonFiniteError
from zoo.parity.gaps import FREE_LIMIT, FREE_STEPS, gap, largest
from zoo.parity.pair import Pair
from zoo.parity.results import Result
from zoo.parity.tasks import StandIn, Task
from zoo.seam import Arrays, Rates

MARKS = 40


class Alone(StandIn):
    """Trains one backend in the ordinary way, and keeps its weights at the marked steps."""

    def __init__(self, pair: Pair, backend: str, marks: list[int]) -> None:
        super().__init__(pair.remotes[backend])
        self.pair, self.marks = pair, marks
        self.kept: list[Arrays] = []

    def start(self, state: Arrays) -> None:
        self.weights = state
        self.remote.call("start", self.pair.packing.pack(state))

    def learn(self, batch: Arrays, rates: Rates) -> Arrays:
        result = self.remote.call("train", batch, rates)
        self.weights = {name: result.pop(name) for name in self.pair.algorithm.acting_weights}
        return result

    def keep(self, agent: Agent) -> None:
        while len(self.kept) < len(self.marks) and agent.steps >= self.marks[len(self.kept)]:
            self.kept.append(self.remote.call("weights"))


def check(pair: Pair, task: Task) -> list[Result]:
    dtype, steps = pair.algorithm.options.dtype, task.free_steps
    judged = task.built_in and dtype == "float64"
    at = FREE_STEPS if task.built_in else steps
    marks = sorted({at, *np.linspace(0, steps, MARKS + 1)[1:].round().astype(int).tolist()})
    runs, errors = [Alone(pair, backend, marks) for backend in pair.remotes], []
    for run in runs:
        try:
            task.train(dtype, run, steps, run.keep)
        except NonFiniteError as error:
            errors.append(error)
    if len(errors) == len(runs):
        raise errors[0]

    result = Result("free", "weights", dtype, FREE_LIMIT if judged else None, count=at)
    for mark, a, b in zip(marks, *(run.kept for run in runs), strict=False):
        name, found = largest({name: gap(a[name], b[name]) for name in a})
        result.curve.append((mark, found))
        if mark == at:
            result.note({name: found}, f"step {at:,}")
    if errors:
        result.note({"one backend's loss is not finite": math.inf}, f"by step {steps:,}")
    return [result]
