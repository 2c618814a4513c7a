"""Memory: a GRU or an LSTM. nn.GRU and nn.LSTM cannot reset their state mid-sequence."""

import torch
from torch import Tensor, nn

from backends.torch.engine import recurrence


class Memory(nn.Module):
    """The first `size` columns of its state are h, which the heads read."""

    def __init__(self, inputs: int, size: int, gates: int, recurrent_bias: bool) -> None:
        super().__init__()
        self.size = size
        self.entry = nn.Linear(inputs, gates * size)
        self.recurrent = nn.Linear(size, gates * size, bias=recurrent_bias)

    @staticmethod
    def cell(x: Tensor, y: Tensor, state: Tensor) -> Tensor:
        """The next state, where x = entry(features) and y = recurrent(h)."""
        raise NotImplementedError

    def step(self, x: Tensor, state: Tensor) -> Tensor:
        # Never in bfloat16, whose rounding errors would accumulate along a sequence.
        y = nn.functional.linear(state[:, : self.size], self.recurrent.weight, self.recurrent.bias)
        return self.cell(x, y, state)

    def forward(self, features: Tensor, state: Tensor, ended: Tensor | None = None) -> Tensor:
        """The state after each row. With `ended` [L, K], the rows are K sequences, time first."""
        x = self.entry(features)
        if ended is None:
            return self.step(x, state)
        if recurrence.is_wanted(x):  # the same loop, in a form that is quick to compile
            return recurrence.unroll(x, state, ended, self.recurrent)
        xs, given = x.unflatten(0, ended.shape).unbind(), state.unflatten(0, ended.shape)
        states = [self.step(xs[0], given[0])]
        for t in range(1, len(ended)):
            states.append(
                self.step(xs[t], torch.where(ended[t - 1, :, None], given[t], states[-1]))
            )
        return torch.cat(states)


class GRU(Memory):
    def __init__(self, inputs: int, size: int) -> None:
        super().__init__(inputs, size, gates=3, recurrent_bias=True)

    @staticmethod
    def cell(x: Tensor, y: Tensor, state: Tensor) -> Tensor:
        (x_r, x_z, x_n), (h_r, h_z, h_n) = x.chunk(3, dim=1), y.chunk(3, dim=1)
        reset, update = torch.sigmoid(x_r + h_r), torch.sigmoid(x_z + h_z)
        new = torch.tanh(x_n + reset * h_n)
        return new + update * (state - new)


class LSTM(Memory):
    """The state is h, then c. One bias replaces nn.LSTM's two, which are summed."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__(inputs, size, gates=4, recurrent_bias=False)

    @staticmethod
    def cell(x: Tensor, y: Tensor, state: Tensor) -> Tensor:
        i, f, g, o = (x + y).chunk(4, dim=1)
        c = torch.sigmoid(f) * state.chunk(2, dim=1)[1] + torch.sigmoid(i) * torch.tanh(g)
        return torch.cat([torch.sigmoid(o) * torch.tanh(c), c], dim=1)


CELLS = {"gru": GRU, "lstm": LSTM}
