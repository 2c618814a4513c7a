"""Pieces of losses. Per-sample quantities have shape [B]."""

import tensorflow as tf

from backends.tensorflow.engine.runtime import Tensor


def check_per_sample(*tensors: Tensor) -> None:
    """Stop [B] against [B, 1] from broadcasting to [B, B]."""
    shapes = [tuple(tensor.shape) for tensor in tensors]
    if len(shapes[0]) != 1 or any(shape != shapes[0] for shape in shapes):
        raise ValueError(f"per-sample quantities must all have shape [B], not {shapes}")


def squared_error(prediction: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
    """mean(w (prediction - target)^2)."""
    check_per_sample(prediction, target, target if weight is None else weight)
    error = tf.square(prediction - target)
    return tf.reduce_mean(error if weight is None else weight * error)


def huber_error(prediction: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
    """mean(w h(prediction - target)), where h(x) is x^2 / 2 up to |x| = 1, and then |x| - 1/2."""
    check_per_sample(prediction, target, target if weight is None else weight)
    size = tf.abs(prediction - target)
    error = tf.where(size < 1.0, 0.5 * tf.square(size), size - 0.5)
    return tf.reduce_mean(error if weight is None else weight * error)


def td_target(reward: Tensor, discount: Tensor, next_value: Tensor) -> Tensor:
    """y = r + discount V'(s'), carrying no gradient."""
    check_per_sample(reward, discount, next_value)
    return tf.stop_gradient(reward + discount * next_value)
