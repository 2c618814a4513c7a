"""Base classes that define the interface between an algorithm and the common layer."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from zoo.algorithms import exploration
from zoo.seam import Array, Arrays, Rates, Setup, Shapes
from zoo.settings.options import DeterministicOptions, OffPolicyOptions, OnPolicyOptions, Options
from zoo.settings.schedules import Progress, scheduled
from zoo.settings.streams import Streams, stream
from zoo.specs import Spec
from zoo.specs.distributions import best, log_softmax, split

SearchSpace = dict[str, tuple[float, float] | list[Any]]  # a log-uniform range, or choices
SCORES = ("logits", "q")  # the outputs that rank discrete actions
FOR_PIXELS = {"buffer_size": 100_000, "batch_size": 64, "learning_rate": 3e-4}  # with Box actions
FOR_MEMORY: dict[str, Any] = {
    "net_arch": (64,),
    "activation": "relu",
    "learning_rate": 2e-3,
    "lr_schedule": "linear",
    "grad_clip": "network",
    "gae_lambda": 0.9,
}
OptionsT = TypeVar("OptionsT", bound=Options)
OnT = TypeVar("OnT", bound=OnPolicyOptions)
OffT = TypeVar("OffT", bound=OffPolicyOptions)
DeterministicT = TypeVar("DeterministicT", bound=DeterministicOptions)


def shipped(place: str) -> dict[str, str]:
    """A built-in algorithm's learners: the same `file:Class` in each backend."""
    return {backend: f"backends.{backend}.{place}" for backend in ("torch", "tensorflow")}


class Algorithm(ABC, Generic[OptionsT]):
    title: ClassVar[str]
    options_type: ClassVar[type[Options]]
    spec: Spec
    learners: ClassVar[dict[str, str]]  # backend -> "module:Class", imported only when needed
    takes: ClassVar[frozenset[str]]  # kinds of action: discrete, bounded, unbounded
    search: ClassVar[SearchSpace] = {  # for `zoo tune`
        "learning_rate": (1e-4, 5e-3),
        "lr_schedule": ["constant", "linear"],
        "gamma": [0.9, 0.95, 0.98, 0.99, 0.995],
        "normalize_obs": [False, True],
        "normalize_reward": [False, True],
    }

    def __init__(self, options: OptionsT, shapes: Shapes, binned: int = 0) -> None:
        self.options, self.shapes, self.binned = options, shapes, binned
        self.setup = Setup(options, shapes)
        self.model = model = self.spec.networks(self.setup)
        self.weight_shapes = {name: weight.shape for name, weight in model.weights.items()}
        self.trained, self.acting_weights = model.trained, model.acting
        self.target_weights = [f"target.{name}" for name in model.targets]
        self.optimizers = sorted(model.optimizers)
        self._scores = next((key for key in model.outputs if key in SCORES), "")

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the constructor arguments, so that the layers need not be picklable."""
        return type(self), (self.options, self.shapes, self.binned)

    @classmethod
    def defaults(cls, pixels: bool, continuous: bool) -> dict[str, Any]:
        """Defaults that depend on the kind of space."""
        return {}

    @classmethod
    def memory_defaults(cls, pixels: bool, continuous: bool) -> dict[str, Any]:
        """Options that override `defaults` when the network has memory."""
        return {}

    @classmethod
    def search_space(cls, given: Mapping[str, Any]) -> SearchSpace:
        """The options that `zoo tune` varies, excluding those that the user has set."""
        return {name: values for name, values in cls.search.items() if name not in given}

    @classmethod
    def bins(cls, options: Any) -> int | None:
        """The number of bins per continuous action dimension, or None if it is not discretised."""
        return None

    @abstractmethod
    def minibatches(self, batch: Arrays, estimate: Callable[[], Arrays]) -> Iterator[Arrays]:
        """Split an update's batch into one minibatch per gradient step."""

    @abstractmethod
    def gradient_steps_per_step(self) -> float: ...

    @abstractmethod
    def minibatch_size(self) -> int: ...

    @abstractmethod
    def update_times(self) -> tuple[int, int]:
        """The environment step of the first update, and the steps between updates."""

    @abstractmethod
    def sample(self, outputs: Arrays, obs: Arrays, rng: np.random.Generator) -> Arrays:
        """The action of `predict(deterministic=False)`."""

    def loop_length(self) -> int:
        """The number of recurrent steps unrolled in one gradient step; 1 without memory."""
        return 1

    def stops_update(self, metrics: Arrays) -> bool:
        """Whether the update stops early at the gradient step that gave these metrics."""
        return False

    def infer_to_act(self, weights: Arrays, obs: Arrays) -> Arrays:
        """Outputs that lead to the same actions as the spec's `infer`."""
        return self.spec.infer(self.setup, weights, obs)

    def first_state(self, count: int) -> Arrays:
        """The recurrent state at the start of `count` episodes; empty without memory."""
        size = self.model.state_size
        return {"memory": np.zeros((count, size), self.options.dtype)} if size else {}

    def next_state(self, outputs: Arrays) -> Arrays:
        """The recurrent state in these outputs, to pass with the next step's observations."""
        return {"memory": outputs["memory"]} if self.model.state_size else {}

    def greedy(self, outputs: Arrays) -> Arrays:
        action = {}
        if self.shapes.branches:
            action["discrete"] = best(outputs[self._scores], self.shapes.branches)
        if self.shapes.continuous:
            action["continuous"] = outputs["mean"]
        return action

    def interpret(
        self, outputs: Arrays, reward_unit: float, affine: Callable[[], tuple[Array, Array]]
    ) -> dict[str, Any]:
        """The outputs in the environment's units. `affine` gives the actions' centre and radius."""
        branches = self.shapes.branches
        found: dict[str, Any] = {}
        for key in self.model.outputs:
            x = outputs[key]
            match key:
                case "logits":
                    found["probabilities"] = [np.exp(log_softmax(z)) for z in split(x, branches)]
                case "q":
                    found["q"] = split(x * reward_unit, branches)
                case "mean":
                    centre, radius = affine()
                    found["mean"] = centre + radius * x
                case "std":
                    found["std"] = affine()[1] * x
        return found

    def learning_rate(self, progress: Progress) -> float:
        options = self.options
        return scheduled(options, options.learning_rate, options.lr_schedule, progress)

    def rates(self, progress: Progress) -> Rates:
        return dict.fromkeys(self.optimizers, self.learning_rate(progress))

    def report(self, means: dict[str, float]) -> dict[str, float]:
        """Turn metrics averaged over gradient steps into those to log."""
        return means

    def size(self, names: list[str] | None = None) -> int:
        """The number of parameters in the named weights; by default, in all of them."""
        return sum(math.prod(self.weight_shapes[name]) for name in names or self.weight_shapes)

    def initial_state(self) -> Arrays:
        options = self.options
        return self.model.initial_state(
            options.init, options.dtype, stream(options.seed, "weights")
        )


