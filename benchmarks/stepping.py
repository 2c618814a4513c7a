"""What a step of the environments costs under each `vec_env`, with random actions and no learner.

python -m benchmarks.stepping [ID:COPIES ...]
"""

import importlib.util
import sys
import time
from contextlib import closing
from itertools import cycle

import numpy as np

import zoo
from zoo.algorithms.exploration import uniform_action
from zoo.envs import supply
from zoo.envs.collector import Collector

TASKS = (
    "CartPole-v1:8",
    "Acrobot-v1:64",
    "HalfCheetah-v5:8",
    "Humanoid-v5:8",
    "ALE/Breakout-v5:8",
)
WARM_UP_SECONDS, SECONDS = 4.0, 2.0  # workers join during the warm-up


def microseconds_a_step(env: str, count: int, vec_env: str) -> float:
    run = zoo.make("ppo", env, n_envs=count, vec_env=vec_env)._run
    source, rng = run.envs.source(), np.random.default_rng(0)
    with closing(Collector(count, rng, bool(source.options.atari))) as collector:
        collector.attach(supply.training_pool(source, count, run.policy.checker), source.facts)
        shapes = run.policy.algorithm.shapes
        actions = cycle([uniform_action(shapes, collector.obs, rng) for _ in range(500)])
        for seconds in (WARM_UP_SECONDS, SECONDS):
            began, steps = time.perf_counter(), 0
            while (took := time.perf_counter() - began) < seconds:
                collector.step(next(actions))
                steps += count
    return took / steps * 1e6


def main(tasks: list[str]) -> None:
    kinds = ["sync", "auto", *(["envpool"] if importlib.util.find_spec("envpool") else [])]
    print("| Microseconds a step |", " | ".join(kinds), "|\n|---|" + "---|" * len(kinds))
    for env, _, count in (task.rpartition(":") for task in tasks):
        cells = [f"{microseconds_a_step(env, int(count), kind):.1f}" for kind in kinds]
        print(f"| {env} x {count} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(TASKS))
