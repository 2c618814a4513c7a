"""Runs as comparisons see them: found under folders, and grouped by all but their seed."""

import json
import os
import shlex
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from zoo.api import load
from zoo.envs.trust import Untrusted
from zoo.errors import RunError, ZooWarning
from zoo.experiments import scores
from zoo.experiments.grid import shown
from zoo.seam import Array
from zoo.settings.config import PathLike, as_path
from zoo.storage.checkpoint import Checkpoint, manifest_path
from zoo.storage.history import History
from zoo.system.importing import plain_id

POINTS = 50
STUDY = "study.sqlite"
TRIALS = "trials"  # a study's: its winner was picked for their scores, so they must not count
TASK = ("env_kwargs", "wrappers")  # these make it another task, whose returns do not compare
INCIDENTAL = ("seed", "vec_env", "eval_freq", "eval_episodes", "log_freq", "checkpoint_freq")
MACHINE = ("threads", "compile", "device")  # each backend settles these for itself


@dataclass(frozen=True)
class Record:
    algorithm: str
    env: str
    backend: str
    seed: int
    options: dict[str, Any]
    seconds: float  # in `learn`
    curve: Array  # rows of step, seconds, mean training return
    score: float = np.nan
    random: float = np.nan  # the return of random play
    solved: float | None = None
    source: str = ""  # the folder, of those named, that it was found in
    unfinished: str = ""  # how far it got, if so
    role: str = ""  # in a study: the winner, or untuned
    episodes: int = 0  # that its score is the mean of
    capped: int = 0  # of those, how many were stopped at the cap


@dataclass
class Group:
    """Runs that differ in their seed alone."""

    task: str
    label: str
    records: list[Record] = field(default_factory=list)

    @property
    def scores(self) -> dict[int, float]:
        return {record.seed: record.score for record in self.finished}

    @property
    def finished(self) -> list[Record]:
        return [record for record in self.records if not record.unfinished]

    @property
    def backend(self) -> str:
        return self.records[0].backend


def curve(history: History, steps: int, points: int = POINTS) -> Array:
    """The mean return of the episodes that end in each equal stretch of the run, where any do."""
    episodes, edges = history.episodes.rows(), np.linspace(0, steps, points + 1)
    counts = np.histogram(episodes[:, 0], edges)[0]
    totals = np.histogram(episodes[:, 0], edges, weights=episodes[:, 1])[0]
    clock = np.vstack([[0, 0], history.progress.rows()[:, :2], [steps, history.seconds]])
    rows = np.column_stack([edges[1:], np.interp(edges[1:], *clock.T), totals / counts.clip(1)])
    return rows[counts > 0]


def run_directories(folder: Path) -> Iterator[Path]:
    if not folder.is_dir():
        raise RunError(f"{folder} is not a folder. Name one that holds runs.")
    seen = set()
    for root, children, _ in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(root)) in seen:  # links may form a loop
            children.clear()
            continue
        seen.add(real)
        in_study = Path(root, STUDY).exists()
        children[:] = sorted(name for name in children if not (in_study and name == TRIALS))
        if manifest_path(Path(root)).exists():
            yield Path(root)


