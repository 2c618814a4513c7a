"""An array that records the NumPy calls made on it as the nodes of a graph.

It carries an example value, so NumPy itself determines every shape and dtype. Axis 0 must remain
the batch. Anything computed from the weights alone is a plain array, and becomes a constant.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.lib.stride_tricks import sliding_window_view

from zoo.errors import ZooError
from zoo.export.graph import ELEMENTWISE, Node, constant
from zoo.seam import Array, Arrays, EncoderRunner


class Traced(NDArrayOperatorsMixin):
    def __init__(self, value: Array, op: str, inputs: Iterable[Node] = (), **attributes: Any):
        self.value, self.node = value, Node(op, inputs, value.shape[1:], value.dtype, **attributes)
        self.shape, self.dtype, self.ndim = value.shape, value.dtype, value.ndim

    def __len__(self) -> int:
        return len(self.value)

    def __array__(self, *arguments: Any, **keywords: Any) -> Any:
        raise ZooError(
            "The policy branches on an observation's value, or copies it into a plain array, so it "
            "cannot be exported. Write that part with np.where or np.concatenate."
        )

    __bool__ = __array__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        """`x += y` gives a new array, which Python then binds to x."""
        if (out := keywords.pop("out", None)) and out[0] is not inputs[0]:
            self.__array__()
        name, given = ufunc.__name__, _values(inputs)
        value = getattr(ufunc, method)(*given, **keywords)
        if method != "__call__" or keywords or name not in (*ELEMENTWISE, "matmul"):
            return _unknown(value, name)
        dtype = np.result_type(*given) if value.dtype == bool else value.dtype
        result = Traced(value, name, [_as(x, dtype) for x in inputs])
        return result.astype(out[0].dtype) if out else result

    def __array_function__(self, function: Any, types: Any, given: Any, keywords: Any) -> Any:
        plain = {key: _values(x) for key, x in keywords.items()}
        value = function(*_values(given), **plain)
        if function not in FUNCTIONS:
            return _unknown(value, function.__name__)
        return FUNCTIONS[function](value, *given, **keywords)

    def __getitem__(self, key: Any) -> Traced:
        value, keys = self.value[_values(key)], key if isinstance(key, tuple) else (key,)
        if keys[0] is ... and all(k is not None for k in keys):
            keys = (slice(None),) * (self.ndim - len(keys) + 1) + keys[1:]
        picks = [k for k in keys if k is not None]
        if (
            not (isinstance(keys[0], slice) and keys[0] == slice(None))
            or any(isinstance(k, Traced) or k is ... for k in picks)
            or sum(not isinstance(k, slice) for k in picks) > 1
        ):
            return _unknown(value, "indexing of this kind")
        picked = self
        for axis, pick in enumerate(picks):
            picked = picked._take(np.arange(self.shape[axis])[pick].ravel(), axis)
        return picked.reshape(value.shape)

    def _take(self, index: Array, axis: int) -> Traced:
        if np.array_equal(index, np.arange(self.shape[axis])):
            return self
        value = self.value.take(index, axis)
        if len(index) and (np.diff(index) == 1).all():
            start, stop = int(index[0]), int(index[-1]) + 1
            return Traced(value, "slice", [self.node], axis=axis, start=start, stop=stop)
        return Traced(value, "take", [self.node], axis=axis, index=index)

    def astype(self, dtype: Any, copy: bool = True) -> Traced:
        if np.dtype(dtype) == self.dtype:
            return self
        return Traced(self.value.astype(dtype), "cast", [self.node])

    def reshape(self, *shape: Any) -> Traced:
        value = self.value.reshape(*shape)
        if value.shape[:1] != self.shape[:1]:
            return _unknown(value, "reshape across the batch")
        return self if value.shape == self.shape else Traced(value, "reshape", [self.node])

    def transpose(self, *axes: int) -> Traced:
        if axes == tuple(range(self.ndim)):
            return self
        return Traced(self.value.transpose(*axes), "transpose", [self.node], axes=axes)

    def argmax(self, axis: int) -> Traced:
        return Traced(self.value.argmax(axis), "argmax", [self.node], axis=axis)

    def _reduced(self, op: str, axis: int, keepdims: bool) -> Traced:
        value = getattr(self.value, op)(axis, keepdims=keepdims)
        return Traced(value, op, [_as(self, value.dtype)], axis=axis, keepdims=keepdims)

    def mean(self, axis: int, keepdims: bool = False) -> Traced:
        return self._reduced("mean", axis, keepdims)

    def max(self, axis: int, keepdims: bool = False) -> Traced:
        return self._reduced("max", axis, keepdims)

    def sum(self, axis: int, keepdims: bool = False) -> Traced:
        return self._reduced("sum", axis, keepdims)

    def clip(self, low: Any, high: Any) -> Any:
        return np.minimum(np.maximum(self, low), high)

    @staticmethod
    def through_encoder(runner: EncoderRunner, weights: Arrays, obs: dict[str, Traced]) -> Traced:
        """The features of the user's own encoder, which only its own framework can translate."""
        keys = tuple(runner.blueprint.example)
        features = runner.features(weights, {key: obs[key].value for key in keys})
        inputs = [obs[key].node for key in keys]
        return Traced(features, "encoder", inputs, runner=runner, weights=weights, keys=keys)


