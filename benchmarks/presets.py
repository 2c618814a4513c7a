"""Each algorithm's first preset on both backends, for docs/benchmarks.md.

python -m benchmarks.presets

Runs are kept in runs/presets, so a stopped benchmark continues.
"""

import statistics
import sys
from pathlib import Path

import zoo
from benchmarks.publishing import keep, publish
from zoo.algorithms import registry
from zoo.experiments import records
from zoo.system import tables

RUNS, SEEDS = Path("runs/presets"), 3
# Algorithm, environment, and the least median return that will do.
REQUIRED = [
    ("ppo", "CartPole-v1", 495),
    ("vpg", "CartPole-v1", 490),
    ("bdq", "CartPole-v1", 475),
    ("td3", "Pendulum-v1", -170),
    ("naf", "Pendulum-v1", -190),
]


def main() -> None:
    rows, lines = [], []
    for algorithm, env, least in REQUIRED:
        out = RUNS / algorithm
        done = zoo.sweep(
            algorithm, env, backends=registry.BACKENDS, seeds=SEEDS, out=out, progress=True
        )
        if done.failed:
            sys.exit(str(done.failed))
        found = records.find([out], scored=True)
        steps = found[0].options["total_steps"]
        lines.append([algorithm, env, f"{steps:,}", str(least)])
        for backend in registry.BACKENDS:
            scores = {x.seed: round(x.score, 1) for x in found if x.backend == backend}
            each = ", ".join(f"{score:g}" for score in scores.values())
            lines[-1].append(f"**{statistics.median(scores.values()):g}** ({each})")
            about = {"algorithm": algorithm, "env": env, "steps": steps, "backend": backend}
            rows += [about | {"seed": seed, "score": score} for seed, score in scores.items()]
    keep("presets", rows)
    header = ["", "Environment", "Steps", "Aim", "PyTorch", "TensorFlow"]
    print(publish(Path("docs/benchmarks.md"), {"presets": tables.markdown(header, lines)}))


if __name__ == "__main__":
    main()
