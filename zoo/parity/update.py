"""Check 2: every tensor of the state after one step, and after one update, from a common state."""

from collections.abc import Iterable

from zoo.parity import cases
from zoo.parity.gaps import Call
from zoo.parity.pair import Pair, Trial, across
from zoo.parity.results import Result

# The other edge cases change only the losses, which the first check covers.
CASES = ("random", "first step", "all terminal", "clipping active", "clipping inactive")


def check(pair: Pair, names: Iterable[str] = CASES) -> list[Result]:
    dtype = pair.algorithm.options.dtype
    step = Result("update", "one step", dtype, pair.limit)
    whole = Result("update", "whole call", dtype, pair.limit)
    for name in names:
        case = cases.make(pair.algorithm, name)
        start = state = pair.packing.pack(case.state)
        for batch in (case.minibatches * 2)[:2]:  # two in a row, for what happens every other step
            call = Call("step", batch, case.rates)
            after = pair.both("repeat", state, call)
            for backend in after:
                ways = (backend, "step"), (backend, "spec")
                step.judge(pair, Trial(state, batch, case.rates, ways), f"{backend}, {name}")
            if len(after) > 1:
                step.judge(pair, Trial(state, batch, case.rates, across("step")), name)
            step.count += 1
            state = next(iter(after.values())).state

        both = pair.slowed(Trial(start, case.batch, case.rates, across("update")))
        if len(pair.remotes) > 1:
            whole.judge(pair, both, name)
        for backend in pair.remotes:
            ways = (backend, "update"), (backend, "singly")
            whole.judge(pair, Trial(start, both.batch, both.rates, ways), f"{backend}, {name}")
        whole.count += 1
        if not (step.passed and whole.passed):
            break
    return [step, whole]
