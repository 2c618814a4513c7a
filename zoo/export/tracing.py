"""An array that records the NumPy calls made on it as ONNX operations.

It carries an example's value, so NumPy itself decides every shape and dtype. Axis 0 is the batch,
and must stay so. Anything computed from the weights alone is a plain array: a constant.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.lib.stride_tricks import sliding_window_view

from zoo.errors import ZooError
from zoo.export.encoder import encoder_model
from zoo.export.graph import Node, Subgraph, Unknown, element_type
from zoo.seam import Array, Arrays, EncoderRunner

UFUNCS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "matmul": "MatMul",
    "maximum": "Max",
    "minimum": "Min",
    "negative": "Neg",
    "absolute": "Abs",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
    "tanh": "Tanh",
    "rint": "Round",
    "equal": "Equal",
    "less": "Less",
    "greater": "Greater",
    "logical_or": "Or",
    "logical_and": "And",
}


class Traced(NDArrayOperatorsMixin):
    def __init__(self, value: Array, node: Node) -> None:
        self.value, self.node = value, node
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
        if method != "__call__" or keywords or name not in (*UFUNCS, "erf"):
            return Traced(value, Unknown(name))
        if name == "erf":  # many runtimes have it in float32 only
            node = Node("Erf", _as(inputs[0], np.float32))
            return Traced(value.astype(np.float32), node).astype(value.dtype)
        dtype = np.result_type(*given) if value.dtype == bool else value.dtype
        result = Traced(value, Node(UFUNCS[name], *(_as(x, dtype) for x in inputs)))
        return result.astype(out[0].dtype) if out else result

    def __array_function__(self, function: Any, types: Any, given: Any, keywords: Any) -> Any:
        plain = {key: _values(x) for key, x in keywords.items()}
        value = function(*_values(given), **plain)
        if function is sliding_window_view:
            return Windows(value, given[0])
        rule = FUNCTIONS.get(function)
        node = rule(value, *given, **keywords) if rule else None
        return Traced(value, node or Unknown(function.__name__))

    def __getitem__(self, key: Any) -> Traced:
        value, keys = self.value[_values(key)], key if isinstance(key, tuple) else (key,)
        picks = [k for k in keys if k is not None]
        if (
            not _is_whole(keys[0])
            or any(isinstance(k, Traced) or k is ... for k in picks)
            or sum(not isinstance(k, slice) for k in picks) > 1
        ):
            return Traced(value, Unknown("indexing of this kind"))
        node = self.node
        for axis, pick in enumerate(picks):
            if not _is_whole(pick):
                node = Node("Gather", node, np.arange(self.shape[axis])[pick].ravel(), axis=axis)
        return Traced(value, _reshape(node, value.shape[1:]))

    def astype(self, dtype: Any, copy: bool = True) -> Traced:
        if np.dtype(dtype) == self.dtype:
            return self
        return Traced(self.value.astype(dtype), Node("Cast", self.node, to=element_type(dtype)))

    def reshape(self, *shape: Any) -> Traced:
        value = self.value.reshape(*shape)
        if value.shape[:1] != self.shape[:1]:
            return Traced(value, Unknown("reshape across the batch"))
        same = value.shape == self.shape
        return self if same else Traced(value, _reshape(self.node, value.shape[1:]))

    def transpose(self, *axes: int) -> Traced:
        return Traced(self.value.transpose(*axes), Node("Transpose", self.node, perm=axes))

    def argmax(self, axis: int) -> Traced:
        return Traced(self.value.argmax(axis), Node("ArgMax", self.node, axis=axis, keepdims=0))

    def mean(self, axis: int, keepdims: bool = False) -> Traced:
        node = Node("ReduceMean", self.node, axes=[axis], keepdims=int(keepdims))
        return Traced(self.value.mean(axis, keepdims=keepdims), node)

    def max(self, axis: int, keepdims: bool = False) -> Traced:
        node = Node("ReduceMax", self.node, axes=[axis], keepdims=int(keepdims))
        return Traced(self.value.max(axis, keepdims=keepdims), node)

    def sum(self, axis: int, keepdims: bool = False) -> Traced:
        value = self.value.sum(axis, keepdims=keepdims)
        given = _as(self, value.dtype), np.array([axis])
        return Traced(value, Node("ReduceSum", *given, keepdims=int(keepdims)))

    def clip(self, low: Any, high: Any) -> Any:
        return np.minimum(np.maximum(self, low), high)

    @staticmethod
    def through_encoder(runner: EncoderRunner, weights: Arrays, obs: dict[str, Traced]) -> Traced:
        """The features of the user's own encoder. Runtimes have most layers in float32 only."""
        model, features = encoder_model(runner, weights)
        read = [obs[info.name] for info in model.graph.input]
        inputs = [x.astype(np.float32) if x.dtype.kind == "f" else x for x in read]
        rows = np.ones((len(inputs[0]), features.shape[1]), np.float32)
        return Traced(rows, Subgraph(model, *(x.node for x in inputs))).astype(features.dtype)


