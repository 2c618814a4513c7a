"""Calls a graph with low overhead.

The per-tensor cost of calling into TensorFlow outweighs a small step itself. So the inputs are
packed into one vector per dtype, the results into one vector, and tf.function's checks are skipped.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from backends.tensorflow.engine import xla_cache
from backends.tensorflow.engine.runtime import Runtime, Tensor
from backends.tensorflow.engine.state import flatten
from zoo.seam import Array, Arrays

Call = Callable[[list[Array]], Arrays]
Groups = dict[np.dtype[Any], list[int]]  # the indices of the arrays packed into each vector


def build(graph: Any, runtime: Runtime, examples: list[Array], xla: bool) -> Call:
    """With `xla` this may run the graph once, and the caller must undo its changes to the state."""
    groups: Groups = {}
    for index, x in enumerate(examples):
        dtype = np.dtype(np.int64) if x.dtype == bool else runtime.tensor_type(x)
        groups.setdefault(dtype, []).append(index)
    places: dict[str, tuple[slice, tuple[int, ...]]] = {}

    def packed(*vectors: Tensor) -> Tensor:
        results, end = graph(*unpack(vectors, groups, examples)), 0
        for name, x in results.items():
            start, end = end, end + x.shape.num_elements()
            places[name] = slice(start, end), tuple(x.shape)
        return flatten(list(results.values()))

    specs = [tf.TensorSpec(x.shape, x.dtype) for x in pack(examples, groups)]
    traced = tf.function(packed, jit_compile=xla, autograph=False).get_concrete_function(*specs)
    execute = _directly(traced)

    def call(arrays: list[Array]) -> Arrays:
        (vector,) = execute(pack(arrays, groups))
        return {name: vector[where].reshape(shape) for name, (where, shape) in places.items()}

    if xla and runtime.on_cpu:
        xla_cache.compile_through_cache(traced, lambda: call(examples))
    return call


def build_unpacked(graph: Any, runtime: Runtime, examples: list[Array]) -> Call:
    """Without packing, for a graph with a few large inputs of any batch size."""
    execute, types = _directly(graph), [runtime.tensor_type(x) for x in examples]
    names = sorted(graph.structured_outputs)  # the order that TensorFlow flattens them in

    def call(arrays: list[Array]) -> Arrays:
        return dict(zip(names, execute([*map(np.asarray, arrays, types)]), strict=True))

    return call


def pack(arrays: Sequence[Array], groups: Groups) -> list[Array]:
    """One vector per dtype. Rates are packed too: each new Python float would cause a retrace."""
    return [
        np.concatenate([arrays[i] for i in members], axis=None, dtype=dtype)
        for dtype, members in groups.items()
    ]


def unpack(vectors: Sequence[Tensor], groups: Groups, like: Sequence[Array]) -> list[Tensor]:
    tensors = {}
    for vector, members in zip(vectors, groups.values(), strict=True):
        pieces = tf.split(vector, [like[i].size for i in members])
        for i, piece in zip(members, pieces, strict=True):
            tensor = tf.reshape(piece, like[i].shape)
            tensors[i] = tf.cast(tensor, tf.bool) if like[i].dtype == bool else tensor
    return [tensors[i] for i in range(len(like))]


def _directly(traced: Any) -> Callable[[list[Array]], list[Array]]:
    """Run the graph through TensorFlow's private API, or by a normal call if that is missing."""
    try:
        from tensorflow.python.eager.context import context
        from tensorflow.python.eager.execute import execute
        from tensorflow.python.framework.ops import EagerTensor

        name, variables, outputs = traced.name, traced.captured_inputs, len(traced.outputs)
    except (ImportError, AttributeError):
        return lambda arrays: [
            x.numpy() for x in tf.nest.flatten(traced(*map(tf.constant, arrays)))
        ]

    def call(arrays: list[Array], keep_alive: Any = traced) -> list[Array]:
        inputs = [EagerTensor(x, "") for x in arrays] + variables
        return [x.numpy() for x in execute(name, outputs, inputs, None, context())]

    return call