def read(run: Path, scored: bool) -> Record:
    """A run that no sweep has scored is evaluated now. An unfinished one has no final score."""
    saved = Checkpoint(run)
    header, history, recipe = saved.header, saved.history(), saved.header["recipe"]
    saved.close()
    options, steps = dict(recipe["options"]), header["steps"]
    total = options["total_steps"] or 1
    if (taken := steps - header["overshoot"]) > total:
        options["total_steps"] = taken  # it was trained on, so it is no peer of those that were not
    by_name = recipe["env_id"] is not None  # else the user's code may have made it any way at all
    env = plain_id(recipe["env_id"]) if by_name else f"{recipe['env_name']} (made in code)"
    named = recipe["algorithm"], env, recipe["backend"], options["seed"]
    record = Record(*named, options, history.seconds, curve(history, max(steps, 1)))
    if (run.parent.parent.parent / STUDY).exists():
        record = replace(record, role=run.parent.parent.name)
    if steps < total:
        return replace(record, unfinished=f"{run} is at step {steps:,} of {total:,}")
    if not scored:
        return record
    if (score := scores.read(run, header).get(steps)) is None:
        try:
            with load(run) as agent:
                score = scores.measure(agent, scores.EPISODES)
        except Untrusted as error:
            command = shlex.join(["zoo", "eval", str(run), *error.flags, "--save-score"])
            raise RunError(
                f"{run} has no score, and needs code that loading never runs by itself. "
                f"If you trust it, score it first: {command}"
            ) from None
    stock = by_name and not any(options[name] for name in TASK)  # else the threshold is no guide
    mean, solved = float(np.mean(score["returns"])), score["solved"] if stock else None
    counts = {"episodes": len(score["returns"]), "capped": score.get("capped", 0)}
    return replace(record, score=mean, random=score["random"], solved=solved, **counts)


def find(folders: Sequence[PathLike], scored: bool) -> list[Record]:
    sources: dict[Path, str] = {}
    for folder in folders:
        for run in run_directories(as_path(folder, "Each folder")):
            sources.setdefault(run.resolve(), str(folder))
    if not sources:
        raise RunError(f"There are no runs in {', '.join(map(str, folders))}.")
    records = [replace(read(run, scored), source=source) for run, source in sources.items()]
    if scored and (unfinished := [record.unfinished for record in records if record.unfinished]):
        fix = "`zoo resume` finishes a run; in Python, total_steps sets its length."
        if len(unfinished) == len(records):
            raise RunError(f"No run is finished: {unfinished[0]}. {fix}")
        message = f"Unfinished runs are left out ({len(unfinished)}): {unfinished[0]}. {fix}"
        warnings.warn(message, ZooWarning, stacklevel=3)
    return records


def _task(record: Record) -> str:
    changes = [json.dumps(x, sort_keys=True) for k in TASK if (x := record.options.get(k))]
    return " ".join([record.env, *changes])


def _label(record: Record, peers: Sequence[Record]) -> str:
    """Its algorithm and backend, and the options in which its peers differ."""
    words = [record.algorithm, record.backend]
    if record.role and sum((x.role, x.backend) == (record.role, record.backend) for x in peers) < 2:
        return " ".join([*words, record.role])
    for name, value in record.options.items():
        among = [x for x in peers if name not in MACHINE or x.backend == record.backend]
        if name not in INCIDENTAL and any(x.options.get(name) != value for x in among):
            words.append(f"{name}={shown(value)}")
    return " ".join(words)


def grouped(records: Sequence[Record]) -> list[Group]:
    """A seed that comes twice is told apart by its folder or, within one folder, counted once."""
    kinds: dict[tuple[str, str], dict[str, list[Record]]] = {}
    for record in records:
        same = {name: x for name, x in record.options.items() if name not in INCIDENTAL}
        key = json.dumps([record.backend, same], sort_keys=True)
        kinds.setdefault((_task(record), record.algorithm), {}).setdefault(key, []).append(record)
    groups: dict[tuple[str, str], Group] = {}
    for (task, _), peers in kinds.items():
        for runs in peers.values():
            label = _label(runs[0], [others[0] for others in peers.values()])
            by_source = len({(x.seed, x.source) for x in runs}) > len({x.seed for x in runs})
            for run in sorted(runs, key=lambda run: bool(run.unfinished)):
                name = f"{label} in {run.source}" if by_source else label
                group = groups.setdefault((task, name), Group(task, name))
                if any(run.seed == other.seed for other in group.records):
                    message = f"{name} has seed {run.seed} twice on {task}; it is counted once."
                    warnings.warn(message, ZooWarning, stacklevel=3)
                else:
                    group.records.append(run)
    return list(groups.values())
