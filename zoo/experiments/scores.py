"""A run's score: the mean return of its final policy, kept in scores.json beside the run."""

import json
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from zoo.agent import Agent
from zoo.errors import OptionError, RunError, suggest
from zoo.seam import State
from zoo.storage.checkpoint import read_manifest
from zoo.storage.history import SUCCESS, SUCCESS_RATE, mean_of
from zoo.system import files
from zoo.training.evaluation import Evaluation
from zoo.training.steering import Metric

FILE = "scores.json"
EPISODES, RANDOM_EPISODES = 100, 10


def measure(agent: Agent, episodes: int) -> State:
    """Score an agent, with two references: a random policy and Gymnasium's reward threshold."""
    with threadpool_limits(1, "blas"):  # other runs have the other cores
        played = agent.evaluate(episodes)
        random = agent.evaluate(RANDOM_EPISODES, uniform=True)
    return {
        "returns": played.returns.tolist(),
        "means": _means(played),
        "random_means": _means(random),
        "capped": int(played.capped),
        "random": random.mean,
        "solved": agent.reward_threshold,
        "eval_max_steps": agent.options.eval_max_steps,
        "fingerprint": agent.fingerprint,
    }


def _means(played: Evaluation) -> State:
    """The means over the episodes of their length, and of each number in their last `info`."""
    found = {key: mean_of(key, values) for key, values in played.info.items()}
    finite = {key: x for key, x in found.items() if np.isfinite(x)}
    return {"length": float(played.lengths.mean()), "info": finite}


def value(score: State, metric: Metric, run: Path) -> float:
    if metric.name == "return":
        return float(np.mean(score["returns"]))
    info = score["means"]["info"]
    if metric.key is not None and metric.key not in info:
        known = ["return", "length", *(SUCCESS_RATE if key == SUCCESS else key for key in info)]
        raise OptionError(
            f"No episode of {run} had a number {metric.key!r} in its info."
            f"{suggest(metric.name, known)} The metric may be {', '.join(known)}."
        )
    return score["means"]["length"] if metric.key is None else info[metric.key]


def random_value(score: State, metric: Metric) -> float:
    if metric.name == "return":
        return score["random"]
    means = score["random_means"]
    return means["length"] if metric.key is None else means["info"].get(metric.key, 0.0)


def read(run: Path, header: State) -> dict[int, State]:
    """The scores so far, by step. Any that were measured on other weights are left out."""
    try:
        saved = json.loads((run / FILE).read_bytes())
        found = {int(step): score for step, score in saved["steps"].items()}
        if saved["id"] != header["recipe"]["id"]:
            return {}
        if found.get(header["steps"], {}).get("weights") != header["parts"]["latest"]["sha256"]:
            found.pop(header["steps"], None)
        return found
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}  # a score can always be measured again


def write(run: Path, score: State) -> None:
    """Note the score of the run's latest checkpoint."""
    header = read_manifest(run)
    latest = {header["steps"]: score | {"weights": header["parts"]["latest"]["sha256"]}}
    content = {"id": header["recipe"]["id"], "steps": read(run, header) | latest}
    try:
        files.replace(run / FILE, f"{json.dumps(content)}\n".encode())
    except OSError as error:
        raise RunError(f"Cannot write {run / FILE}: {error.strerror}.") from error
