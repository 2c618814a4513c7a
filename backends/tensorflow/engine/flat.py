"""An optimiser's moments as two flat vectors, so that one operation updates them all."""

from abc import ABC, abstractmethod

import tensorflow as tf

from backends.tensorflow.engine.runtime import Tensor, Tensors
from backends.tensorflow.engine.state import flatten, unflatten


class FlatOptimizer(ABC):
    w: Tensor

    def __init__(self, name: str, weights: Tensors) -> None:
        self.name, self.weights = name, weights
        zeros = tf.zeros_like(self.as_vector(weights))
        self.m, self.v = tf.Variable(zeros, trainable=False), tf.Variable(zeros, trainable=False)
        self.count = tf.Variable(0, dtype=tf.int64, trainable=False)

    @abstractmethod
    def step(self, g: Tensor, rate: Tensor, decay: float) -> None:
        """Rebind w, m, v and count. They are plain tensors here; `step_if` stores the results."""

    def as_vector(self, tensors: Tensors) -> Tensor:
        """Flatten one tensor per weight into a vector with the layout of m and v."""
        return flatten([tensors[key] for key in self.weights])

    def step_if(self, go: Tensor, g: Tensor, rate: Tensor, decay: float) -> None:
        """A graph cannot branch cheaply, so the step is always computed, and kept only if `go`."""
        variables, zeros = (self.m, self.v, self.count), tf.zeros_like(g)
        old = self.m, self.v, self.count = [x.read_value() for x in variables]
        # Variables cannot share one vector's memory, so w is a copy, made only if decay reads it.
        start = self.w = self.as_vector(self.weights) if decay else zeros
        try:
            self.step(g, rate, decay)
            new, moved = (self.m, self.v, self.count), self.w - start if decay else self.w
        finally:
            self.m, self.v, self.count = variables
            del self.w
        for variable, before, after in zip(variables, old, new, strict=True):
            variable.assign(tf.where(go, after, before), read_value=False)
        for key, piece in unflatten(tf.where(go, moved, zeros), self.weights).items():
            self.weights[key].assign_add(piece, read_value=False)
