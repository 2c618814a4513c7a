"""Generalised advantage estimation. Nothing here carries a gradient."""

import torch
import torch.nn.functional as F
from torch import Tensor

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
    # A Python loop over T is slow. Each pass here doubles the steps that A_t has summed.
    advantage, reach = delta, 1
    while reach < len(delta):
        advantage = advantage + decay * F.pad(advantage[reach:], (0, 0, 0, reach))
        decay = decay * F.pad(decay[reach:], (0, 0, 0, reach))
        reach *= 2
    return advantage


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
    per_sample = ("obs.", "discrete", "continuous", "log_prob")
    return {key: x.flatten(0, 1) for key, x in rollout.items() if key.startswith(per_sample)}
