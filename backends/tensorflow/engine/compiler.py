"""Turns an update into a graph, and that into machine code. The equations stay where they are."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

import numpy as np
import tensorflow as tf
from tensorflow.python.eager.context import context
from tensorflow.python.eager.execute import execute

from backends.tensorflow.engine.runtime import Runtime, Tensor, Tensors
from backends.tensorflow.engine.state import flatten
from zoo.seam import Array, Arrays

Function = TypeVar("Function", bound=Callable[..., Any])


def can_compile() -> bool:
    return bool(tf.test.is_built_with_xla())


def control_flow(function: Function) -> Function:
    """Marks a function whose `if`, `for` or `while` depends on a tensor, for AutoGraph to rewrite.

    tf.function would rewrite every function that it meets, which doubles the time to trace.
    """
    convert = functools.cache(lambda: tf.autograph.to_graph(function, recursive=False))
    return cast(Function, functools.wraps(function)(lambda *arguments: convert()(*arguments)))


class Compiled:
    """`function` as a graph over NumPy dictionaries, traced once for each set of shapes.

    Crossing into TensorFlow costs more per tensor than a small step costs in all. So the arrays
    travel as one vector of each type, the results as one vector, and the traced function is called
    without tf.function's search for it.
    """

    def __init__(self, function: Callable[..., Tensors], runtime: Runtime, xla: bool) -> None:
        self.function, self.runtime, self.xla = function, runtime, xla
        self.traces: dict[tuple[Any, ...], Callable[[list[Array]], Arrays]] = {}

    def __call__(self, *arguments: Mapping[str, Any]) -> Arrays:
        arrays = [np.asarray(x) for argument in arguments for x in argument.values()]
        signature = (*map(tuple, arguments), *[x.shape for x in arrays])
        if signature not in self.traces:
            self.traces[signature] = self._build([list(a) for a in arguments], arrays)
        return self.traces[signature](arrays)

    def _build(
        self, keys: list[list[str]], examples: list[Array]
    ) -> Callable[[list[Array]], Arrays]:
        runtime = self.runtime
        groups = runtime.by_type(examples)
        outputs: dict[str, tuple[slice, tuple[int, ...]]] = {}

        def flat_function(*vectors: Tensor) -> Tensor:
            with tf.device(runtime.device):
                given = iter(runtime.unpack(vectors, groups, examples))
                results = self.function(*({key: next(given) for key in some} for some in keys))
                end = 0
                for name, x in results.items():
                    start, end = end, end + x.shape.num_elements()
                    outputs[name] = slice(start, end), tuple(x.shape)
                return flatten(list(results.values()))

        graph = tf.function(flat_function, jit_compile=self.xla, autograph=False)
        traced = graph.get_concrete_function(*runtime.pack(examples, groups))
        name, variables = traced.name, traced.captured_inputs

        def call(arrays: list[Array], keep_alive: Any = traced) -> Arrays:
            inputs = runtime.pack(arrays, groups) + variables
            vector = execute(name, 1, inputs, None, context())[0].numpy()
            return {key: vector[where].reshape(shape) for key, (where, shape) in outputs.items()}

        return call
