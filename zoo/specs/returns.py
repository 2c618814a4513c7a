"""Generalised advantage estimation (Schulman et al. 2016)."""

import numpy as np

from zoo.seam import Array, Arrays


def gae(
    reward: Array,
    value: Array,
    next_value: Array,
    terminated: Array,
    ended: Array,
    gamma: float,
    lam: float,
) -> Array:
    """Advantages of time-ordered [T, N] arrays.

    delta_t = r_t + gamma (1 - terminated_t) V(next_t) - V(obs_t)
    A_t = delta_t + gamma lambda (1 - ended_t) A_(t+1),  A_T = 0
    """
    delta = reward + gamma * np.where(terminated, 0.0, next_value) - value
    advantage = np.zeros_like(delta)
    following = np.zeros_like(delta[0])
    for t in reversed(range(len(delta))):
        following = advantage[t] = delta[t] + gamma * lam * np.where(ended[t], 0.0, following)
    return advantage


def estimate(value: Array, tail_value: Array, rollout: Arrays, gamma: float, lam: float) -> Arrays:
    """Value, advantage and return, each [T * N].

    Most next observations are simply the following row's. A rollout stores only the others, called
    its tail: those after the last row and after a truncation. `next_index` [T, N] indexes the T * N
    observations followed by the tail.
    """
    reward = rollout["reward"]
    next_value = np.concatenate([value, tail_value])[rollout["next_index"]]
    terminated, ended = rollout["terminated"], rollout["ended"]
    advantage = gae(reward, value.reshape(reward.shape), next_value, terminated, ended, gamma, lam)
    return {"value": value, "advantage": advantage.ravel(), "return": advantage.ravel() + value}


def standardize(advantage: Array) -> Array:
    """Zero mean and unit sample standard deviation (n - 1). A single sample is left unchanged."""
    if len(advantage) < 2:
        return advantage
    return (advantage - advantage.mean()) / (advantage.std(ddof=1) + 1e-8)


def flatten_time(arrays: Arrays) -> Arrays:
    """[T, N, ...] -> [T * N, ...]."""
    return {key: array.reshape(-1, *array.shape[2:]) for key, array in arrays.items()}
