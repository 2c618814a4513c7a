"""Batch renormalisation. `training` is passed per call, as a step uses both modes."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from backends.tensorflow.engine.runtime import Tensor
from backends.tensorflow.layers import MLP, BatchNorm
from zoo.settings.algorithm_options import CrossQOptions

EPS, MOMENTUM = 1e-3, 0.01  # momentum: the new value's weight
R_MAX, D_MAX = 3.0, 5.0


class BatchRenorm(BatchNorm):
    def __init__(self, size: int, warmup_steps: int, dtype: str) -> None:
        super().__init__(size, dtype)
        self.running_steps = self.add_weight(shape=[1], initializer="zeros", trainable=False)
        self.warmup_steps = warmup_steps

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        running_mean, running_std = self.running_mean.value, tf.sqrt(self.running_var.value + EPS)
        if not training:
            return (x - running_mean) / running_std * self.weight.value + self.bias.value
        mean, rows = tf.reduce_mean(x, axis=0), x.shape[0]
        variance = tf.reduce_sum(tf.square(x - mean), axis=0) / (rows - 1)
        std, warm = tf.sqrt(variance + EPS), self.running_steps.value > self.warmup_steps
        r = tf.clip_by_value(tf.stop_gradient(std) / running_std, 1 / R_MAX, R_MAX)
        d = tf.clip_by_value((tf.stop_gradient(mean) - running_mean) / running_std, -D_MAX, D_MAX)
        r, d = tf.where(warm, r, tf.ones_like(r)), tf.where(warm, d, tf.zeros_like(d))
        self.running_mean.assign_add(MOMENTUM * (mean - running_mean))
        self.running_var.assign_add(MOMENTUM * (variance - self.running_var.value))
        self.running_steps.assign_add([1.0])
        return ((x - mean) / std * r + d) * self.weight.value + self.bias.value


class RenormMLP(MLP):
    """An MLP with a renormalisation before each dense layer, the head included."""

    head: keras.Layer

    def __init__(
        self, inputs: int, widths: Sequence[int], outputs: int, options: CrossQOptions
    ) -> None:
        super().__init__(inputs, widths, outputs, options)
        warmup = options.renorm_warmup_steps
        self.renorms = [BatchRenorm(size, warmup, options.dtype) for size in [inputs, *widths]]

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        for index, layer in enumerate(self.hidden):
            x = layer(self.renorms[index](x, training=training))
            x = self.activation(self.norms[index](x) if self.norms else x)
        return self.head(self.renorms[-1](x, training=training))
