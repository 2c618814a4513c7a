"""A quick way to call a graph.

Crossing into TensorFlow costs more per tensor than a small step costs in all. So the arrays travel
as one vector of each type, the results as one vector, and tf.function's own checks are skipped.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from backends.tensorflow.engine.runtime import Runtime, Tensor
from backends.tensorflow.engine.state import flatten
from zoo.seam import Array, Arrays

Call = Callable[[list[Array]], Arrays]
Groups = dict[np.dtype[Any], list[int]]  # which arrays travel together


def build(graph: Any, runtime: Runtime, examples: list[Array], xla: bool) -> Call:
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
        vector = execute(pack(arrays, groups)).numpy()
        return {name: vector[where].reshape(shape) for name, (where, shape) in places.items()}

    return call


def pack(arrays: Sequence[Array], groups: Groups) -> list[Array]:
    """Rates travel too: a graph would freeze a Python float, and be traced again for a new one."""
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


def _directly(traced: Any) -> Callable[[list[Array]], Tensor]:
    """By TensorFlow's private functions, or by its public call if they are gone."""
    try:
        from tensorflow.python.eager.context import context
        from tensorflow.python.eager.execute import execute
        from tensorflow.python.framework.ops import EagerTensor

        name, variables = traced.name, traced.captured_inputs
    except (ImportError, AttributeError):
        return lambda vectors: traced(*map(tf.constant, vectors))

    def call(vectors: list[Array], keep_alive: Any = traced) -> Tensor:
        inputs = [EagerTensor(x, "") for x in vectors] + variables
        return execute(name, 1, inputs, None, context())[0]

    return call
