"""Turns one combination of an experiment into a job, refusing mistakes before any training."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from zoo.api import make
from zoo.envs.trust import is_data
from zoo.errors import WorkerError
from zoo.experiments import definitions
from zoo.experiments.earlier import EarlierRuns
from zoo.experiments.jobs import Job
from zoo.seam import State
from zoo.system.remote import Remote
from zoo.training import run_length
from zoo.training.hardware import is_large


class Rehearsal:
    """A dry run: makes a job's agent, but does not train it."""

    def completed(self, job: Job) -> Job:
        """The job with all its options, its length and its environment's fingerprint filled in."""
        definitions.install(job.definitions)
        with make(job.algorithm, job.env, job.backend, **job.options) as agent:
            agent.check_plan()
            steps, device = agent.steps_left, agent.options.device
            more = {"total_steps": steps, "encoder": agent.options.encoder}  # it may hold the class
            return replace(
                job,
                options=agent.options.model_dump(mode="json") | more,
                until=steps,
                stride=run_length.last_step(agent._run.policy.algorithm, 1),
                wants_gpu=device != "cpu" and is_large(agent._run.policy.algorithm),
                fingerprint=agent.fingerprint,
            )


class Planner:
    """Plans the experiment in `folder`. With `elsewhere`, its runs are on other machines."""

    def __init__(
        self, folder: Path, elsewhere: bool = False, allow_env_change: bool = False
    ) -> None:
        self.earlier = EarlierRuns(folder)
        self.elsewhere, self.allow_env_change = elsewhere, allow_env_change
        self.remote: Remote | None = None

    def job(self, folder: Path, named: tuple[str, str, str], given: State, episodes: int) -> Job:
        """Plan the job for the named algorithm, environment and backend."""
        inherited = self.earlier.defaults(*named[:2])
        if "learning_rate" in given:
            inherited.pop("critic_learning_rate", None)  # as with any preset
        # One thread each by default: runs share the cores, and threads would change the rounding.
        options: dict[str, Any] = inherited | given | {"threads": given.get("threads") or 1}
        on_cuda = options.get("device") == "cuda"
        if on_cuda and self.elsewhere:  # this machine need not have one
            del options["device"]
        algorithm, env, backend = named
        job = Job(folder, algorithm, str(env), backend, options, episodes, 0)
        sent = definitions.packed(env, options.get("wrappers", ()))
        if is_data(env):
            job = Rehearsal().completed(job)
        else:
            job = self._completed_in_a_child(replace(job, definitions=sent))
        job = replace(job, definitions=sent, allow_env_change=self.allow_env_change)
        if on_cuda:
            job = replace(job, options=job.options | {"device": "cuda"}, wants_gpu=True)
        return job

    def _completed_in_a_child(self, job: Job) -> Job:
        """The user's environment may crash, and this process may hold an older import of it."""
        self.remote = self.remote or Remote("The process that tried the environment", Rehearsal)
        try:
            return self.remote.call("completed", job)
        except WorkerError:
            self.close()
            raise

    def close(self) -> None:
        remote, self.remote = self.remote, None
        if remote is not None:
            remote.close()
