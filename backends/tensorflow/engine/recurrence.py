"""The recurrent layer's loop over time, with a custom backward pass.

XLA cannot compile the gradient that TensorFlow derives for a loop inside PPO's loops. Here the tape
differentiates one step of the cell, and the weights' gradient is one matmul after the loop.
"""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from backends.tensorflow.engine.runtime import Tensor

Cell = Callable[[Tensor, Tensor, Tensor], Tensor]


def unroll(cell: Cell, recurrent: keras.Layer, x: Tensor, given: Tensor, starts: Tensor) -> Tensor:
    """state[t] = cell(x[t], recurrent(h of before), before), over [L, K, ...].

    `before` is given[t] where starts[t], and otherwise state[t - 1].
    """
    size, width = recurrent.kernel.shape

    @tf.custom_gradient
    def loop(*inputs: Tensor) -> Any:
        x, kernel, bias = map(tf.stop_gradient, inputs)  # stops the tape differentiating the loop

        def forwards(last: tuple[Tensor, Tensor], now: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
            x_t, given_t, starts_t = now
            before = tf.where(starts_t, given_t, last[0])
            y = before[:, :size] @ kernel + bias
            return cell(x_t, y, before), y

        states, y = tf.scan(forwards, (x, given, starts), (given[0], x[0]))
        befores = tf.where(starts, given, tf.concat([given[:1], states[:-1]], axis=0))

        def gradients(d_states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            transposed = tf.transpose(kernel)

            def backwards(later: tuple[Tensor, ...], now: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
                *arguments, d_state, starts_t = now
                with tf.GradientTape() as tape:
                    tape.watch(arguments)
                    state = cell(*arguments)
                d_x, d_y, d_before = tape.gradient(state, arguments, d_state + later[0])
                d_before += tf.pad(d_y @ transposed, [[0, 0], [0, given.shape[2] - size]])
                return tf.where(starts_t, tf.zeros_like(d_before), d_before), d_x, d_y

            zeros = tf.zeros_like(given[0]), tf.zeros_like(x[0]), tf.zeros_like(x[0])
            _, d_x, d_y = tf.scan(backwards, (x, y, befores, d_states, starts), zeros, reverse=True)
            h, d_y = tf.reshape(befores[:, :, :size], [-1, size]), tf.reshape(d_y, [-1, width])
            return d_x, tf.matmul(h, d_y, transpose_a=True), tf.reduce_sum(d_y, axis=0)

        return states, gradients

    bias = recurrent.bias.value if recurrent.use_bias else tf.zeros(width, x.dtype)
    return loop(x, tf.convert_to_tensor(recurrent.kernel.value), tf.convert_to_tensor(bias))
