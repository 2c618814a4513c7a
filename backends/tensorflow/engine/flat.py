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
    def step(self, g: Tensor, rate: Tensor, decay: float) -> tuple[Tensor, Tensor, Tensor]:
        """What to subtract from w, and the new m and v."""

    @property
    def w(self) -> Tensor:
        """A copy: variables cannot share one vector's memory."""
        return self.as_vector(self.weights)

    def as_vector(self, tensors: Tensors) -> Tensor:
        """One tensor for each weight, laid out as m and v are."""
        return flatten([tensors[key] for key in self.weights])

    def step_if(self, go: Tensor, g: Tensor, rate: Tensor, decay: float) -> None:
        """A graph cannot branch cheaply, so the step is always computed, and kept only if `go`."""
        change, m, v = self.step(g, rate, decay)
        self.m.assign(tf.where(go, m, self.m))
        self.v.assign(tf.where(go, v, self.v))
        change = tf.where(go, change, tf.zeros_like(change))
        for key, piece in unflatten(change, self.weights).items():
            self.weights[key].assign_sub(piece)
        self.count.assign_add(tf.cast(go, tf.int64))
