"""What to check: an algorithm, an environment and options, and how to train on them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from gymnasium.vector import VectorEnv

from zoo.agent import Agent
from zoo.algorithms import registry
from zoo.algorithms.base import Algorithm, OnPolicy
from zoo.envs.environments import Environments, Given
from zoo.envs.source import EnvLike
from zoo.errors import OptionError
from zoo.parity.drift import Drift
from zoo.parity.gaps import FREE_STEPS
from zoo.seam import Arrays, Rates
from zoo.settings.config import PathLike, merged
from zoo.system.remote import Remote
from zoo.training.planning import resolve
from zoo.training.policy import Policy
from zoo.training.session import Session

# The built-in short configuration: each algorithm takes the options that it has. They turn on as
# much of the mathematics as one configuration can.
SHORT: dict[str, Any] = {
    "n_envs": 2,
    "batch_size": 8,
    "net_arch": (16, 12),
    "gamma": 0.9,
    "learning_rate": 2e-3,
    "lr_schedule": "linear",
    "max_grad_norm": 2.0,
    "temperature": 1.5,
    "normalize_advantage": True,
    "critic_activation": "gelu",
    "critic_learning_rate": 3e-3,
    "n_epochs": 2,
    "clip_range": 0.1,
    "clip_range_vf": 0.2,
    "target_kl": 0.02,
    "recompute_advantages": True,
    "buffer_size": 512,
    "learning_starts": 128,
    "train_freq": 4,
    "gradient_steps": 3,
    "prioritized": True,
    "target_update_interval": 64,
    "bins": 3,
    "value_arch": (8,),
    "advantage_arch": (8,),
}
SAME_CONFIGURATION = {"seed", "dtype", "device", "threads", "compile", "memory"}
SHORT_MEMORY = {"memory_size": 5, "sequence_length": 4}
SHORT_FREE_STEPS = 2 * FREE_STEPS
GRADIENT_STEPS, MOST_STEPS = 300, 10_000  # default run length on other environments


@dataclass
class Task:
    name: str
    env: EnvLike
    config: PathLike | None
    options: dict[str, Any]
    built_in: bool = False  # whether the free run is judged

    def __post_init__(self) -> None:
        run = self._run("float64")
        run.close()
        self.plan = run.plan
        self.env_name, algorithm = run.plan.env_name, run.policy.algorithm
        given = algorithm.options.total_steps
        first, between = algorithm.update_times()
        short = min(GRADIENT_STEPS / algorithm.gradient_steps_per_step(), MOST_STEPS)
        self.steps = given or first + between * max(2, math.ceil(short / between))
        self.free_steps = self.steps
        if self.built_in:
            self.steps, self.free_steps = FREE_STEPS, SHORT_FREE_STEPS
        if self.steps < first:
            raise OptionError(
                f"{self.name} first learns at step {first:,}, so {self.steps:,} steps would check "
                "nothing. Ask for more steps."
            )

    def _run(self, dtype: str, **more: Any) -> Session:
        options = self.options | {"dtype": dtype, "eval_freq": 0} | more
        backend = registry.backends_of(self.name)[0]
        plan, source = resolve(self.name, self.env, backend, self.config, options)
        envs = Environments(plan, Given(self.env, plan.options.wrappers), source)
        return Session(plan, Policy(plan), envs)

    def algorithm(self, dtype: str) -> Algorithm[Any]:
        run = self._run(dtype)
        run.close()
        return run.policy.algorithm

    def train(
        self,
        dtype: str,
        learner: "StandIn",
        steps: int,
        callback: Callable[[Agent], Any] | None = None,
    ) -> None:
        """Run the real training loop here, around a learner that is in another process."""
        run = self._run(dtype, compile=False, total_steps=self.free_steps)  # the worker compiles
        learner.start(run.policy.algorithm.initial_state() | run.policy.stored)
        run.policy.learner = learner  # type: ignore[assignment]
        with Agent(run) as agent:
            agent.learn(steps, callback)


class StandIn(ABC):
    """The part of the `Learner` interface that the training loops use."""

    weights: Arrays  # the weights used for acting

    def __init__(self, remote: Remote) -> None:
        self.remote = remote

    @abstractmethod
    def start(self, state: Arrays) -> None: ...

    @abstractmethod
    def learn(self, batch: Arrays, rates: Rates) -> Arrays:
        """Update, renew `weights`, and return the metrics."""

    def update(self, batch: Arrays, rates: Rates, carry: Sequence[str] = ()) -> Arrays:
        return self.learn(batch, rates) | self.snapshot(carry)

    def active(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def infer(self, obs: Arrays) -> Arrays:
        return self.remote.call("infer", obs)

    def snapshot(self, names: Sequence[str]) -> Arrays:
        return {name: self.weights[name] for name in names}


def short(name: str, **options: Any) -> Task:
    """The built-in configuration on the built-in environment, with these changes."""
    kind = registry.algorithm(name)
    wanted = SHORT | SHORT_MEMORY if options.get("memory") else SHORT
    own = {key: value for key, value in wanted.items() if key in kind.options_type.model_fields}
    own |= {"n_steps": 8, "ent_coef": 0.01} if issubclass(kind, OnPolicy) else {"n_steps": 2}
    env = partial(Drift, discrete="discrete" in kind.takes, box="bounded" in kind.takes)
    return Task(name, env, None, own | options, built_in=set(options) <= SAME_CONFIGURATION)


def choose(
    algorithm: str | None, env: EnvLike | None, config: PathLike | None, options: dict[str, Any]
) -> list[Task]:
    """With no algorithm named, all of them; with no environment, the built-in one."""
    given, _ = merged(config, options)
    named = {key: given.pop(key, None) for key in ("algorithm", "env", "backend")}
    algorithm, env = algorithm or named["algorithm"], named["env"] if env is None else env
    if env is None:
        names = [registry.algorithm_name(algorithm)] if algorithm else list(registry.ALGORITHMS)
        if given.get("memory") and not algorithm:
            names = [name for name in names if issubclass(registry.algorithm(name), OnPolicy)]
        return [short(name, **given) for name in names]
    if algorithm is None:
        raise OptionError("Name the algorithm to check on that environment, such as ppo.")
    if isinstance(env, VectorEnv):
        raise OptionError(
            "Parity trains several times from the start, which a ready-made vector environment "
            "cannot do. Pass an id or a function that makes one environment, and n_envs."
        )
    return [Task(registry.algorithm_name(algorithm), env, config, options)]
