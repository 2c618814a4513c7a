"""Memory: a GRU (Cho et al. 2014) or an LSTM (Hochreiter and Schmidhuber 1997).

The recurrent state is passed with the observation, as obs["memory"] [B, state_size], and is zero
at an episode's start. The first `size` columns are h, which the heads read. The gates are
concatenated along the weights' last axis, in PyTorch's order.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from zoo.seam import Array, Arrays
from zoo.specs.layers import HIDDEN_GAIN, Layer, Weight, orthogonal

KEEPING_BIASES = (-2.0, 4.0)  # range of initial forget-gate biases: time constants of 1 to 55 steps


def sigmoid(x: Array) -> Array:
    """Written as a tanh, which cannot overflow."""
    return 0.5 * np.tanh(0.5 * x) + 0.5


class Memory(Layer, ABC):
    gates: int  # the second is the GRU's update gate or the LSTM's forget gate
    vectors: int  # vectors in the state: h, or h and c

    def __init__(self, name: str, inputs: int, size: int) -> None:
        self.inputs, self.size, self.state_size = inputs, size, self.vectors * size
        self.w, self.b = f"{name}.entry.weight", f"{name}.entry.bias"
        self.u = f"{name}.recurrent.weight"
        width = self.gates * size
        self.weights = {
            self.w: Weight((inputs, width), self._first_w, "hidden"),
            self.b: Weight((width,), self._first_b, "hidden"),
            self.u: Weight((size, width), self._first_u, "hidden"),
        }

    @abstractmethod
    def cell(self, weights: Arrays, x: Array, state: Array) -> Array:
        """The state after one step, where x = features W + b is [B, gates * size]."""

    def __call__(
        self, weights: Arrays, features: Array, state: Array, ended: Array | None = None
    ) -> Array:
        """The recurrent state after each row. `state` is the one before that row during acting.

        Without `ended`, the rows are independent. With `ended` [L, K], they are K sequences of L
        steps, time-major. Each row then continues from the previous row's result, except the first
        of a sequence or an episode, which starts from `state`.
        """
        x = features @ weights[self.w] + weights[self.b]
        if ended is None:
            return self.cell(weights, x, state)
        x, given = x.reshape(*ended.shape, -1), state.reshape(*ended.shape, -1)
        states = [self.cell(weights, x[0], given[0])]
        for t in range(1, len(ended)):
            before = np.where(ended[t - 1, :, None], given[t], states[-1])
            states.append(self.cell(weights, x[t], before))
        return np.concatenate(states)

    def split(self, x: Array) -> list[Array]:
        return [x[:, start : start + self.size] for start in range(0, x.shape[1], self.size)]

    def _as_torch(self, rng: np.random.Generator, *rows: int) -> Array:
        return rng.uniform(-1.0, 1.0, (*rows, self.gates * self.size)) / math.sqrt(self.size)

    def _each_orthogonal(self, rows: int, rng: np.random.Generator) -> Array:
        return np.hstack([orthogonal(rows, self.size, rng) for _ in range(self.gates)])

    def _first_w(self, scheme: str, rng: np.random.Generator) -> Array:
        if scheme == "torch":
            return self._as_torch(rng, self.inputs)
        if scheme == "keras":
            shape = self.weights[self.w].shape
            return math.sqrt(6.0 / sum(shape)) * rng.uniform(-1.0, 1.0, shape)
        return HIDDEN_GAIN * self._each_orthogonal(self.inputs, rng)

    def _first_u(self, scheme: str, rng: np.random.Generator) -> Array:
        if scheme == "torch":
            return self._as_torch(rng, self.size)
        if scheme == "keras":
            return orthogonal(self.size, self.gates * self.size, rng)
        return self._each_orthogonal(self.size, rng)

    def _first_b(self, scheme: str, rng: np.random.Generator) -> Array:
        if scheme == "torch":
            return self._as_torch(rng)
        bias = np.zeros((self.gates, self.size))
        if scheme == "orthogonal":
            bias[1] = np.linspace(*KEEPING_BIASES, self.size)
        elif isinstance(self, LSTM):
            bias[1] = 1.0
        return bias.ravel()


class GRU(Memory):
    """The state is h. The recurrent product has its own bias, as the reset gate multiplies both."""

    gates, vectors = 3, 1

    def __init__(self, name: str, inputs: int, size: int) -> None:
        super().__init__(name, inputs, size)
        self.d = f"{name}.recurrent.bias"
        self.weights[self.d] = Weight((self.gates * size,), self._first_d, "hidden")

    def cell(self, weights: Arrays, x: Array, state: Array) -> Array:
        x_r, x_z, x_n = self.split(x)
        h_r, h_z, h_n = self.split(state @ weights[self.u] + weights[self.d])
        reset, update = sigmoid(x_r + h_r), sigmoid(x_z + h_z)
        new = np.tanh(x_n + reset * h_n)
        return new + update * (state - new)

    def _first_d(self, scheme: str, rng: np.random.Generator) -> Array:
        return self._as_torch(rng) if scheme == "torch" else np.zeros(self.gates * self.size)


class LSTM(Memory):
    """The state is h, then c. There is one bias, as in Keras: a second would be redundant."""

    gates, vectors = 4, 2

    def cell(self, weights: Arrays, x: Array, state: Array) -> Array:
        h, c = self.split(state)
        i, f, g, o = self.split(x + h @ weights[self.u])
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        return np.concatenate([sigmoid(o) * np.tanh(c), c], axis=1)


CELLS: dict[str, type[Memory]] = {"gru": GRU, "lstm": LSTM}
