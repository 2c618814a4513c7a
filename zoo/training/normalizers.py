"""Running statistics of observations and returns."""

import math
from collections.abc import Sequence

import numpy as np

from zoo.seam import Array, Arrays
from zoo.settings.options import Options

ROUNDING = 1e-12  # relative rounding error of a running mean in float64
TINY = 1e-100  # avoids 0 / 0


class RunningMoments:
    """Mean and population variance of all the rows seen (Chan et al.'s merge), in float64."""

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        self.mean, self.var, self.count = np.zeros(shape), np.ones(shape), 0

    def update(self, rows: Array) -> None:
        """This runs on every step, so it makes as few NumPy calls as it can."""
        count = len(rows)
        self.count += count
        share = count / self.count
        if count == 1:
            shift = rows[0] - self.mean
            self.var = (1.0 - share) * (self.var + share * shift * shift)
        else:
            rows = rows.astype(np.float64)
            mean = np.add.reduce(rows) / count
            rows -= mean
            shift, squares = mean - self.mean, np.add.reduce(rows * rows)
            self.var = (1.0 - share) * (self.var + share * shift * shift) + squares / self.count
        self.mean = self.mean + share * shift

    def state(self) -> Arrays:
        return {
            "mean": np.array(self.mean),
            "var": np.array(self.var),
            "count": np.array(self.count),
        }

    def restore(self, state: Arrays) -> None:
        self.mean, self.var = np.array(state["mean"], float), np.array(state["var"], float)
        self.count = int(state["count"])


def standardize(x: Array, moments: RunningMoments, bound: float, epsilon: float) -> Array:
    """(x - mean) / std, clipped to [-bound, bound].

    With no `epsilon`, the floor on std is relative to the mean. The result then does not depend on
    the units of x, and rounding error in a constant input is not amplified.
    """
    mean = moments.mean
    deviation = np.sqrt(moments.var + (epsilon or ROUNDING**2 * mean * mean + TINY**2))
    return np.minimum(np.maximum((x - mean) / deviation, -bound), bound)


class ReturnMoments(RunningMoments):
    def __init__(self, options: Options) -> None:
        super().__init__()
        self.stepwise, self.bound = options.reward_scaling == "stepwise", options.scaled_reward_clip

    def deviation(self) -> float:
        """The reward divisor: the returns' std, floored relative to their mean in case it is 0.

        With stepwise scaling, the floor is a fixed epsilon instead.
        """
        if self.stepwise:
            return math.sqrt(self.var + 1e-8)
        return max(math.sqrt(self.var), 0.2 * abs(float(self.mean)), TINY)

    def scaled(self, reward: Array) -> Array:
        reward = reward / self.deviation()
        return reward if self.bound is None else reward.clip(-self.bound, self.bound)


class ReturnScale:
    """Divides rewards by the running std of discounted returns, if given `moments`."""

    def __init__(self, moments: ReturnMoments | None, count: int, gamma: float) -> None:
        self.moments, self.gamma = moments, gamma
        self.discounted = np.zeros(count)  # each episode's return so far

    def observe(self, reward: Array, ended: Array) -> None:
        """Update the return statistics. `reward` and `ended` are [T, N]."""
        if self.moments is not None:
            returns, carried = np.empty_like(reward), ~ended * self.gamma
            for t in range(len(reward)):
                returns[t] = self.discounted + reward[t]
                self.discounted = returns[t] * carried[t]
            self.moments.update(returns.ravel())

    def observe_step(self, reward: Array, ended: Sequence[int]) -> None:
        """One step's rewards [N], and the environments whose episodes ended at it."""
        if self.moments is not None:
            returns = self.discounted + reward
            self.moments.update(returns)
            self.discounted = returns * self.gamma
            for index in ended:
                self.discounted[index] = 0.0

    def __call__(self, reward: Array) -> Array:
        return reward if self.moments is None else self.moments.scaled(reward)

    def of_rollout(self, reward: Array, ended: Array) -> Array:
        """Update the return statistics with [T, N] rewards, and return the scaled rewards."""
        if self.moments is None or not self.moments.stepwise:
            self.observe(reward, ended)
            return self(reward)
        scaled = np.empty_like(reward)
        for t in range(len(reward)):
            self.observe(reward[t : t + 1], ended[t : t + 1])
            scaled[t] = self(reward[t])
        return scaled


def shape_reward(options: Options, reward: Array) -> Array:
    """Clip, shift, then scale."""
    if options.reward_clip is not None:
        reward = reward.clip(-options.reward_clip, options.reward_clip)
    if options.reward_shift == 0 and options.reward_scale == 1:
        return reward
    return (reward + options.reward_shift) * options.reward_scale
