"""The recurrent layer's loop over time as one operator, for steps compiled for a CPU.

Tracing would unroll the loop, so compile time would grow with the sequence length. Here the
compiler sees one forward call and one backward call. Both run in NumPy, which has far less overhead
than torch on arrays this small. Arrays are [L, state vectors or gates, H, K], for L steps of K
sequences, so that each gate is contiguous. The compiled step is checked against the plain one,
whose equations are in `backends.torch.memory`.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from backends.torch.engine.flat import RECORDING
from zoo.seam import Array

LSTM_GATES = 4  # a GRU has three, but also saves four arrays (see `_gru`)


def is_wanted(x: Tensor) -> bool:
    return RECORDING.get() and x.device.type == "cpu"


def unroll(x: Tensor, given: Tensor, ended: Tensor, recurrent: nn.Linear) -> Tensor:
    """The state after each of the L * K rows, as `Memory.forward` gives it."""
    x, given = (
        rows.to(given.dtype).view(*ended.shape, -1, recurrent.in_features).permute(0, 2, 3, 1)
        for rows in (x, given)
    )
    weight = recurrent.weight
    bias = weight.new_zeros(len(weight)) if recurrent.bias is None else recurrent.bias
    states: Tensor = Unroll.apply(x, given, ended, weight, bias)
    return states.permute(0, 3, 1, 2).reshape(ended.numel(), -1)


class Unroll(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        x, given, ended, weight, bias = (tensor.contiguous() for tensor in inputs)
        before, after, gates = torch.ops.zoo.unroll(x, given, ended, weight, bias)
        ctx.save_for_backward(before, after, gates, ended, weight)
        return after

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        before = ctx.saved_tensors[0]
        d_x, d_y = torch.ops.zoo.unwind(gradient.contiguous(), *ctx.saved_tensors)
        d_y = d_y.permute(0, 3, 1, 2).flatten(2).flatten(0, 1)
        return d_x, None, None, d_y.T @ before[:, 0].mT.flatten(0, 1), d_y.sum(dim=0)


def _starts(ended: Array) -> list[Array | None]:
    """For each step, a mask of the sequences that restart from the given state, or None."""
    any_ended: Any = np.any(ended, axis=1).tolist()
    later = [row if any_ else None for row, any_ in zip(ended, any_ended, strict=True)]
    return [np.ones_like(ended[0]), *later[:-1]]


def _states(given: Array, ended: Array, before: Array, after: Array) -> Any:
    """For each step, yield its input state and the array to write its output state into."""
    state = given[0]
    for t, (start, new) in enumerate(zip(_starts(ended), after, strict=True)):
        if start is not None:
            state = np.where(start, given[t], state)
        before[t] = state
        yield state, new
        state = new


def _lstm(x: Array, weight: Array, bias: Array, steps: Any) -> Array:
    """One tanh serves all four gates, since sigmoid(z) = tanh(z / 2) / 2 + 1 / 2."""
    scale = np.full_like(x[0], 0.5)
    scale[2] = 1.0
    gates, shift, y = x * scale, 1.0 - scale, np.empty_like(scale)
    weight, flat_y = weight * scale[:, :, :1].reshape(-1, 1), y.reshape(len(weight), -1)
    for z, (state, new) in zip(gates, steps, strict=True):
        np.dot(weight, state[0], flat_y)
        z += y
        np.tanh(z, z)
        z *= scale
        z += shift
        c = np.multiply(z[1], state[1], new[1])
        c += z[0] * z[2]
        np.multiply(z[3], np.tanh(c), new[0])
    return gates


def _gru(x: Array, weight: Array, bias: Array, steps: Any) -> Array:
    """Return the reset and update gates, the candidate's recurrent term, and the candidate."""
    gates = np.empty((len(x), 4, *x.shape[2:]), x.dtype)
    bias = bias[:, None].repeat(x.shape[-1], axis=1)
    for z, x_t, (state, new) in zip(gates, x, steps, strict=True):
        y = np.dot(weight, state[0], z[:3].reshape(bias.shape))
        y += bias
        both = z[:2]
        both += x_t[:2]
        both *= 0.5
        np.tanh(both, both)
        both *= 0.5
        both += 0.5
        value = np.tanh(x_t[2] + z[0] * z[2], z[3])
        np.add(value, z[1] * (state[0] - value), new[0])
    return gates


