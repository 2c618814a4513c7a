"""Per-seed results as small committed files, so that a benchmark goes on where it was left."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

import zoo
from benchmarks.publishing import keep, kept
from zoo.experiments import records
from zoo.experiments.records import Record

CURVE = ("steps", "returns")


def load(name: str) -> list[Record]:
    found = []
    for row in kept(name):
        steps, returns = (np.array(row[key].split(), float) for key in CURVE)
        seconds, solved = float(row["seconds"]), float(row["solved"]) if row["solved"] else None
        curve = np.column_stack([steps, seconds * steps / steps[-1], returns])
        named = row["algorithm"], row["env"], row["backend"], int(row["seed"])
        scores = float(row["score"]), float(row["random"]), solved
        found.append(Record(*named, {}, seconds, curve, *scores))
    return found


def _row(record: Record) -> dict[str, Any]:
    row = {key: getattr(record, key) for key in ("algorithm", "env", "backend", "seed", "solved")}
    row |= {key: round(getattr(record, key), 2) for key in ("score", "random", "seconds")}
    curve = {
        "steps": record.curve[:, 0].round().astype(int),
        "returns": record.curve[:, 2].round(1),
    }
    return row | {key: " ".join(map(str, x)) for key, x in curve.items()}


def extend(name: str, algorithm: str, env: str, seeds: int, **settings: Any) -> None:
    """Train the seeds that the file lacks. To measure again, delete it and its folder in runs/."""
    known = load(name)
    if missing := sorted(set(range(seeds)) - {record.seed for record in known}):
        out, settings = Path("runs", name), {"compile": True, "eval_freq": 0} | settings
        done = zoo.sweep(algorithm, env, seeds=missing, out=out, progress=True, **settings)
        if done.failed:
            sys.exit(str(done.failed))
        Path(f"benchmarks/results/{name}").parent.mkdir(exist_ok=True)
        keep(name, [_row(record) for record in known + records.find(done.finished, scored=True)])
