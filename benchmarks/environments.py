"""Other kinds of space, learned on both backends, for docs/environments.md.

python -m benchmarks.environments

Runs are kept in runs/environments, so a stopped benchmark continues.
"""

import sys
from pathlib import Path
from typing import Any

import zoo
from benchmarks.publishing import keep, publish
from zoo.algorithms import registry
from zoo.experiments import records
from zoo.system import tables

RUNS = Path("runs/environments")
TASKS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "Discrete, with masks": ("ppo", "Taxi-v4", {}),
    "Tuple": ("ppo", "Blackjack-v1", {"episodes": 10_000}),
    "Discrete": ("ppo", "FrozenLake-v1", {}),
    "84 x 84 pixels": ("vpg", "examples/catch:Catch", {"config": "examples/catch.toml"}),
}


def main() -> None:
    rows, lines = [], []
    for index, (kind, (algorithm, env, settings)) in enumerate(TASKS.items()):
        out, settings = RUNS / str(index), {"episodes": 1000, "eval_freq": 0} | settings
        done = zoo.sweep(
            algorithm, env, backends=registry.BACKENDS, seeds=1, out=out, progress=True, **settings
        )
        if done.failed:
            sys.exit(str(done.failed))
        scores = {x.backend: round(x.score, 3) for x in records.find([out], scored=True)}
        first = records.find([out], scored=True)[0]
        steps = first.options["total_steps"]
        about = {"algorithm": algorithm, "env": env, "steps": steps}
        rows.append(about | {"episodes": settings["episodes"]} | scores)
        lines.append([env, kind, algorithm, f"{steps:,}", f"{settings['episodes']:,}"])
        lines[-1] += [f"{scores[backend]:.2f}" for backend in registry.BACKENDS]
    keep("environments", rows)
    header = ["Environment", "Observations", "", "Steps", "Episodes", "PyTorch", "TensorFlow"]
    print(publish(Path("docs/environments.md"), {"learned": tables.markdown(header, lines)}))


if __name__ == "__main__":
    main()