def _forwards(*tensors: Tensor) -> tuple[Tensor, ...]:
    x, given, ended, weight, bias = (tensor.numpy(force=True) for tensor in tensors)
    before, after = np.empty_like(given), np.empty_like(given)
    cell = _lstm if x.shape[1] == LSTM_GATES else _gru
    with np.errstate(all="ignore"):  # the training loop reports a non-finite loss
        gates = cell(x, weight, bias, _states(given, ended, before, after))
    return tuple(map(torch.from_numpy, (before, after, gates)))


def _gradients(gradient: Array, ended: Array, d_state: Array) -> Any:
    """Yield each t in reverse, with d_state set to the gradient of that step's output state."""
    starts = _starts(ended)
    for t in reversed(range(len(gradient))):
        d_state += gradient[t]
        yield t
        if (start := starts[t]) is not None:
            d_state[..., start] = 0.0


def _lstm_back(
    before: Array, after: Array, gates: Array, weight: Array, d_state: Array, steps: Any
) -> tuple[Array, Array]:
    (i, f, g, o), tanh_c = gates.swapaxes(0, 1), np.tanh(after[:, 1])
    h_by_c = o - after[:, 0] * tanh_c
    # The sigmoid's derivative, then scaled to dc/dz for the gates i, f and g, and dh/dz for o.
    d_z = gates - gates * gates
    d_z[:, 0] *= g
    d_z[:, 1] *= before[:, 1]
    d_z[:, 2] = i - i * g * g
    d_z[:, 3] *= tanh_c
    (d_h, d_c), flat = d_state, d_z.reshape(len(d_z), weight.shape[1], -1)
    for t in steps:
        d_c += d_h * h_by_c[t]
        d_z[t, :3] *= d_c
        d_z[t, 3] *= d_h
        d_c *= f[t]
        np.dot(weight, flat[t], d_h)
    return d_z, d_z.copy()


def _gru_back(
    before: Array, after: Array, gates: Array, weight: Array, d_state: Array, steps: Any
) -> tuple[Array, Array]:
    reset, update, y_new, value = gates.swapaxes(0, 1)
    by_new = (1.0 - update) * (1.0 - value * value)  # by_* is dh / d(that gate's input)
    by_reset = by_new * y_new * reset * (1.0 - reset)
    by_update = (before[:, 0] - value) * update * (1.0 - update)
    d_y, d_h = np.stack([by_reset, by_update, by_new * reset], axis=1), d_state[0]
    flat = d_y.reshape(len(d_y), weight.shape[1], -1)
    for t in steps:
        d_y[t] *= d_h
        by_new[t] *= d_h
        d_h *= update[t]
        d_h += np.dot(weight, flat[t])
    return np.concatenate([d_y[:, :2], by_new[:, None]], axis=1), d_y


def _backwards(*tensors: Tensor) -> tuple[Tensor, ...]:
    """The gradients of x and of the recurrent layer's output."""
    gradient, before, after, gates, ended, weight = (x.numpy(force=True) for x in tensors)
    cell = _lstm_back if len(weight) == LSTM_GATES * weight.shape[1] else _gru_back
    d_state = np.zeros_like(gradient[0])
    steps = _gradients(gradient, ended, d_state)
    with np.errstate(all="ignore"):
        found = cell(before, after, gates, weight.T.copy(), d_state, steps)
    return tuple(map(torch.from_numpy, found))


def _shapes_forwards(x: Tensor, given: Tensor, *rest: Tensor) -> tuple[Tensor, ...]:
    gates = x.new_empty(len(x), 4, *x.shape[2:])
    return given.new_empty(given.shape), given.new_empty(given.shape), gates


def _shapes_backwards(gradient: Tensor, *rest: Tensor) -> tuple[Tensor, ...]:
    steps, _, size, sequences = gradient.shape
    shape = steps, len(rest[-1]) // size, size, sequences
    return gradient.new_empty(shape), gradient.new_empty(shape)


def _define(name: str, inputs: str, outputs: int, function: Any, shapes: Any) -> None:
    if not hasattr(torch.ops.zoo, name):  # it stays registered if this module is reloaded
        arguments = ", ".join(f"Tensor {each}" for each in inputs.split())
        torch.library.define(
            f"zoo::{name}", f"({arguments}) -> ({', '.join(['Tensor'] * outputs)})"
        )
        torch.library.impl(f"zoo::{name}", "cpu", function)
        torch.library.register_fake(f"zoo::{name}", shapes)


_define("unroll", "x given ended weight bias", 3, _forwards, _shapes_forwards)
_define("unwind", "gradient before after gates ended weight", 2, _backwards, _shapes_backwards)
