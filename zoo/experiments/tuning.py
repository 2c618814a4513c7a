"""`zoo.tune`: Optuna picks options, and a scheduler trains several seeds for each pick."""

import json
import math
import statistics
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo.algorithms import registry
from zoo.algorithms.base import SearchSpace
from zoo.envs.making import Factory
from zoo.errors import NonFiniteError, OptionError, RunError
from zoo.experiments import comparison, grid, records, scores
from zoo.experiments.jobs import Job
from zoo.experiments.planner import Planner
from zoo.experiments.scheduling import Scheduler
from zoo.experiments.study import Study
from zoo.settings.config import PathLike, as_path, write_config
from zoo.settings.options import whole_number
from zoo.storage.checkpoint import read_manifest
from zoo.system import notebooks
from zoo.system.files import locked
from zoo.system.relay import each_warning_once
from zoo.training.steering import Metric

RUNGS = (0.25, 0.5, 1.0)  # fractions of a run; a trial may be pruned after each but the last
TRIAL_EPISODES = 20
TUNING_SEEDS = 1_000_000  # the first tuning seed, far from any that a sweep is likely to report


@dataclass(frozen=True)
class Tuned:
    config: Path  # the winner, for `zoo train --config`
    options: dict[str, Any]  # those that the search chose
    trial_score: float  # on the seeds that selected it, so biased upwards
    comparison: comparison.Comparison  # the winner beside the untuned options, on fresh seeds

    def _repr_html_(self) -> str:
        chosen = notebooks.table(["Option", "Winner"], list(self.options.items()))
        return chosen + self.comparison._repr_html_()


@dataclass
class Search:
    out: Path
    settings: dict[str, Any]
    seeds: int
    scheduler: Scheduler
    planner: Planner
    metric: Metric

    def jobs(self, folder: Path, chosen: dict[str, Any], **changes: Any) -> list[Job]:
        return grid.plan(folder, self.settings | chosen | changes, {}, self.planner).jobs

    def play(self, study: Study, trials: Sequence[Any]) -> None:
        """Train these trials together, rung by rung."""
        own = {"seeds": self.seeds, "first_seed": TUNING_SEEDS, "episodes": TRIAL_EPISODES}
        going = {}
        for trial in trials:
            folder = self.out / records.TRIALS / str(trial.number)
            try:
                going[trial] = self.jobs(folder, trial.params, **own)
            except OptionError as refusal:  # its options cannot run, or take no gradient step
                study.fail(trial, str(refusal))
        for rung, share in enumerate(RUNGS):
            if not going:
                return
            due = {trial: [job.cut(share) for job in jobs] for trial, jobs in going.items()}
            title = f"trials {trials[0].number}-{trials[-1].number}, to {share:.0%}"
            failed = self.scheduler.run([job for jobs in due.values() for job in jobs], title)
            for trial, jobs in due.items():
                if error := next(filter(None, (failed.get(str(x.directory)) for x in jobs)), None):
                    if not isinstance(error, NonFiniteError):
                        raise error  # not the trial's fault, so it is kept for the next call
                    study.fail(trial, str(error))
                elif study.goes_on(trial, rung, self._score(jobs), last=share == RUNGS[-1]):
                    continue
                del going[trial]

    def _score(self, jobs: Sequence[Job]) -> float:
        """The mean over seeds, such that more is better."""
        found = [(job.score(read_manifest(job.directory)), job.directory) for job in jobs]
        values = (scores.value(score, self.metric, run) for score, run in found if score)
        return self.metric.sign * statistics.fmean(values)


def _only_job(planned: grid.Grid) -> Job:
    if len(planned.jobs) + len(planned.refused) > 1:
        raise OptionError("A study takes one algorithm, environment and backend, and no vary.")
    return planned.jobs[0]


def _search_space(algorithm: str, given: dict[str, Any]) -> SearchSpace:
    space = registry.algorithm(algorithm).search_space(given)
    if not space:
        raise OptionError("Every option that would be searched is given. Leave some out.")
    return space


@each_warning_once()
def tune(
    algorithm: str | None = None,
    env: str | Factory | None = None,
    backend: str | None = None,
    *,
    out: PathLike,
    config: PathLike | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = False,
    allow_env_change: bool = False,
    **settings: Any,
) -> Tuned:
    """Search the algorithm's space of options. Called again, it continues the study in `out`.

    Options that are given stay fixed. Further settings are `trials` (30, in all), `seeds` (3, in
    each trial), `final_seeds` (10, to measure the winner again) and `metric` (the objective, as
    for `compare`; by default the option eval_metric). An environment that has changed since the
    study began is refused, unless `allow_env_change`.
    """
    named = {"algorithms": algorithm, "envs": env, "backends": backend}
    given, origins = grid.layered(config, {k: x for k, x in named.items() if x} | settings)
    counts = {"trials": 30, "seeds": 3, "final_seeds": 10}
    trials, seeds, final_seeds = (whole_number(k, given.pop(k, x), 1) for k, x in counts.items())
    folder, objective = as_path(out, "out"), given.pop("metric", None)
    with ExitStack() as stack:
        planner = stack.enter_context(closing(Planner(folder, ray is not None, allow_env_change)))
        base = _only_job(grid.plan(folder, given | {"seeds": 1}, origins, planner))
        space = _search_space(base.algorithm, given)
        about = {"algorithm": base.algorithm, "env": base.env, "backend": base.backend}
        objective = base.options["eval_metric"] if objective is None else objective
        metric, searched = Metric.named(objective), json.dumps(space, sort_keys=True)
        identity = (
            about | base.options | {"seeds": seeds, "searched": searched, "metric": objective}
        )
        identity["envpool"] = identity.pop("vec_env") == "envpool"  # no other mode alters results

        stack.enter_context(locked(folder))
        scheduler = stack.enter_context(Scheduler(workers, ray, base.options["threads"], progress))
        study = Study(folder, identity, space)
        study.note_environment(base.fingerprint, trials)
        search = Search(folder, given, seeds, scheduler, planner, metric)
        # Trials that start together learn nothing from each other.
        together = min(math.ceil(len(scheduler.slots) / seeds), math.ceil(trials / 5))
        while batch := study.ask(together, trials):
            search.play(study, batch)
        best = study.best()
        kept = [*given, *planner.earlier.defaults(base.algorithm, base.env), "total_steps"]
        fixed = {key: base.options[key] for key in kept if key in base.options}
        if "config" in given:  # an RL Zoo file, which the trials' options override
            fixed["config"] = str(Path(given["config"]).expanduser().absolute())
        if "learning_rate" in best.params and "critic_learning_rate" not in given:
            fixed.pop("critic_learning_rate", None)
        write_config(folder / "best.toml", about | fixed | best.params)
        folders = folder / "untuned", folder / f"winner-{best.number}"
        jobs = search.jobs(folders[0], {}, seeds=final_seeds)
        jobs += search.jobs(folders[1], best.params, seeds=final_seeds)
        if failed := scheduler.run(jobs, "fresh seeds"):
            raise RunError("On a fresh seed, {} failed: {}".format(*next(iter(failed.items()))))
    compared = comparison.compare(*folders, metric=objective)
    return Tuned(folder / "best.toml", best.params, metric.sign * best.value, compared)
