"""Clipping, Adam, RMSprop and Polyak averaging."""

from collections.abc import Iterable, Sequence

import tensorflow as tf

from backends.tensorflow.engine.flat import FlatOptimizer
from backends.tensorflow.engine.runtime import Tensor, Tensors
from zoo.settings.options import Options

BETA1, BETA2 = 0.9, 0.999
RMS_ALPHA = 0.99


def differentiate(tape: tf.GradientTape, loss: Tensor, weights: Tensors) -> Tensors:
    """A weight that the loss does not depend on has a gradient of zero."""
    gradients = tape.gradient(loss, weights, unconnected_gradients="zero")
    return {key: tf.convert_to_tensor(g) for key, g in gradients.items()}  # some may be sparse


def norm(gradients: Iterable[Tensor]) -> Tensor:
    return tf.sqrt(tf.add_n([tf.reduce_sum(tf.square(gradient)) for gradient in gradients]))


def clip(gradient: Tensor, length: Tensor, max_norm: float) -> Tensor:
    """Scale by min(1, c / (norm + 1e-6)). tf.clip_by_global_norm adds no 1e-6."""
    return gradient * tf.minimum(max_norm / (length + 1e-6), 1.0)


class Adam(FlatOptimizer):
    """The formula of torch.optim.AdamW. Each of w, g, m and v is one vector, over all weights.

    keras.optimizers.Adam adds eps before bias correction, so it is 31.6 times larger at step
    1.
    """

    def __init__(self, name: str, weights: Tensors, eps: float, beta1: float = BETA1) -> None:
        super().__init__(name, weights)
        self.eps, self.beta1 = eps, beta1

    def step(self, g: Tensor, rate: Tensor, decay: float) -> None:
        self.count += 1
        t = tf.cast(self.count, tf.float64)
        self.m += (1.0 - self.beta1) * (g - self.m)  # m = b1 m + (1 - b1) g
        self.v += (1.0 - BETA2) * (g * g - self.v)
        self.shrink(rate, decay)
        step_size = rate / tf.cast(1.0 - self.beta1**t, g.dtype)  # so step_size m = rate m_hat
        v_hat = self.v / tf.cast(1.0 - BETA2**t, g.dtype)
        self.w -= step_size * self.m / (tf.sqrt(v_hat) + self.eps)

    def shrink(self, rate: Tensor, decay: float) -> None:
        if decay:
            self.w *= 1.0 - rate * decay


class RMSprop(Adam):
    """The formula of torch.optim.RMSprop: no momentum, so m is unused, and no bias correction."""

    def step(self, g: Tensor, rate: Tensor, decay: float) -> None:
        self.count += 1
        self.v += (1.0 - RMS_ALPHA) * (tf.square(g) - self.v)
        self.shrink(rate, decay)
        self.w -= rate * g / self.divisor()

    def divisor(self) -> Tensor:
        return tf.sqrt(self.v) + self.eps


class RMSpropTF(RMSprop):
    """As in TensorFlow 1: eps is under the root, and v starts at 1 (so add alpha^t)."""

    def divisor(self) -> Tensor:
        start = tf.cast(RMS_ALPHA ** tf.cast(self.count, tf.float64), self.v.dtype)
        return tf.sqrt(self.v + start + self.eps)


OPTIMIZERS = {"adam": Adam, "rmsprop": RMSprop, "rmsprop_tf": RMSpropTF}


def descend(
    options: Options,
    optimizers: Sequence[Adam],
    loss: Tensor,
    gradients: Tensors,
    rates: Tensors,
    allowed: Tensor | bool = True,
) -> Tensor:
    """Clip and step, unless the loss or gradient is not finite. Returns the unclipped norm."""
    groups = [adam.as_vector(gradients) for adam in optimizers]
    total, c = norm(groups), options.max_grad_norm
    go = tf.math.is_finite(loss + total) & allowed
    for adam, g in zip(optimizers, groups, strict=True):
        if c is not None and options.grad_clip == "tensor":
            g = adam.as_vector({key: clip(x, norm([x]), c) for key, x in gradients.items()})
        elif c is not None:
            g = clip(g, total if options.grad_clip == "global" else norm([g]), c)
        adam.step_if(go, g, rates[adam.name], options.weight_decay)
    return total


def polyak(target: Tensors, online: Tensors, tau: float) -> None:
    """target += tau (online - target), for weights and batch-norm statistics alike.

    The rest, such as a frozen weight or a counter in the user's encoder, is copied.
    """
    for key, old in target.items():
        if online[key].trainable or "running_" in key:
            old.assign_add(tau * (online[key] - old))
        else:
            old.assign(online[key])


def copy(target: Tensors, online: Tensors) -> None:
    for key, old in target.items():
        old.assign(online[key])
