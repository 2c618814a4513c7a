"""Pieces of losses. Per-sample quantities have shape [B]."""

import torch.nn.functional as F
from torch import Tensor


def check_per_sample(*tensors: Tensor) -> None:
    """Stop [B] against [B, 1] from broadcasting to [B, B]."""
    shapes = [tuple(tensor.shape) for tensor in tensors]
    if len(shapes[0]) != 1 or any(shape != shapes[0] for shape in shapes):
        raise ValueError(f"per-sample quantities must all have shape [B], not {shapes}")


def squared_error(prediction: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
    """mean(w (prediction - target)^2)."""
    check_per_sample(prediction, target, target if weight is None else weight)
    error = (prediction - target).square()
    return (error if weight is None else weight * error).mean()


def huber_error(prediction: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
    """mean(w h(prediction - target)), where h(x) is x^2 / 2 up to |x| = 1, and then |x| - 1/2."""
    check_per_sample(prediction, target, target if weight is None else weight)
    error = F.huber_loss(prediction, target, reduction="none")
    return (error if weight is None else weight * error).mean()


def td_target(reward: Tensor, discount: Tensor, next_value: Tensor) -> Tensor:
    """y = r + discount V'(s'), carrying no gradient."""
    check_per_sample(reward, discount, next_value)
    return (reward + discount * next_value).detach()
