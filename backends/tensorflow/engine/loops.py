"""Minibatching for a loop inside a graph, where every shape is fixed."""

from collections.abc import Callable
from typing import TypeVar

import tensorflow as tf

from backends.tensorflow.engine.runtime import Tensor, Tensors

Result = TypeVar("Result")


class Minibatches:
    """Minibatches of the rows order[epoch, cut]. Only the last may have a different size."""

    def __init__(self, order: Tensor, cuts: list[slice]) -> None:
        self.count, size = len(cuts), cuts[0].stop
        self.full = order.shape[1] // size
        self.rows = tf.reshape(order[:, : self.full * size], [-1, self.full, size])
        self.last_rows = order[:, cuts[-1]]

    def apply(
        self,
        function: Callable[[Tensors, Tensors], Result],
        samples: Tensors,
        epoch: Tensor,
        index: Tensor,
        rates: Tensors,
    ) -> Result:
        """Call function(minibatch, rates). A smaller last minibatch needs its own graph branch."""

        def on(rows: Tensor) -> Result:
            return function({key: tf.gather(x, rows) for key, x in samples.items()}, rates)

        if self.full == self.count:
            return on(self.rows[epoch, index])
        return tf.cond(
            index < self.full,
            lambda: on(self.rows[epoch, index]),
            lambda: on(self.last_rows[epoch]),
        )
