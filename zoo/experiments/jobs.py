"""One run of an experiment: what it is, how far it has got, and how to take it further."""

import math
import time
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

from zoo.agent import Agent, Callback
from zoo.algorithms import registry
from zoo.api import load, make
from zoo.envs.fingerprint import difference
from zoo.envs.making import find
from zoo.errors import EnvError, RunError
from zoo.experiments import definitions, scores
from zoo.experiments.tasks import Task
from zoo.seam import Learner, State
from zoo.storage.checkpoint import manifest_path, read_manifest
from zoo.system.importing import plain_id
from zoo.training.planning import ADJUSTABLE
from zoo.training.steering import STOPPING


@dataclass(frozen=True)
class Job:
    directory: Path
    algorithm: str
    env: str
    backend: str
    options: dict[str, Any] = field(repr=False)  # all of them, as a checkpoint holds them
    episodes: int  # evaluation episodes in its score
    until: int  # the step to stop at
    wants_gpu: bool = False  # it trains on one if it sees one
    fingerprint: State | None = field(default=None, repr=False)  # of the environment, when planned
    allow_env_change: bool = False
    stride: int = 1  # steps are taken this many at a time, so the run may end past `until`
    definitions: bytes = field(default=b"", repr=False)  # of names that a worker cannot import

    @property
    def task(self) -> Task:
        return Task.of(self.env, self.env, self.options, self.fingerprint)

    @property
    def kind(self) -> tuple[str, int, bool]:
        """Jobs of one kind can share a process: it has one framework, and TF fixes its threads."""
        return self.backend, self.options["threads"], self.wants_gpu

    def cut(self, share: float) -> Self:
        """The same run, stopped early."""
        return replace(self, until=math.ceil(share * self.until))

    def is_done(self) -> bool:
        """Whether the run is trained and scored. Raises if the directory holds another run."""
        if not manifest_path(self.directory).exists():
            return False
        header = read_manifest(self.directory)
        recipe = header["recipe"]
        saved = stored_options(recipe) | {key: recipe[key] for key in ("algorithm", "backend")}
        wanted = self.options | {"algorithm": self.algorithm, "backend": self.backend}
        saved["env"] = plain_id(recipe["env_id"] or recipe["env_name"])
        for name, value in (wanted | {"env": plain_id(self.env)}).items():
            fixed = name not in ADJUSTABLE or name in STOPPING
            fixed |= name == "vec_env" and "envpool" in (value, saved[name])  # it changes results
            if fixed and (found := saved.get(name, value)) != value:
                raise RunError(
                    f"{self.directory} holds a run whose {name} is {found!r}, not {value!r}. "
                    "Choose another folder for this experiment."
                )
        score = self.score(header)
        if header["steps"] >= self.until + self.stride and not score:
            raise RunError(
                f"{self.directory} has been trained past step {self.until:,}. Move it away."
            )
        if not score or len(score["returns"]) != self.episodes:
            return False
        if "fingerprint" not in score:  # format 1 scored through wrappers, which may scale rewards
            wrapped = self.fingerprint and self.fingerprint["wrappers"]
            return not wrapped or header["steps"] >= self.until + self.stride
        return not difference(score["fingerprint"], self.fingerprint)

    def score(self, header: State) -> State | None:
        """The score at `until`, or where the run stopped, if any. It may have trained further."""
        until = min(self.until, header["steps"]) if header.get("stopped") else self.until
        for step, score in scores.read(self.directory, header).items():
            same_cap = score.get("eval_max_steps") == self.options["eval_max_steps"]
            if same_cap and 0 <= step - until < self.stride:
                return score
        return None

    def open(self) -> Agent:
        definitions.install(self.definitions)
        try:
            find(self.env)
        except EnvError as error:
            raise EnvError(
                f"A worker, which is a new process, cannot find {self.env}. Define or register it "
                f"in a module that workers can import, and name it as module:Id. ({error})"
            ) from error
        with ExitStack() as unless_sound:
            exists = manifest_path(self.directory).exists()
            agent = unless_sound.enter_context(self._load() if exists else self._make())
            change = difference(self.fingerprint, agent.fingerprint)
            if change and not self.allow_env_change:
                raise EnvError(
                    f"A worker's {self.env} is not the one that the experiment began with: "
                    f"{change}. Was it edited meanwhile, or does it differ between processes? "
                    "To go on all the same, pass allow_env_change=True (--allow-env-change)."
                )
            unless_sound.pop_all()
        return agent

    def _make(self) -> Agent:
        return make(self.algorithm, self.env, self.backend, out=self.directory, **self.options)

    def _load(self) -> Agent:
        """Take the run's code from the job, which the user specified, not from the checkpoint."""
        given = {k: x for k in (*ADJUSTABLE, "wrappers") if (x := self.options[k]) is not None}
        given["eval_max_steps"] = self.options["eval_max_steps"]  # even None: it affects the score
        given |= {"algorithm": self.algorithm, "allow_env_change": self.allow_env_change}
        given["encoder"] = self.options.get("encoder")
        return load(self.directory, self.backend, env=self.env, out=self.directory, **given)


def stored_options(recipe: State) -> State:
    """A run's options, with defaults for any added since. Imports none of the user's code."""
    if not registry.is_built_in(recipe["algorithm"]):
        return dict(recipe["options"])
    return _defaults(recipe["algorithm"]) | recipe["options"]


@cache
def _defaults(algorithm: str) -> State:
    return registry.algorithm(algorithm).options_type.model_construct().model_dump(mode="json")


def _for_about(seconds: float) -> Callback:
    """A callback that stops after about `seconds`, or later if starting and saving are slow."""
    asked = time.monotonic()

    @cache
    def deadline() -> float:
        return time.monotonic() + max(seconds, min(10 * (time.monotonic() - asked), 20 * seconds))

    return lambda _: time.monotonic() < deadline()


class Trainer:
    """Lives in a worker process, and keeps its agent between the time slices of a job."""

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
            if job.until > agent.requested_steps and not agent.stopped:
                in_time = [_for_about(seconds)] * math.isfinite(seconds)
                agent.learn(job.until - agent.requested_steps, in_time)
            else:
                agent.save(job.directory)  # its logs may be stale, or its episode cap may be new
            if done := agent.requested_steps >= job.until or bool(agent.stopped):
                scores.write(job.directory, scores.measure(agent, job.episodes))
            return done
        finally:
            if done:
                self.close()

    def close(self) -> None:
        agent, self.agent = self.agent, None
        if agent is not None:
            agent.close()