class Windows(Traced):
    """An image's sliding windows. They are never built: with `tensordot` they are a convolution."""

    def __init__(self, value: Array, image: Traced, strides: Sequence[int] = (1, 1)) -> None:
        super().__init__(value, Unknown("sliding_window_view, outside a convolution"))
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


def _values(x: Any) -> Any:
    if isinstance(x, tuple | list):
        return type(x)(map(_values, x))
    return x.value if isinstance(x, Traced) else x


def _as(x: Any, dtype: Any) -> Node | Array:
    """ONNX never promotes a type by itself."""
    return x.astype(dtype).node if isinstance(x, Traced) else np.asarray(x, dtype)


def _is_whole(key: Any) -> bool:
    return isinstance(key, slice) and key == slice(None)


def _reshape(x: Node | Array, row: Sequence[int]) -> Node:
    return Node("Reshape", x, np.array([-1, *row], np.int64))


def _concatenate(value: Array, parts: Sequence[Any], axis: int = 0) -> Node:
    return Node("Concat", *(_as(x, value.dtype) for x in parts), axis=axis)


def _stack(value: Array, parts: Sequence[Any], axis: int = 0) -> Node:
    taller = [Node("Unsqueeze", _as(x, value.dtype), np.array([axis])) for x in parts]
    return Node("Concat", *taller, axis=axis)


def _where(value: Array, condition: Any, yes: Any, no: Any) -> Node:
    return Node("Where", _as(condition, bool), _as(yes, value.dtype), _as(no, value.dtype))


def _convolution(value: Array, windows: Any, kernel: Array, axes: Any) -> Node | None:
    if not isinstance(windows, Windows) or axes != ((4, 5, 3), (0, 1, 2)):
        return None
    x = _as(windows.image, value.dtype)
    if value.dtype == np.float32:
        x = Node("Transpose", x, perm=(0, 3, 1, 2))
        x = Node("Conv", x, kernel.transpose(3, 2, 0, 1), strides=windows.strides)
        return Node("Transpose", x, perm=(0, 2, 3, 1))
    # ONNX Runtime has no float64 Conv: gather the patches, and multiply.
    for axis in (2, 1):
        starts = np.arange(value.shape[axis]) * windows.strides[axis - 1]
        x = Node("Gather", x, starts[:, None] + np.arange(kernel.shape[axis - 1]), axis=axis)
    size = math.prod(kernel.shape[:3])
    patches = _reshape(Node("Transpose", x, perm=(0, 1, 3, 2, 4, 5)), (*value.shape[1:3], size))
    return Node("MatMul", patches, kernel.reshape(size, -1))


FUNCTIONS: dict[Any, Callable[..., Node | None]] = {
    np.concatenate: _concatenate,
    np.stack: _stack,
    np.where: _where,
    np.tensordot: _convolution,
    np.clip: lambda value, x, low, high: x.clip(low, high).node,
}
