"""Memory: a GRU or an LSTM. Keras's own layers cannot reset their state mid-sequence."""

import keras
import tensorflow as tf

from backends.tensorflow.engine.recurrence import unroll
from backends.tensorflow.engine.runtime import Tensor
from backends.tensorflow.layers import built, dense


class Memory(keras.Layer):
    """The first `size` columns of its state are h, which the heads read."""

    def __init__(
        self, inputs: int, size: int, dtype: str, gates: int, recurrent_bias: bool
    ) -> None:
        super().__init__(dtype=dtype)
        self.size = size
        self.entry = dense(inputs, gates * size, dtype)
        recurrent = keras.layers.Dense(
            gates * size, use_bias=recurrent_bias, kernel_initializer="zeros", dtype=dtype
        )
        self.recurrent = built(recurrent, [size])
        self.built = True

    def cell(self, x: Tensor, y: Tensor, state: Tensor) -> Tensor:
        """The next state, where x = entry(features) and y = recurrent(h)."""
        raise NotImplementedError

    def call(self, features: Tensor, state: Tensor, ended: Tensor | None = None) -> Tensor:
        """The state after each row. With `ended` [L, K], the rows are K sequences, time first."""
        x = self.entry(features)
        if ended is None:
            return self.cell(x, self.recurrent(state[:, : self.size]), state)
        xs, given = tf.reshape(x, [*ended.shape, -1]), tf.reshape(state, [*ended.shape, -1])
        starts = tf.concat([tf.ones_like(ended[:1]), ended[:-1]], axis=0)[:, :, None]
        return tf.reshape(unroll(self.cell, self.recurrent, xs, given, starts), state.shape)


class GRU(Memory):
    """Gate order: reset, update, new. Keras's GRU has update first."""

    def __init__(self, inputs: int, size: int, dtype: str) -> None:
        super().__init__(inputs, size, dtype, gates=3, recurrent_bias=True)

    def cell(self, x: Tensor, y: Tensor, state: Tensor) -> Tensor:
        (x_r, x_z, x_n), (h_r, h_z, h_n) = tf.split(x, 3, axis=1), tf.split(y, 3, axis=1)
        reset, update = tf.sigmoid(x_r + h_r), tf.sigmoid(x_z + h_z)
        new = tf.tanh(x_n + reset * h_n)
        return new + update * (state - new)


class LSTM(Memory):
    """The state is h, then c."""

    def __init__(self, inputs: int, size: int, dtype: str) -> None:
        super().__init__(inputs, size, dtype, gates=4, recurrent_bias=False)

    def cell(self, x: Tensor, y: Tensor, state: Tensor) -> Tensor:
        i, f, g, o = tf.split(x + y, 4, axis=1)
        c = tf.sigmoid(f) * state[:, self.size :] + tf.sigmoid(i) * tf.tanh(g)
        return tf.concat([tf.sigmoid(o) * tf.tanh(c), c], axis=1)


CELLS = {"gru": GRU, "lstm": LSTM}
