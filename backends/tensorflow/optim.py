"""Clipping, Adam and Polyak averaging."""

from collections.abc import Iterable, Sequence

import tensorflow as tf

from backends.tensorflow.engine.runtime import Tensor, Tensors
from backends.tensorflow.engine.state import flatten, unflatten
from zoo.settings.options import Options

BETA1, BETA2 = 0.9, 0.999


def differentiate(tape: tf.GradientTape, loss: Tensor, weights: Tensors) -> Tensors:
    return tape.gradient(loss, weights)


def norm(gradients: Iterable[Tensor]) -> Tensor:
    return tf.sqrt(tf.add_n([tf.reduce_sum(tf.square(gradient)) for gradient in gradients]))


def clip(gradient: Tensor, length: Tensor, max_norm: float) -> Tensor:
    """Scale by min(1, c / (norm + 1e-6)). tf.clip_by_global_norm adds no 1e-6."""
    return gradient * tf.minimum(max_norm / (length + 1e-6), 1.0)


class Adam:
    """w -= rate m_hat / (sqrt(v_hat) + eps), over all the weights as one vector.

    keras.optimizers.Adam adds eps before the bias correction: 31.6 times more of it at step 1.
    """

    def __init__(self, name: str, weights: Tensors, eps: float) -> None:
        self.name, self.weights, self.eps = name, weights, eps
        zeros = tf.zeros_like(flatten(list(weights.values())))
        self.m, self.v = tf.Variable(zeros, trainable=False), tf.Variable(zeros, trainable=False)
        self.count = tf.Variable(0, dtype=tf.int64, trainable=False)

    def step(self, g: Tensor, rate: Tensor, go: Tensor) -> None:
        """Where `go` is false nothing changes: a gate, since a graph cannot branch cheaply."""
        g, gate = tf.where(go, g, tf.zeros_like(rate)), tf.cast(go, g.dtype)
        t = tf.cast(self.count + 1, tf.float64)
        self.m.assign_add(gate * (1.0 - BETA1) * (g - self.m))
        self.v.assign_add(gate * (1.0 - BETA2) * (g * g - self.v))
        step_size = gate * rate / tf.cast(1.0 - BETA1**t, g.dtype)
        v_hat = self.v / tf.cast(1.0 - BETA2**t, g.dtype)
        change = step_size * self.m / (tf.sqrt(v_hat) + self.eps)
        for key, piece in unflatten(change, self.weights).items():
            self.weights[key].assign_sub(piece)  # variables cannot share the vector's memory
        self.count.assign_add(tf.cast(go, tf.int64))


def descend(
    options: Options,
    optimizers: Sequence[Adam],
    loss: Tensor,
    gradients: Tensors,
    rates: Tensors,
    allowed: Tensor | bool = True,
) -> Tensor:
    """Clip and step, unless the loss or gradient is not finite. Returns the unclipped norm."""
    groups = [flatten([gradients[key] for key in adam.weights]) for adam in optimizers]
    total, c = norm(groups), options.max_grad_norm
    go = tf.math.is_finite(loss + total) & allowed
    for adam, g in zip(optimizers, groups, strict=True):
        if c is not None and options.grad_clip == "tensor":
            g = flatten([clip(gradients[key], norm([gradients[key]]), c) for key in adam.weights])
        elif c is not None:
            g = clip(g, total if options.grad_clip == "global" else norm([g]), c)
        adam.step(g, rates[adam.name], go)
    return total


def polyak(target: Tensors, online: Tensors, tau: float) -> None:
    """target += tau (online - target), for weights and batch-norm statistics alike."""
    for key, old in target.items():
        old.assign_add(tau * (online[key] - old))


def copy(target: Tensors, online: Tensors) -> None:
    for key, old in target.items():
        old.assign(online[key])
