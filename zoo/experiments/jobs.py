"""One run of an experiment: what it is, how far it has got, and how to take it further."""

import math
import time
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

from zoo.agent import Agent, Callback
from zoo.api import load, make
from zoo.envs.making import find
from zoo.errors import EnvError, RunError
from zoo.experiments import scores
from zoo.seam import Learner, State
from zoo.storage.checkpoint import manifest_path, read_manifest
from zoo.training.planning import ADJUSTABLE


@dataclass(frozen=True)
class Job:
    directory: Path
    algorithm: str
    env: str
    backend: str
    options: dict[str, Any] = field(repr=False)  # all of them, as a checkpoint holds them
    episodes: int  # that its score is the mean of
    until: int  # the step to stop at
    wants_gpu: bool = False  # it trains on one if it sees one

    @property
    def kind(self) -> tuple[str, int, bool]:
        """A process has one framework, and TensorFlow fixes its threads for good."""
        return self.backend, self.options["threads"], self.wants_gpu

    def cut(self, share: float) -> Self:
        """The same run, stopped early."""
        return replace(self, until=math.ceil(share * self.until))

    def is_done(self) -> bool:
        """Refuses a directory that holds some other run."""
        if not manifest_path(self.directory).exists():
            return False
        header = read_manifest(self.directory)
        recipe = header["recipe"]
        saved = recipe["options"] | {key: recipe[key] for key in ("algorithm", "backend")}
        wanted = self.options | {"algorithm": self.algorithm, "backend": self.backend}
        for name, value in (wanted | {"env_id": self.env}).items():
            if name not in ADJUSTABLE and (found := saved.get(name, recipe.get(name))) != value:
                raise RunError(
                    f"{self.directory} holds a run whose {name} is {found!r}, not {value!r}. "
                    "Choose another folder for this experiment."
                )
        if self.returns(header) or header["steps"] < self.until + self.options["n_envs"]:
            return len(self.returns(header)) == self.episodes
        raise RunError(f"{self.directory} has been trained past step {self.until:,}. Move it away.")

    def returns(self, header: State) -> list[float]:
        """Those of its score at `until`, if it has one. The run may have gone on since."""
        for step, score in scores.read(self.directory, header).items():
            same_cap = score.get("eval_max_steps") == self.options["eval_max_steps"]
            if same_cap and 0 <= step - self.until < self.options["n_envs"]:
                return score["returns"]
        return []

    def open(self) -> Agent:
        try:
            find(self.env)
        except EnvError as error:
            raise EnvError(
                f"A worker, which is a new process, cannot find {self.env}. Define or register it "
                f"in a module that workers can import, and name it as module:Id. ({error})"
            ) from error
        if not manifest_path(self.directory).exists():
            return make(self.algorithm, self.env, self.backend, out=self.directory, **self.options)
        # The job names the environment and wrappers, so they are the user's word, not the file's.
        given = {k: x for k in (*ADJUSTABLE, "wrappers") if (x := self.options[k]) is not None}
        given["eval_max_steps"] = self.options["eval_max_steps"]  # None too: it decides the score
        return load(self.directory, self.backend, env=self.env, out=self.directory, **given)


def resolved_options(algorithm: str, env: str, backend: str, options: State) -> State:
    """Every option of such a run. A mistake is refused here, before any process starts."""
    # One thread each unless told: runs share the cores, and threads would change the rounding.
    given: State = options | {"threads": options.get("threads") or 1}
    with make(algorithm, env, backend, **given) as agent:
        return agent.options.model_dump(mode="json") | {"total_steps": agent.steps_left}


def _for_about(seconds: float) -> Callback:
    """Or for longer, if starting and saving are so slow that they would be most of the time."""
    asked = time.monotonic()

    @cache
    def deadline() -> float:
        return time.monotonic() + max(seconds, min(10 * (time.monotonic() - asked), 20 * seconds))

    return lambda _: time.monotonic() < deadline()


class Trainer:
    """Lives in a worker process, and keeps its agent from one stretch of a job to the next."""

    def __init__(self) -> None:
        self.job: Job | None = None
        self.agent: Agent | None = None
        self.learners: dict[str, Learner] = {}  # one serves every seed of the same options

    def advance(self, job: Job, seconds: float = math.inf) -> bool:
        """Train, for about that long. Returns whether the job is then done and scored."""
        if self.agent is None or job != self.job:
            self.close()
            self.job, self.agent = job, job.open()
            self.agent._run.spare_learners = self.learners
        agent, done = self.agent, True
        try:
            if job.until > agent.requested_steps:
                in_time = [_for_about(seconds)] * math.isfinite(seconds)
                agent.learn(job.until - agent.requested_steps, in_time)
            else:
                agent.save(job.directory)  # its logs may lag its checkpoint, or its cap be new
            if done := agent.steps >= job.until:
                scores.write(job.directory, scores.measure(agent, job.episodes))
            return done
        finally:
            if done:
                self.close()

    def close(self) -> None:
        agent, self.agent = self.agent, None
        if agent is not None:
            agent.close()
