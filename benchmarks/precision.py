"""Whether precision="mixed" learns as well as float32, for docs/compilation.md.

python -m benchmarks.precision

One task has dense layers that are wide enough to be mixed, and the other has convolutions. Runs are
kept in runs/precision, so a stopped benchmark continues.
"""

import argparse
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

import zoo
from backends.common.precision import processor_has_bfloat16
from benchmarks.publishing import keep, publish
from examples.catch import Catch
from zoo.algorithms import registry
from zoo.system import tables

RUNS = Path("runs/precision")
SEEDS, EPISODES, PRECISIONS = 3, 50, ("full", "mixed")
CATCH = {"n_steps": 6, "learning_rate": 1e-3, "gae_lambda": 0.5, "normalize_advantage": True}
TASKS: dict[str, tuple[str, Any, dict[str, Any]]] = {
    "SAC on Pendulum, 128-128": ("sac", "Pendulum-v1", {"net_arch": [128, 128]}),
    "VPG on Catch, from pixels": (
        "vpg",
        Catch,
        CATCH | {"normalize_reward": False, "total_steps": 16_000},
    ),
}


def score(task: str, backend: str, precision: str, seed: int) -> float:
    """The final policy's mean return."""
    algorithm, env, settings = TASKS[task]
    run = RUNS / f"{algorithm}-{backend}-{precision}-{seed}"
    if not run.exists():
        options = settings | {"precision": precision, "seed": seed, "eval_freq": 0, "threads": 1}
        zoo.make(algorithm, env, backend, **options).learn().save(run)
    with zoo.load(run, env=env) as agent:
        return float(np.mean(agent.evaluate(EPISODES).returns))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=SEEDS)
    seeds = parser.parse_args().seeds
    if not processor_has_bfloat16():
        raise SystemExit("This processor has no bfloat16 products, so all runs would be float32.")
    ways = list(product(TASKS, registry.BACKENDS, PRECISIONS))
    scores = {(way, seed): score(*way, seed) for seed in range(seeds) for way in ways}
    columns = ("task", "backend", "precision", "seed", "return")
    rows = [(*way, seed, x) for (way, seed), x in scores.items()]
    keep("precision", [dict(zip(columns, row, strict=True)) for row in rows])

    def summary(*way: str) -> str:
        own = [scores[way, seed] for seed in range(seeds)]
        return f"{np.mean(own):.2f} ({min(own):.2f} to {max(own):.2f})"

    lines = [
        [
            task,
            registry.TITLES[backend],
            str(seeds),
            *(summary(task, backend, x) for x in PRECISIONS),
        ]
        for task, backend in product(TASKS, registry.BACKENDS)
    ]
    table = tables.markdown(["Task", "Backend", "Seeds", "Float32", "Mixed"], lines)
    print(publish(Path("docs/compilation.md"), {"precision": table}))


if __name__ == "__main__":
    main()
