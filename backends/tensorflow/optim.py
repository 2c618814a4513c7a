"""Clipping, Adam and Polyak averaging."""

from collections.abc import Iterable, Sequence

import keras
import tensorflow as tf

from backends.tensorflow.runtime import Tensor, Tensors
from backends.tensorflow.state import variables
from zoo.options import Options

BETA1, BETA2 = 0.9, 0.999


def differentiate(tape: tf.GradientTape, loss: Tensor, weights: Tensors) -> Tensors:
    return tape.gradient(loss, weights)


def norm(gradients: Iterable[Tensor]) -> Tensor:
    return tf.sqrt(tf.add_n([tf.reduce_sum(tf.square(gradient)) for gradient in gradients]))


def clip(gradients: Tensors, max_norm: float) -> Tensors:
    """Scale all by min(1, c / (norm + 1e-6)). tf.clip_by_global_norm adds no 1e-6."""
    scale = tf.minimum(max_norm / (norm(gradients.values()) + 1e-6), 1.0)
    return {name: gradient * scale for name, gradient in gradients.items()}


class Adam:
    """w -= rate m_hat / (sqrt(v_hat) + eps).

    keras.optimizers.Adam adds eps before the bias correction: 31.6 times more of it at step 1.
    """

    def __init__(self, name: str, weights: Tensors, eps: float) -> None:
        self.name, self.weights, self.eps = name, weights, eps
        self.m = {key: tf.Variable(tf.zeros_like(w), trainable=False) for key, w in weights.items()}
        self.v = {key: tf.Variable(tf.zeros_like(w), trainable=False) for key, w in weights.items()}
        self.count = tf.Variable(0, dtype=tf.int64, trainable=False)

    def step(self, gradients: Tensors, rate: Tensor, go: Tensor) -> None:
        """Where `go` is false nothing changes: a gate, since a graph cannot branch cheaply."""
        t = tf.cast(self.count + 1, tf.float64)
        gate = tf.cast(go, rate.dtype)
        m_gain, v_gain = gate * (1.0 - BETA1), gate * (1.0 - BETA2)
        step_size = gate * rate / tf.cast(1.0 - BETA1**t, rate.dtype)
        v_correction = tf.cast(1.0 - BETA2**t, rate.dtype)
        for key, w in self.weights.items():
            g, m, v = tf.where(go, gradients[key], tf.zeros_like(gate)), self.m[key], self.v[key]
            m.assign_add(m_gain * (g - m))
            v.assign_add(v_gain * (g * g - v))
            w.assign_sub(step_size * m / (tf.sqrt(v / v_correction) + self.eps))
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
    total = norm(gradients.values())
    go = tf.math.is_finite(loss) & tf.math.is_finite(total) & allowed
    if options.max_grad_norm is not None:
        together = {
            "global": [gradients],
            "network": [{key: gradients[key] for key in adam.weights} for adam in optimizers],
            "tensor": [{key: gradient} for key, gradient in gradients.items()],
        }[options.grad_clip]
        gradients = {
            k: g for some in together for k, g in clip(some, options.max_grad_norm).items()
        }
    for adam in optimizers:
        adam.step(gradients, rates[adam.name], go)
    return total


def polyak(target: keras.Model, online: keras.Model, tau: float) -> None:
    """target += tau (online - target), for weights and batch-norm statistics alike."""
    for old, new in zip(variables(target).values(), variables(online).values(), strict=True):
        old.assign_add(tau * (new - old))


def copy(target: keras.Model, online: keras.Model) -> None:
    for old, new in zip(variables(target).values(), variables(online).values(), strict=True):
        old.assign(new)
