"""An optimiser's moments as two long vectors, so that one operation moves them all."""

from abc import ABC, abstractmethod

import tensorflow as tf

from backends.tensorflow.engine.runtime import Tensor, Tensors
from backends.tensorflow.engine.state import flatten, unflatten


class FlatOptimizer(ABC):
    def __init__(self, name: str, weights: Tensors) -> None:
        self.name, self.weights = name, weights
        zeros = tf.zeros_like(self.w)
        self.m, self.v = tf.Variable(zeros, trainable=False), tf.Variable(zeros, trainable=False)
        self.count = tf.Variable(0, dtype=tf.int64, trainable=False)

    @abstractmethod
    def moment_changes(self, g: Tensor) -> tuple[Tensor, Tensor]:
        """What to add to m and v."""

    @abstractmethod
    def change(self, rate: Tensor, decay: float) -> Tensor:
        """What to subtract from w, once m, v and the count have moved."""

    @property
    def w(self) -> Tensor:
        """A copy: variables cannot share one vector's memory."""
        return self.as_vector(self.weights)

    def as_vector(self, tensors: Tensors) -> Tensor:
        """One tensor for each weight, laid out as m and v are."""
        return flatten([tensors[key] for key in self.weights])

    def step_if(self, go: Tensor, g: Tensor, rate: Tensor, decay: float) -> None:
        """A graph cannot branch cheaply, so the step is always computed, and kept only if `go`."""
        zeros = tf.zeros_like(g)
        for moment, change in zip((self.m, self.v), self.moment_changes(g), strict=True):
            moment.assign_add(tf.where(go, change, zeros), read_value=False)
        self.count.assign_add(tf.cast(go, tf.int64), read_value=False)
        change = tf.where(go, self.change(rate, decay), zeros)
        for key, piece in unflatten(change, self.weights).items():
            self.weights[key].assign_sub(piece, read_value=False)
