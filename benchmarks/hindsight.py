"""Branching DQN on 20 bits, with and without hindsight, for docs/algorithms/hindsight.md.

python -m benchmarks.hindsight

Runs are kept in runs/hindsight, so a stopped benchmark continues. The settings were tried on seed
100, which is not among those scored.
"""

import argparse
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

import zoo
from benchmarks.publishing import keep, publish
from examples.bit_flipping import BitFlipping
from zoo.algorithms import registry
from zoo.system import tables

RUNS = Path("runs/hindsight")
BITS, SEEDS, EPISODES = 20, 5, 200
SETTINGS: dict[str, Any] = {
    "env_kwargs": {"bits": BITS},
    "total_steps": 40_000,
    "n_envs": 16,
    "net_arch": [256],
    "value_arch": [],
    "advantage_arch": [],
    "batch_size": 128,
    "gradient_steps": 2,
    "n_steps": 1,
    "gamma": 0.9,
    "learning_rate": 2e-3,
    "buffer_size": 40_000,
    "eval_freq": 0,
    "compile": False,
    "threads": 1,
}


def solved(her: bool, backend: str, seed: int) -> float:
    """The share of episodes in which the final policy reaches the goal."""
    run = RUNS / f"{'with' if her else 'without'}-{backend}-{seed}"
    if not run.exists():
        zoo.make("bdq", BitFlipping, backend, her=her, seed=seed, **SETTINGS).learn().save(run)
    with zoo.load(run, env=BitFlipping) as agent:
        return float(np.mean(np.array(agent.evaluate(EPISODES).returns) > -BITS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=SEEDS)
    seeds, ways = parser.parse_args().seeds, list(product((True, False), registry.BACKENDS))
    rows: list[dict[str, Any]] = [
        {"her": her, "backend": backend, "seed": seed, "solved": solved(her, backend, seed)}
        for seed in range(seeds)
        for her, backend in ways
    ]
    keep("hindsight", rows)
    lines = []
    for her, backend in ways:
        shares = [row["solved"] for row in rows if (row["her"], row["backend"]) == (her, backend)]
        figures = [f"{x:.1%}" for x in (np.mean(shares), np.min(shares), np.max(shares))]
        lines.append(["on" if her else "off", registry.TITLES[backend], str(seeds), *figures])
    table = tables.markdown(["Hindsight", "Backend", "Seeds", "Solved", "Worst", "Best"], lines)
    print(publish(Path("docs/algorithms/hindsight.md"), {"bits": table}))


if __name__ == "__main__":
    main()
