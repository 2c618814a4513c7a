"""The runs already in an experiment's folder, with which new runs must be compatible."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from zoo.algorithms import registry
from zoo.algorithms.base import OnPolicy
from zoo.errors import EnvError, RunError
from zoo.experiments.jobs import Job
from zoo.experiments.tasks import Task
from zoo.seam import State
from zoo.settings import presets
from zoo.storage.checkpoint import read_manifest
from zoo.storage.migrations import FORMAT_1_OPTIONS

# A sweep's runs, a study's runs on fresh seeds, and its trials.
PLACES = ("*/seed*", "untuned/*/seed*", "winner-*/*/seed*", "trials/*/*/seed*")


class EarlierRuns:
    def __init__(self, folder: Path) -> None:
        self.recipes: dict[Path, State] = {}
        for run in (run for place in PLACES for run in sorted(folder.glob(place))):
            with suppress(RunError):  # its own job reports it, if there is one
                self.recipes[run] = read_manifest(run)["recipe"]

    def defaults(self, algorithm: str, env: str) -> State:
        """Format 1's defaults where they differ from ours, if its runs began the experiment."""
        options = dict(FORMAT_1_OPTIONS)
        if issubclass(registry.algorithm(algorithm), OnPolicy):
            del options["normalize_reward"]  # on-policy runs had it, with the same default
        begun_so = any(
            (recipe["algorithm"], recipe["env_id"]) == (algorithm, env)
            and options.items() <= recipe["options"].items()
            for recipe in self.recipes.values()
        )
        if "normalize_reward" in options:  # off-policy
            options["her"] = False
        # Format 1 also applied a preset whatever the environment's arguments and wrappers.
        return options | presets.preset(algorithm, env.rpartition(":")[2]) if begun_so else {}

    def check_environments(self, jobs: Iterable[Job]) -> None:
        planned: dict[str, Task] = {}
        for job in jobs:
            planned.setdefault(job.task.name, job.task)
        for run, x in self.recipes.items():
            old = Task.of(x["env_id"], x["env_name"], x["options"], x["fingerprint"])
            if old.name in planned and (change := old.difference(planned[old.name])):
                raise EnvError(
                    f"{old.name} has changed since {run} was trained on it: {change}. Choose "
                    "another folder, or pass allow_env_change=True (--allow-env-change) to go on."
                )
