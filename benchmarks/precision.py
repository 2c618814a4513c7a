"""Whether precision="mixed" learns as well as float32, for docs/compilation.md.

python -m benchmarks.precision [--device cuda] [--seeds N]

One task has dense layers that are wide enough to be mixed, and the other has convolutions. Runs are
kept in runs/precision, so a stopped benchmark continues. Results on the other device are kept.
"""

import argparse
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

import zoo
from backends.common.precision import processor_has_bfloat16
from benchmarks.publishing import keep, kept, publish
from examples.catch import Catch
from zoo.algorithms import registry
from zoo.system import tables

RUNS = Path("runs/precision")
DEVICES = {"cpu": "CPU", "cuda": "GPU"}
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


def score(device: str, task: str, backend: str, precision: str, seed: int) -> float:
    """The final policy's mean return."""
    algorithm, env, settings = TASKS[task]
    run = RUNS / f"{device}-{algorithm}-{backend}-{precision}-{seed}"
    if not run.exists():
        options = {"device": device, "precision": precision, "seed": seed, "eval_freq": 0}
        zoo.make(algorithm, env, backend, threads=1, **settings | options).learn().save(run)
    with zoo.load(run, env=env) as agent:
        return round(float(np.mean(agent.evaluate(EPISODES).returns)), 2)


def table(rows: list[dict[str, Any]]) -> str:
    scores: dict[tuple[str, str, str], dict[str, list[float]]] = {}
    for row in rows:
        way = row["task"], DEVICES[row["device"]], registry.TITLES[row["backend"]]
        scores.setdefault(way, {}).setdefault(row["precision"], []).append(float(row["return"]))

    def summary(own: list[float]) -> str:
        return f"{np.mean(own):.2f}" + f" ({min(own):.2f} to {max(own):.2f})" * (len(own) > 1)

    lines = [
        [*way, str(len(found["full"])), *(summary(found[x]) for x in PRECISIONS)]
        for way, found in sorted(scores.items())
    ]
    return tables.markdown(["Task", "Device", "Backend", "Seeds", "Float32", "Mixed"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=SEEDS)
    parser.add_argument("--device", choices=DEVICES, default="cpu")
    asked = parser.parse_args()
    if asked.device == "cpu" and not processor_has_bfloat16():
        raise SystemExit("This processor has no bfloat16 products, so all runs would be float32.")
    backends = [backend for backend in registry.BACKENDS if registry.installed(backend)]
    columns = ("device", "task", "backend", "precision", "seed")
    rows = [row for row in kept("precision") if row["device"] != asked.device]
    for way in product([asked.device], TASKS, backends, PRECISIONS, range(asked.seeds)):
        rows.append(dict(zip(columns, way, strict=True)) | {"return": score(*way)})
    keep("precision", rows)
    print(publish(Path("docs/compilation.md"), {"precision": table(rows)}))


if __name__ == "__main__":
    main()