class Windows(Traced):
    """An image's sliding windows. They are never built: with `tensordot` they are a convolution."""

    def __init__(self, value: Array, image: Traced, strides: Sequence[int] = (1, 1)) -> None:
        super().__init__(value, "unknown", what="sliding_window_view, outside a convolution")
        self.image, self.strides = image, strides

    def __getitem__(self, key: Any) -> Traced:
        match key:
            case (
                slice(start=None, stop=None, step=None),
                slice(start=None, stop=None, step=int(down)),
                slice(start=None, stop=None, step=int(across)),
            ):
                strides = self.strides[0] * down, self.strides[1] * across
                return Windows(self.value[key], self.image, strides)
        return super().__getitem__(key)


def _unknown(value: Array, what: str) -> Traced:
    """A call with no translation is an error only if an output depends on it."""
    return Traced(value, "unknown", what=what)


def _values(x: Any) -> Any:
    if isinstance(x, tuple | list):
        return type(x)(map(_values, x))
    return x.value if isinstance(x, Traced) else x


def _as(x: Any, dtype: Any) -> Node:
    """Each format has its own rules for mixed types, or none, so every cast is spelled out."""
    return x.astype(dtype).node if isinstance(x, Traced) else constant(np.asarray(x, dtype))


def _concatenate(value: Array, parts: Sequence[Any], axis: int = 0) -> Traced:
    return Traced(value, "concatenate", [_as(x, value.dtype) for x in parts], axis=axis)


def _stack(value: Array, parts: Sequence[Any], axis: int = 0) -> Traced:
    taller = [x.reshape(np.expand_dims(_values(x), axis).shape) for x in parts]
    return _concatenate(value, taller, axis)


def _split(value: list[Array], x: Traced, sections: Any, axis: int = 0) -> list[Traced]:
    if axis % x.ndim == 0:
        return [_unknown(part, "split across the batch") for part in value]
    return [x._take(index, axis % x.ndim) for index in np.split(np.arange(x.shape[axis]), sections)]


def _where(value: Array, condition: Any, yes: Any, no: Any) -> Traced:
    inputs = _as(condition, bool), _as(yes, value.dtype), _as(no, value.dtype)
    return Traced(value, "where", inputs)


def _convolution(value: Array, windows: Any, kernel: Array, axes: Any) -> Traced:
    if not isinstance(windows, Windows) or axes != ((4, 5, 3), (0, 1, 2)):
        return _unknown(value, "tensordot")
    inputs = _as(windows.image, value.dtype), _as(kernel, value.dtype)
    return Traced(value, "conv", inputs, strides=windows.strides)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.concatenate: _concatenate,
    np.stack: _stack,
    np.split: _split,
    np.where: _where,
    np.tensordot: _convolution,
    np.dot: lambda value, x, y: x @ y if y.ndim == 2 else _unknown(value, "dot"),
    np.clip: lambda value, x, low, high: x.clip(low, high),
    sliding_window_view: lambda value, image, *size, **axes: Windows(value, image),
}
