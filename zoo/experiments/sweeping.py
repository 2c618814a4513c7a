"""`zoo.sweep`."""

import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo.envs.making import Factory
from zoo.errors import ZooWarning
from zoo.experiments import grid
from zoo.experiments.planner import Planner
from zoo.experiments.scheduling import Scheduler
from zoo.settings.config import PathLike, as_path
from zoo.system.relay import each_warning_once


@dataclass(frozen=True)
class Sweep:
    finished: list[Path]  # run directories
    failed: dict[str, str]  # the reason, by directory


@each_warning_once()
def sweep(
    algorithms: str | Sequence[str] | None = None,
    envs: str | Factory | Sequence[str | Factory] | None = None,
    *,
    out: PathLike,
    config: PathLike | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = False,
    allow_env_change: bool = False,
    **settings: Any,
) -> Sweep:
    """Train and score every combination under `out`. A second call trains only unfinished runs.

    An environment is an id, `module:Class`, or a class or function, which may be from a notebook.
    Settings are the options of a run, and `backends`, `seeds` (a count or a list), `first_seed`,
    `episodes` (evaluation episodes per score) and `vary` (a list of values for each of some
    options). `config` is a TOML file of the same. `ray` is a cluster's address. An environment
    that has changed since the runs in `out` were trained is refused, unless `allow_env_change`.
    """
    named = {key: x for key, x in {"algorithms": algorithms, "envs": envs}.items() if x}
    folder, (given, origins) = as_path(out, "out"), grid.layered(config, named | settings)
    with closing(Planner(folder, ray is not None, allow_env_change)) as planner:
        planned = grid.plan(folder, given, origins, planner)
    threads = max(job.options["threads"] for job in planned.jobs)
    with Scheduler(workers, ray, threads, progress) as scheduler:
        for reason in dict.fromkeys(planned.refused.values()):
            warnings.warn(f"Some runs are left out. {reason}", ZooWarning, stacklevel=2)
        failed = planned.refused | {
            k: str(x) for k, x in scheduler.run(planned.jobs, "sweep").items()
        }
    return Sweep(
        [job.directory for job in planned.jobs if str(job.directory) not in failed], failed
    )
