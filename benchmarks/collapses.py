"""How often a classic-control preset fails to learn, over many seeds, for docs/benchmarks.md.

python -m benchmarks.collapses                    write the table from the results so far
python -m benchmarks.collapses --train [WORD...]  first train the missing rows with these words

Runs are kept in runs/collapses, so a stopped benchmark continues.
"""

import argparse
import statistics
import sys
from pathlib import Path
from typing import Any

import zoo
from benchmarks import scores
from benchmarks.publishing import keep, kept, not_measured, publish
from zoo.algorithms import registry
from zoo.experiments import records
from zoo.settings.presets import preset
from zoo.system import tables

CLASSIC = ("CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCarContinuous-v0")
FIRST_SEED, SEEDS_A_BACKEND = 20_000, 25  # no preset was tuned on these
LEARNED = 0.8  # the least share of the way from random play to the aim


def trained(algorithm: str, env: str) -> list[dict[str, Any]]:
    """One seed gives nearly the same run on both backends, so each has seeds of its own."""
    out = Path("runs/collapses", f"{algorithm}_{env}")
    for index, backend in enumerate(registry.BACKENDS):
        seeds = {"seeds": SEEDS_A_BACKEND, "first_seed": FIRST_SEED + index * SEEDS_A_BACKEND}
        done = zoo.sweep(
            algorithm, env, backends=[backend], out=out, eval_freq=0, progress=True, **seeds
        )
        if done.failed:
            sys.exit(str(done.failed))
    return [
        {key: getattr(record, key) for key in ("algorithm", "env", "backend", "seed")}
        | {key: round(getattr(record, key), 1) for key in ("score", "random")}
        for record in records.find([out], scored=True)
    ]


def line(row: scores.Row, runs: list[dict[str, Any]]) -> list[str]:
    assert row.aim is not None
    found = [float(run["score"]) for run in runs]
    random = statistics.mean(float(run["random"]) for run in runs)
    least = random + LEARNED * (row.aim - random)
    figures = map(tables.number, (statistics.median(found), min(found), least))
    collapsed = sum(score < least for score in found)
    steps = f"{preset(row.algorithm, row.env)['total_steps'] // scores.K}k"
    return [f"{row.algorithm} on {row.env}", steps, *figures, f"{collapsed} of {len(found)}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", nargs="*", metavar="WORD")
    words = parser.parse_args().train
    known = kept("collapses")
    lines, absent = [], []
    for row in (row for row in scores.ROWS if row.env in CLASSIC):
        runs = [x for x in known if (x["algorithm"], x["env"]) == (row.algorithm, row.env)]
        if not runs and words is not None and any(word in row.name for word in words or [""]):
            known += (runs := trained(row.algorithm, row.env))
            keep("collapses", known)
        if runs:
            lines.append(line(row, runs))
        else:
            absent.append(f"{row.algorithm} on {row.env}")
    table = tables.markdown(["", "Steps", "Median", "Worst", "Threshold", "Collapsed"], lines)
    print(publish(Path("docs/benchmarks.md"), {"collapses": table + not_measured(absent)}))


if __name__ == "__main__":
    main()