class OnPolicy(Algorithm[OnT]):
    takes = frozenset({"discrete", "bounded", "unbounded"})
    search = Algorithm.search | {
        "gae_lambda": [0.8, 0.9, 0.95, 0.98],
        "ent_coef": (1e-5, 3e-2),
    }

    @classmethod
    def search_space(cls, given: Mapping[str, Any]) -> SearchSpace:
        space = super().search_space(given)
        if given.get("memory") and "memory_size" not in given:
            space["memory_size"] = [32, 64, 128]
        return space

    def rates(self, progress: Progress) -> Rates:
        options = self.options
        start = options.critic_learning_rate or options.learning_rate
        critic = scheduled(options, start, options.lr_schedule, progress)
        return super().rates(progress) | {"critic": critic}

    def sample(self, outputs: Arrays, obs: Arrays, rng: np.random.Generator) -> Arrays:
        return exploration.sample(outputs, self.shapes.branches, rng)

    def update_times(self) -> tuple[int, int]:
        rollout = self.options.n_steps * self.options.n_envs
        return rollout, rollout

    def prepare(self, rollout: Arrays, outputs: Arrays, streams: Streams) -> Arrays:
        """Add the algorithm's own fields to a [T, N] rollout, given the acting policy's outputs."""
        return rollout


class OffPolicy(Algorithm[OffT]):
    search = Algorithm.search | {
        "batch_size": [64, 128, 256],
        "n_steps": [1, 3, 5],
    }

    @abstractmethod
    def explorer(self, rng: np.random.Generator) -> exploration.Explorer: ...

    def bonus_weight(self) -> float | None:
        """The fixed coefficient of any reward bonus, such as entropy, in the environment's units.

        `prepare` puts it in the batch as bonus_weight [G], and the loop scales it with the rewards.
        """
        return None

    def prepare(self, batches: Arrays, streams: Streams, since: int, now: int) -> Arrays:
        """Add the algorithm's own fields to [G, B] batches.

        `since` is the environment step of the previous update, and `now` is that of this one.
        """
        return batches

    def minibatches(self, batch: Arrays, estimate: Callable[[], Arrays]) -> Iterator[Arrays]:
        for g in range(len(batch["reward"])):
            yield {key: array[g] for key, array in batch.items()}

    def gradient_steps(self) -> int:
        options = self.options
        every_transition = options.gradient_steps == -1
        return options.train_freq * options.n_envs if every_transition else options.gradient_steps

    def gradient_steps_per_step(self) -> float:
        return self.gradient_steps() / (self.options.train_freq * self.options.n_envs)

    def minibatch_size(self) -> int:
        return self.options.batch_size

    def update_times(self) -> tuple[int, int]:
        between = self.options.train_freq * self.options.n_envs
        return (self.options.learning_starts // between + 1) * between, between


class Deterministic(OffPolicy[DeterministicT]):
    takes = frozenset({"bounded"})
    search = OffPolicy.search | {"tau": (2e-3, 5e-2), "noise_std": (0.05, 0.5)}

    @classmethod
    def defaults(cls, pixels: bool, continuous: bool) -> dict[str, Any]:
        return dict(FOR_PIXELS) if pixels else {}

    def explorer(self, rng: np.random.Generator) -> exploration.Explorer:
        if self.options.exploration == "parameter":
            weights = self.model.weights.items()
            spared = {
                name for name, weight in weights if weight.role == "norm" or not weight.trained
            }
            return exploration.ParameterNoise(self.options, rng, spared)
        return exploration.CONTINUOUS[self.options.exploration](self.options, rng)

    def sample(self, outputs: Arrays, obs: Arrays, rng: np.random.Generator) -> Arrays:
        return exploration.GaussianNoise(self.options, rng).around(outputs, obs, progress=1.0)
