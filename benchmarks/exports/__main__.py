"""python -m benchmarks.exports: every algorithm and kind of space, in every format."""

import statistics
import sys
import tempfile
from itertools import cycle
from pathlib import Path

from gymnasium.spaces import Dict

from benchmarks.exports.compare import Case, gaps
from benchmarks.exports.policies import ACTIONS, MOTORS, OBSERVATIONS, VECTOR, scrambled
from zoo.algorithms.registry import ALGORITHMS
from zoo.specs.networks import ACTIVATIONS


def every_case() -> dict[str, Case]:
    cases = {}
    for algorithm, activation in zip(ALGORITHMS, cycle(ACTIVATIONS)):
        options = {"activation": activation, "layer_norm": algorithm in ("ppo", "naf", "sac")}
        cases[f"{algorithm} {activation}"] = Case(scrambled(algorithm, VECTOR, MOTORS, **options))
    for name, space in OBSERVATIONS.items():
        cases[f"sees {name}"] = Case(scrambled("td3", space, MOTORS, activation="tanh"))
    bounded = Dict({name: space for name, space in ACTIONS.items() if name != "unbounded"})
    for dtype in ("float32", "float64"):
        agent = scrambled("ppo", OBSERVATIONS["dict"], Dict(ACTIONS), dtype=dtype)
        cases[f"every action {dtype}"] = Case(agent)
    cases["binned"] = Case(scrambled("bdq", VECTOR, bounded, mask=29), masked=True)
    for memory in ("gru", "lstm"):
        agent = scrambled("vpg", OBSERVATIONS["dict"], ACTIONS["mixed"], mask=7, memory=memory)
        cases[memory] = Case(agent, masked=True)
    return cases


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        found = gaps(every_case(), Path(folder))
    for way in dict.fromkeys(way for _, way in found):
        each = {name: gap for (name, loaded), gap in found.items() if loaded == way}
        median, worst = statistics.median(each.values()), max(each, key=each.get)
        print(f"{way:<11} median gap {median:.1e}, largest {each[worst]:.1e} ({worst})")
    sys.exit(not all(gap <= 1e-5 for gap in found.values()))
