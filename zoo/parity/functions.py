"""Check 1: each backend's values and gradients against the spec, on random and edge cases."""

from collections.abc import Iterable
from typing import Any

from zoo.algorithms.base import OnPolicy
from zoo.parity import cases, differences
from zoo.parity.gaps import DIFFERENCES_LIMITS, Call, gap, output_gaps
from zoo.parity.pair import Pair
from zoo.parity.results import Result
from zoo.seam import Arrays, Rates, part
from zoo.settings.streams import stream


class Functions:
    def __init__(self, pair: Pair) -> None:
        self.pair, dtype = pair, pair.algorithm.options.dtype
        self.spec: Any = pair.algorithm.spec
        self.setup = pair.algorithm.setup
        self.values = Result("functions", "values", dtype, pair.limit)
        self.slopes = Result("functions", "finite differences", dtype, DIFFERENCES_LIMITS[dtype])
        self.gradients = Result("functions", "gradients", dtype, pair.limit)
        self.results = [self.values, self.slopes]
        if len(pair.remotes) > 1:
            self.results.append(self.gradients)

    def _ask(self, state: Arrays, call: Call) -> dict[str, Arrays]:
        outcomes = self.pair.both("repeat", self.pair.packing.pack(state), call)
        return {backend: outcome.outputs for backend, outcome in outcomes.items()}

    def forward(self, method: str, state: Arrays, inputs: Arrays, where: str) -> None:
        """Compare `infer`, `value` or `estimate`."""
        expected = getattr(self.spec, method)(self.setup, state, inputs)
        named = expected if isinstance(expected, dict) else {method: expected}
        for backend, outputs in self._ask(state, Call(method, inputs, {})).items():
            self.values.note(output_gaps(outputs, named), f"{backend}, {where}")

    def backward(
        self, state: Arrays, batch: Arrays, rates: Rates, where: str, smooth: bool = True
    ) -> None:
        """Compare one minibatch's losses and, unless they are at a kink, their gradients."""
        spec, setup = self.spec, self.setup
        expected = spec.losses(setup, state, batch, spec.targets(setup, state, batch), rates)
        answers = self._ask(state, Call("gradients", batch, rates))
        self.values.count += 1
        for backend, outputs in answers.items():
            losses = {key: x for key, x in outputs.items() if not key.startswith("grad.")}
            self.values.note(output_gaps(losses, expected), f"{backend}, {where}")
        if not smooth:
            return
        rng = stream(setup.options.seed, "parity directions")
        slopes = differences.slopes(self.pair.algorithm, state, batch, rates, rng)
        gradients = {backend: part(outputs, "grad") for backend, outputs in answers.items()}
        for backend, own in gradients.items():
            gaps = {f"grad.{name}": found.gap(own.get(name)) for name, found in slopes.items()}
            self.slopes.note(gaps, f"{backend}, {where}")
        self.slopes.count += len(slopes) == len(self.pair.algorithm.trained)
        if len(gradients) == 1:
            return
        a, b = gradients.values()
        gaps = {
            f"grad.{name}": gap(a.get(name), b.get(name), found.floor)
            for name, found in slopes.items()
        }
        self.gradients.note(gaps, where)
        self.gradients.count = self.slopes.count


def check(pair: Pair, names: Iterable[str] = cases.EDGES) -> list[Result]:
    functions = Functions(pair)
    for name in names:
        edge = cases.EDGES[name]
        case = cases.make(cases.resized(pair.algorithm, edge.rows), name)
        functions.forward("infer", case.state, case.obs, name)
        functions.forward("value", case.state, case.obs, name)
        if isinstance(pair.algorithm, OnPolicy):
            functions.forward("estimate", case.state, case.batch, name)
        functions.backward(case.state, case.minibatches[0], case.rates, name, edge.smooth)
        if not all(result.passed for result in functions.results):
            break
    return functions.results
