"""SAC with hindsight on highway-env's parking-v0, for docs/algorithms/hindsight.md.

pip install highway-env
python -m benchmarks.parking

Runs are kept in runs/parking, so a stopped benchmark continues. The settings were tried on seed
100, which is not among those scored.
"""

from pathlib import Path
from typing import Any

import zoo
from benchmarks.publishing import keep, publish
from zoo.algorithms import registry
from zoo.system import tables

ENV, RUNS = "highway_env:parking-v0", Path("runs/parking")
SEEDS, EPISODES = 2, 100
SETTINGS: dict[str, Any] = {
    "total_steps": 50_000,
    "net_arch": [128, 128],
    "layer_norm": True,
    "train_freq": 8,
    "gradient_steps": 8,
    "batch_size": 128,
    "buffer_size": 50_000,
    "gamma": 0.95,
    "tau": 0.05,
    "learning_rate": 2e-3,
    "lr_schedule": "linear",
    "final_fraction": 0.1,
    "eval_freq": 0,
    "threads": 1,
}


def parked(backend: str, seed: int) -> float | None:
    """The share of episodes in which the final policy parks."""
    run = RUNS / f"{backend}-{seed}"
    if not run.exists():
        zoo.make("sac", ENV, backend, seed=seed, **SETTINGS).learn().save(run)
    with zoo.load(run, env=ENV) as agent:
        return agent.evaluate(EPISODES).success_rate


def main() -> None:
    rows: list[dict[str, Any]] = [
        {"backend": backend, "seed": seed, "parked": parked(backend, seed)}
        for seed in range(SEEDS)
        for backend in registry.BACKENDS
    ]
    keep("parking", rows)
    lines = []
    for backend, title in registry.TITLES.items():
        shares = [row["parked"] for row in rows if row["backend"] == backend]
        each = ", ".join(f"{share:.0%}" for share in shares)
        lines.append([title, f"{sum(shares) / len(shares):.1%}", each])
    table = tables.markdown(["Backend", "Parked", "Each seed"], lines)
    print(publish(Path("docs/algorithms/hindsight.md"), {"parking": table}))


if __name__ == "__main__":
    main()
