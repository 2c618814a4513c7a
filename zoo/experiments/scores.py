"""A run's score: the mean return of its final policy, kept in scores.json beside the run."""

import json
from pathlib import Path

from threadpoolctl import threadpool_limits

from zoo.agent import Agent
from zoo.errors import RunError
from zoo.seam import State
from zoo.storage.checkpoint import read_manifest
from zoo.system import files

FILE = "scores.json"
EPISODES, RANDOM_EPISODES = 100, 10


def measure(agent: Agent, episodes: int) -> State:
    """With what gives it a scale: random play, and the return that Gymnasium calls solved."""
    with threadpool_limits(1, "blas"):  # other runs have the other cores
        played = agent.evaluate(episodes)
        random = agent.evaluate(RANDOM_EPISODES, uniform=True)
    return {
        "returns": played.returns.tolist(),
        "capped": int(played.capped),
        "random": random.mean,
        "solved": agent.reward_threshold,
        "eval_max_steps": agent.options.eval_max_steps,
        "fingerprint": agent.fingerprint,
    }


def read(run: Path, header: State) -> dict[int, State]:
    """The scores so far, by step. Any that are of other weights than the run's are left out."""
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
