"""Runs as comparisons see them: found under folders, and read with their scores."""

import os
import shlex
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from zoo.algorithms import registry
from zoo.api import load
from zoo.envs.fingerprint import difference
from zoo.envs.trust import KEYWORDS, Untrusted, is_data
from zoo.errors import RunError, ZooWarning
from zoo.experiments import scores
from zoo.experiments.jobs import stored_options
from zoo.experiments.tasks import Task
from zoo.seam import Array, State
from zoo.settings.config import PathLike, as_path
from zoo.storage import kept
from zoo.storage.checkpoint import Checkpoint, manifest_path, read_manifest
from zoo.storage.history import SUCCESS, History, averaged
from zoo.training.steering import RETURN, Metric

POINTS = 50
STUDY = "study.sqlite"
TRIALS = "trials"  # a study's trials: excluded, since their scores selected the winner


@dataclass(frozen=True)
class Record:
    algorithm: str
    env: str
    backend: str
    seed: int
    options: dict[str, Any]
    seconds: float  # in `learn`
    curve: Array  # rows of step, seconds, the metric's mean in training
    score: float = np.nan
    random: float = np.nan  # the return of random play
    solved: float | None = None
    source: str = ""  # the folder, of those named, that it was found in
    unfinished: str = ""  # how far it got, if it is unfinished
    role: str = ""  # in a study: the winner, or untuned
    episodes: int = 0  # evaluation episodes in its score
    capped: int = 0  # of those, how many were stopped at the cap
    task: Task | None = None  # the task that it was scored on
    conditions: tuple[str, ...] = ()  # what sets it apart from other runs of the same options
    info: dict[str, float] = field(default_factory=dict)  # scored means of the keys that it logs


def curve(history: History, steps: int, points: int = POINTS, metric: Metric = RETURN) -> Array:
    """The mean over the episodes that end in each equal bin of steps. Empty bins are omitted."""
    values, edges = metric.in_episodes(history), np.linspace(0, steps, points + 1)
    ends, values = history.episodes.column("step")[np.isfinite(values)], values[np.isfinite(values)]
    counts, totals = np.histogram(ends, edges)[0], np.histogram(ends, edges, weights=values)[0]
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
            children[:] = [name for name in children if name != kept.FOLDER]
            yield Path(root)


def _conditions(recipe: State, scored_on: State | None) -> tuple[str, ...]:
    found = []
    if extensions := recipe["extensions"]:
        found.append("extended" if extensions == 1 else f"extended {extensions:,} times")
    if start := recipe["options"].get("init_from"):
        found.append(
            f"from {'the best policy of ' if recipe['options']['init_best'] else ''}{start}"
        )
    if recipe["origin"] and not (start and start in recipe["origin"]):
        found.append(f"from {recipe['origin'].partition(',')[0]}")  # the rest varies with the seed
    elif difference(recipe["fingerprint"], scored_on):
        found.append("from another environment")
    if recipe["options"]["device"] == "cuda":
        found.append("on cuda")
    if recipe["options"]["vec_env"] == "envpool":  # EnvPool reimplements the tasks
        found.append("in envpool")
    return tuple(found)


def _needed(code: State, recipe: State) -> State:
    """The parts of the user's code that this run needs in order to be scored."""
    own = {
        "env": recipe["env_id"] is None or not is_data(recipe["env_id"]),
        "algorithm": not registry.is_built_in(recipe["algorithm"]),
        "wrappers": recipe["options"]["wrappers"],
        "encoder": recipe["options"].get("encoder"),
    }
    return {name: x for name, x in code.items() if own.get(name, True)}


def _score(run: Path, header: State, metric: Metric, code: State) -> State:
    """The run's score. It is evaluated now if none is saved for its current weights and cap."""
    score = scores.read(run, header).get(header["steps"])
    if (
        score
        and score.get("eval_max_steps") == header["recipe"]["options"]["eval_max_steps"]
        and (metric.name == "return" or "means" in score)  # older scores have returns alone
    ):
        return score
    try:
        with load(run, **_needed(code, header["recipe"])) as agent:
            return scores.measure(agent, len(score["returns"]) if score else scores.EPISODES)
    except Untrusted as error:
        command = shlex.join(["zoo", "eval", str(run), *error.flags, "--save-score"])
        keywords = " and ".join(x for flag, x in KEYWORDS.items() if flag in error.flags[::2])
        raise RunError(
            f"{run} has no score, and needs code that loading never runs by itself. If you trust "
            f"it, pass {keywords} to zoo.compare, or score it first: {command}"
        ) from None


def read(run: Path, scored: bool, metric: Metric = RETURN, **code: Any) -> Record:
    """An unfinished run has no final score. `code` is for `load`, if the run must be scored."""
    saved = Checkpoint(run)
    header, history, recipe = saved.header, saved.history(), saved.header["recipe"]
    saved.close()
    options, steps = stored_options(recipe), header["steps"]
    total = options["total_steps"] or 1
    options["total_steps"] = max(total, steps - header["overshoot"])  # format 1 stored the original
    reached = steps - header["overshoot"] if options.get("finish_rollout") else steps
    finished = reached >= total or header.get("stopped")
    score = _score(run, header, metric, code) if scored and finished else {}
    scored_on = score.get("fingerprint", recipe["fingerprint"])
    task = Task.of(recipe["env_id"], recipe["env_name"], options, scored_on)
    record = Record(
        recipe["algorithm"],
        task.env if task.by_id else task.name,
        recipe["backend"],
        options["seed"],
        options,
        history.seconds,
        curve(history, max(steps, 1), metric=metric),
        unfinished="" if finished else f"{run} is at step {steps:,} of {total:,}",
        role=run.parent.parent.name if (run.parent.parent.parent / STUDY).exists() else "",
        task=task,
        conditions=_conditions(recipe, scored_on),
    )
    if not score:
        return record
    info = score.get("means", {}).get("info", {})
    logged = [key for key in (*options.get("log_info", ()), SUCCESS) if key in info]
    return replace(
        record,
        score=scores.value(score, metric, run),
        random=scores.random_value(score, metric),
        # Gymnasium's threshold is no guide to a changed task, or to another metric.
        solved=score["solved"] if task.is_stock and metric == RETURN else None,
        info={averaged(key): info[key] for key in logged if key != metric.key},
        episodes=len(score["returns"]),
        capped=score.get("capped", 0),
    )


def find(
    folders: Sequence[PathLike], scored: bool, metric: Metric = RETURN, **code: Any
) -> list[Record]:
    sources: dict[Path, str] = {}
    for folder in folders:
        for run in run_directories(as_path(folder, "Each folder")):
            sources.setdefault(run.resolve(), str(folder))
    if alone := [run for run in sources if "training" not in read_manifest(run)["parts"]]:
        message = f"Exported policies are not runs, and are left out ({len(alone)}): {alone[0]}."
        warnings.warn(message, ZooWarning, stacklevel=3)
        sources = {run: source for run, source in sources.items() if run not in alone}
    if not sources:
        raise RunError(f"There are no runs in {', '.join(map(str, folders))}.")
    records = [
        replace(read(run, scored, metric, **code), source=source) for run, source in sources.items()
    ]
    if scored and (unfinished := [record.unfinished for record in records if record.unfinished]):
        fix = "`zoo resume` finishes a run; in Python, total_steps sets its length."
        if len(unfinished) == len(records):
            raise RunError(f"No run is finished: {unfinished[0]}. {fix}")
        message = f"Unfinished runs are left out ({len(unfinished)}): {unfinished[0]}. {fix}"
        warnings.warn(message, ZooWarning, stacklevel=3)
    return records
