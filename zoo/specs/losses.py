"""Building blocks of the losses. Per-sample quantities have shape [B]."""

import numpy as np

from zoo.seam import Array


def check_per_sample(*arrays: Array) -> None:
    """Stop [B] against [B, 1] from broadcasting to [B, B]."""
    shapes = [array.shape for array in arrays]
    if len(shapes[0]) != 1 or len(set(shapes)) != 1:
        raise ValueError(f"per-sample quantities must all have shape [B], not {shapes}")


def squared_error(prediction: Array, target: Array, weight: Array | None = None) -> Array:
    """mean(w (prediction - target)^2)."""
    weight = np.ones_like(target) if weight is None else weight
    check_per_sample(prediction, target, weight)
    return np.mean(weight * (prediction - target) ** 2)


def huber_error(prediction: Array, target: Array, weight: Array | None = None) -> Array:
    """mean(w h(prediction - target)), where h(x) is x^2 / 2 up to |x| = 1, and then |x| - 1/2."""
    weight = np.ones_like(target) if weight is None else weight
    check_per_sample(prediction, target, weight)
    size = np.abs(prediction - target)
    return np.mean(weight * np.where(size < 1.0, 0.5 * size**2, size - 0.5))


def td_target(reward: Array, discount: Array, next_value: Array) -> Array:
    """y = r + discount V'(s'), where replay supplies discount = gamma^k (1 - terminated)."""
    check_per_sample(reward, discount, next_value)
    return reward + discount * next_value
