"""How each algorithm picks its actions while it trains."""

from collections.abc import Callable, Collection
from typing import Protocol

import numpy as np

from zoo.seam import Array, Arrays, Shapes, State
from zoo.settings.algorithm_options import BDQOptions
from zoo.settings.options import DeterministicOptions
from zoo.settings.schedules import Progress, linear, scheduled
from zoo.specs.distributions import best, forbid


class Actor(Protocol):
    """The current policy."""

    @property
    def weights(self) -> Arrays: ...

    def infer(self, obs: Arrays) -> Arrays: ...

    def infer_with(self, weights: Arrays, obs: Arrays) -> Arrays: ...


def uniform_action(shapes: Shapes, obs: Arrays, rng: np.random.Generator) -> Arrays:
    """Uniform over the allowed choices of each branch, and over [-1, 1]."""
    count = len(next(iter(obs.values())))
    action = {}
    if shapes.branches:
        scores = forbid(rng.random((count, sum(shapes.branches))), obs)
        action["discrete"] = best(scores, shapes.branches)
    if shapes.continuous:
        action["continuous"] = rng.uniform(-1.0, 1.0, (count, shapes.continuous))
    return action


def sample(outputs: Arrays, branches: tuple[int, ...], rng: np.random.Generator) -> Arrays:
    """Sample a stochastic policy. Gaussian actions stay unclipped, as log-probabilities need."""
    action = {}
    if branches:
        logits = outputs["logits"]
        action["discrete"] = best(logits + rng.gumbel(size=logits.shape), branches)
    if "mean" in outputs:
        mean = outputs["mean"]
        noise = rng.standard_normal(mean.shape).astype(mean.dtype)
        action["continuous"] = mean + outputs["std"] * noise
    return action


