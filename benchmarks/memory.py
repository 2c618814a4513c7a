"""PPO on three tasks that need memory, for docs/algorithms/memory.md.

python -m benchmarks.memory [TASK ...]

Scores are kept in benchmarks/results/memory.csv and runs in runs/memory, so a stopped benchmark
continues. To measure again, delete both. The settings were tried on seeds from 100 up, which are
not among those scored.
"""

import argparse
import csv
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import zoo
from benchmarks.publishing import keep, publish
from zoo.algorithms import registry
from zoo.experiments import records
from zoo.system import tables

RUNS, RESULTS = Path("runs/memory"), Path("benchmarks/results/memory.csv")
SEEDS = 5
COMMON = {"eval_freq": 0, "threads": 1}
GRU = {"memory": "gru", "compile": True}
PENDULUM = {
    "gamma": 0.95,
    "gae_lambda": 0.8,
    "learning_rate": 1e-3,
    "critic_learning_rate": 3e-3,
    "recompute_advantages": False,
}


class Task(NamedTuple):
    title: str
    env: str  # in examples/remembering.py
    steps: int
    episodes: int  # that a score is the mean of
    aim: float | None
    options: dict[str, Any]


TASKS = {
    "cue": Task("Cue", "Cue", 50_000, 200, 0.99, GRU),
    "cue-without": Task("Cue, without memory", "Cue", 50_000, 200, None, {}),
    "cartpole": Task("CartPole", "cartpole_without_velocities", 100_000, 20, 495, GRU),
    "pendulum": Task("Pendulum", "pendulum_without_velocity", 100_000, 50, -200, GRU | PENDULUM),
}


def trained(name: str, backend: str, seeds: list[int], workers: int | None) -> list[dict[str, Any]]:
    task = TASKS[name]
    done = zoo.sweep(
        "ppo",
        f"examples.remembering:{task.env}",
        out=RUNS / f"{name}-{backend}",
        backends=backend,
        seeds=seeds,
        workers=workers,
        episodes=task.episodes,
        total_steps=task.steps,
        **COMMON | task.options,
    )
    if done.failed:
        sys.exit(str(done.failed))
    return [
        {"task": name, "backend": backend, "seed": run.seed, "score": round(run.score, 3)}
        for run in records.find(done.finished, scored=True)
    ]


def own_rows(rows: list[dict[str, Any]], name: str, backend: str) -> list[dict[str, Any]]:
    return [row for row in rows if (row["task"], row["backend"]) == (name, backend)]


def table(rows: list[dict[str, Any]]) -> str:
    lines = []
    for name, task in TASKS.items():
        shown = "{:.1%}".format if task.env == "Cue" else "{:.0f}".format
        for backend in registry.BACKENDS:
            scores = [float(row["score"]) for row in own_rows(rows, name, backend)]
            about = [task.title, f"{task.steps:,}", registry.TITLES[backend], str(len(scores))]
            if not scores:
                lines.append([*about, "", "", "", "not measured"])
                continue
            aim = "chance"
            if task.aim is not None:
                aim = f"{shown(task.aim)}, {'met' if np.mean(scores) >= task.aim else 'missed'}"
            lines.append([*about, *map(shown, (np.mean(scores), min(scores), max(scores))), aim])
    return tables.markdown(
        ["Task", "Steps", "Backend", "Seeds", "Mean", "Worst", "Best", "Aim"], lines
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"of {', '.join(TASKS)}")
    parser.add_argument("--seeds", type=int, default=SEEDS)
    parser.add_argument("--workers", type=int)
    given = parser.parse_args()
    rows: list[dict[str, Any]] = []
    if RESULTS.exists():
        rows += csv.DictReader(RESULTS.read_text().splitlines())
    for name in given.tasks or TASKS:
        for backend in registry.BACKENDS:
            known = {int(row["seed"]) for row in own_rows(rows, name, backend)}
            if missing := sorted(set(range(given.seeds)) - known):
                rows += trained(name, backend, missing, given.workers)
                keep("memory", rows)
    print(publish(Path("docs/algorithms/memory.md"), {"scores": table(rows)}))


if __name__ == "__main__":
    main()
