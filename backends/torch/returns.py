"""Generalised advantage estimation. Nothing here carries a gradient."""

import torch
from torch import Tensor

from backends.torch.engine.loops import scan_backwards
from backends.torch.engine.runtime import Tensors


def gae(
    reward: Tensor,
    value: Tensor,
    next_value: Tensor,
    terminated: Tensor,
    ended: Tensor,
    gamma: float,
    lam: float,
) -> Tensor:
    """A_t = delta_t + gamma lambda (1 - ended_t) A_(t+1), over [T, N]."""
    delta = reward + gamma * torch.where(terminated, 0.0, next_value) - value
    decay = gamma * lam * (~ended).to(delta.dtype)

    def advantage(delta_t: Tensor, decay_t: Tensor, next_advantage: Tensor) -> Tensor:
        return delta_t + decay_t * next_advantage

    return scan_backwards(advantage, delta, decay)


def estimate(
    value: Tensor, tail_value: Tensor, rollout: Tensors, gamma: float, lam: float
) -> Tensors:
    """Value, advantage and return, each [T * N]."""
    value, tail_value = value.detach(), tail_value.detach()
    reward, terminated, ended = rollout["reward"], rollout["terminated"], rollout["ended"]
    next_value = torch.cat([value, tail_value])[rollout["next_index"]]
    by_time = value.reshape(reward.shape)
    advantage = gae(reward, by_time, next_value, terminated, ended, gamma, lam).flatten()
    return {"value": value, "advantage": advantage, "return": advantage + value}


def standardize(advantage: Tensor) -> Tensor:
    if len(advantage) < 2:
        return advantage
    return (advantage - advantage.mean()) / (advantage.std() + 1e-8)  # std divides by n - 1


def samples(rollout: Tensors) -> Tensors:
    """Observations, actions and log-probabilities: [T, N, ...] -> [T * N, ...]."""
    per_sample: tuple[str, ...] = ("obs.", "discrete", "continuous", "log_prob")
    if "obs.memory" in rollout:
        per_sample += ("ended",)
    return {key: x.flatten(0, 1) for key, x in rollout.items() if key.startswith(per_sample)}