class Explorer:
    """Off-policy exploration. All its state is in `memory`, which is saved in checkpoints."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.memory: Arrays = {}

    def act(self, actor: Actor, obs: Arrays, progress: Progress) -> Arrays:
        return self.around(actor.infer(obs), obs, progress)

    def around(self, outputs: Arrays, obs: Arrays, progress: Progress) -> Arrays:
        """An exploratory action around the greedy action for these outputs."""
        raise NotImplementedError

    def end_episode(self, index: int, progress: Progress) -> None:
        """Environment `index` starts a new episode."""

    def state(self) -> State:
        return self.memory

    def restore(self, state: State) -> None:
        self.memory = dict(state)


class SquashedGaussian(Explorer):
    """A sample from the policy's Gaussian, squashed by tanh.

    Its noise is e[t] = c e[t - 1] + sqrt(1 - c^2) N(0, 1), so each draw alone is still N(0, 1).
    """

    def __init__(self, rng: np.random.Generator, correlation: float = 0.0) -> None:
        super().__init__(rng)
        self.correlation = correlation

    def around(self, outputs: Arrays, obs: Arrays, progress: Progress) -> Arrays:
        mean = outputs["mean"]
        noise = self.rng.standard_normal(mean.shape).astype(mean.dtype)
        if c := self.correlation:
            if self.memory:
                noise = c * self.memory["noise"] + (1 - c * c) ** 0.5 * noise
            self.memory["noise"] = noise
        return {"continuous": np.tanh(mean + outputs["std"] * noise)}

    def end_episode(self, index: int, progress: Progress) -> None:
        if self.memory:
            noise = self.memory["noise"]
            noise[index] = self.rng.standard_normal(noise.shape[1])


class GaussianNoise(Explorer):
    def __init__(self, options: DeterministicOptions, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.options = options

    def std(self, progress: Progress) -> float:
        return scheduled(
            self.options, self.options.noise_std, self.options.noise_schedule, progress
        )

    def noise(self, shape: tuple[int, ...], progress: Progress) -> Array:
        return self.std(progress) * self.rng.standard_normal(shape)

    def around(self, outputs: Arrays, obs: Arrays, progress: Progress) -> Arrays:
        mean = outputs["mean"]
        noise = self.noise(mean.shape, progress)
        if self.options.noise_clip is not None:
            noise = noise.clip(-self.options.noise_clip, self.options.noise_clip)
        return {"continuous": (mean + noise).clip(-1.0, 1.0)}


class OrnsteinUhlenbeck(GaussianNoise):
    """x += -theta x dt + std sqrt(dt) N(0, 1), from 0 at the start of each episode."""

    def noise(self, shape: tuple[int, ...], progress: Progress) -> Array:
        theta, dt = self.options.ou_theta, self.options.ou_dt
        kept = (1 - theta * dt) * self.memory.get("noise", 0.0)
        self.memory["noise"] = kept + dt**0.5 * super().noise(shape, progress)
        return self.memory["noise"]

    def end_episode(self, index: int, progress: Progress) -> None:
        if "noise" in self.memory:
            self.memory["noise"][index] = 0.0


class ParameterNoise(GaussianNoise):
    """Plappert et al. 2018: each episode acts with its own perturbed copy of the policy.

    After each episode the noise scale is adjusted by 1%, so that the RMS distance between perturbed
    and unperturbed actions approaches noise_std.
    """

    START, ADAPTATION = 0.05, 1.01

    def __init__(
        self, options: DeterministicOptions, rng: np.random.Generator, spared: Collection[str] = ()
    ) -> None:
        super().__init__(options, rng)
        self.spared = spared  # weights that get no noise

    def _start(self, weights: Arrays, count: int) -> None:
        self.memory = {
            "scale": np.array(self.START),
            "gap": np.zeros(count),
            "steps": np.zeros(count),
        }
        for name, weight in weights.items():
            if name not in self.spared:
                self.memory["noise." + name] = np.zeros((count, *weight.shape), weight.dtype)

    def _perturbed(self, weights: Arrays, index: int) -> Arrays:
        perturbed = dict(weights)
        for name, weight in weights.items():
            if (noise := self.memory.get("noise." + name)) is not None:
                if self.memory["steps"][index] == 0:
                    noise[index] = self.memory["scale"] * self.rng.standard_normal(weight.shape)
                perturbed[name] = weight + noise[index]
        return perturbed

    def act(self, actor: Actor, obs: Arrays, progress: Progress) -> Arrays:
        mean = actor.infer(obs)["mean"]
        if not self.memory:
            self._start(actor.weights, len(mean))
        action = np.empty(mean.shape)
        for index in range(len(mean)):
            own = {key: array[index : index + 1] for key, array in obs.items()}
            action[index] = actor.infer_with(self._perturbed(actor.weights, index), own)["mean"][0]
        self.memory["gap"] += np.mean((action - mean) ** 2, axis=1)
        self.memory["steps"] += 1
        return {"continuous": action}

    def end_episode(self, index: int, progress: Progress) -> None:
        if self.memory and self.memory["steps"][index]:
            distance = np.sqrt(self.memory["gap"][index] / self.memory["steps"][index])
            self.memory["scale"] *= self.ADAPTATION ** (1 if distance < self.std(progress) else -1)
            self.memory["gap"][index] = self.memory["steps"][index] = 0


CONTINUOUS: dict[str, Callable[[DeterministicOptions, np.random.Generator], Explorer]] = {
    "gaussian": GaussianNoise,
    "ou": OrnsteinUhlenbeck,
    "parameter": ParameterNoise,
}


class EpsilonGreedy(Explorer):
    """Epsilon-greedy, with one explore-or-exploit draw per environment.

    With exploration="gaussian", the last `binned` branches get Gaussian noise instead.
    """

    def __init__(
        self, options: BDQOptions, shapes: Shapes, binned: int, rng: np.random.Generator
    ) -> None:
        super().__init__(rng)
        self.options, self.shapes = options, shapes
        self.noisy = binned if options.exploration == "gaussian" else 0

    def epsilon(self, progress: Progress) -> float:
        start, end = self.options.exploration_initial_eps, self.options.exploration_final_eps
        return linear(start, end, progress, over=self.options.exploration_fraction)

    def act(self, actor: Actor, obs: Arrays, progress: Progress) -> Arrays:
        return self._explore(lambda: actor.infer(obs), obs, progress)

    def around(self, outputs: Arrays, obs: Arrays, progress: Progress) -> Arrays:
        return self._explore(lambda: outputs, obs, progress)

    def _explore(self, outputs: Callable[[], Arrays], obs: Arrays, progress: Progress) -> Arrays:
        """`outputs` runs the network, which is not needed if every action is random."""
        options, branches = self.options, self.shapes.branches
        count, by_coin = len(next(iter(obs.values()))), len(branches) - self.noisy
        redraw = self.rng.random((count, 1)) < self.epsilon(progress)
        if not (self.noisy or options.explore_one_branch) and np.count_nonzero(redraw) == count:
            return uniform_action(self.shapes, obs, self.rng)
        action = best(outputs()["q"], branches)
        if by_coin and np.count_nonzero(redraw):
            if options.explore_one_branch:
                redraw = redraw & (
                    np.arange(by_coin) == self.rng.integers(by_coin, size=(count, 1))
                )
            random = uniform_action(self.shapes, obs, self.rng)["discrete"]
            action[:, :by_coin] = np.where(redraw, random[:, :by_coin], action[:, :by_coin])
        if self.noisy:
            std = scheduled(options, options.noise_std, options.noise_schedule, progress)
            in_bins = std * (options.bins - 1) / 2 * self.rng.standard_normal((count, self.noisy))
            action[:, by_coin:] = np.rint(action[:, by_coin:] + in_bins).clip(0, options.bins - 1)
        return {"discrete": action}
