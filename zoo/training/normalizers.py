"""Running statistics of observations and returns."""

import numpy as np

from zoo.seam import Array, Arrays
from zoo.settings.options import Options


class RunningMoments:
    """Mean and population variance of all the rows seen (Chan et al.'s merge), in float64."""

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        self.mean, self.var, self.count = np.zeros(shape), np.ones(shape), 0

    def update(self, rows: Array) -> None:
        self.count += len(rows)
        share = len(rows) / self.count
        if len(rows) == 1:  # one environment: skip two reductions on every step
            mean, var = rows[0], 0.0
        else:
            mean, var = rows.mean(axis=0, dtype=np.float64), rows.var(axis=0, dtype=np.float64)
        shift = mean - self.mean
        self.mean = self.mean + share * shift
        self.var = (1.0 - share) * (self.var + share * shift**2) + share * var

    def state(self) -> Arrays:
        return {
            "mean": np.array(self.mean),
            "var": np.array(self.var),
            "count": np.array(self.count),
        }

    def restore(self, state: Arrays) -> None:
        self.mean, self.var = np.array(state["mean"], float), np.array(state["var"], float)
        self.count = int(state["count"])


def standardize(x: Array, moments: RunningMoments, bound: float) -> Array:
    return np.minimum(np.maximum((x - moments.mean) / np.sqrt(moments.var + 1e-8), -bound), bound)


def return_deviation(moments: RunningMoments) -> float:
    """What rewards are divided by. Constant returns have no deviation: their size is the floor."""
    return max(float(np.sqrt(moments.var)), 0.2 * abs(float(moments.mean)), 1e-8)


def shape_reward(options: Options, reward: Array) -> Array:
    """Clip, shift, then scale."""
    if options.reward_clip is not None:
        reward = reward.clip(-options.reward_clip, options.reward_clip)
    return (reward + options.reward_shift) * options.reward_scale
