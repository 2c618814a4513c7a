"""Turns an update into a graph, and that into machine code. The equations stay where they are."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar, cast

import numpy as np
import tensorflow as tf

from backends.common import first_step
from backends.common.process import generators_kept, no_garbage_collection
from backends.tensorflow.engine import packing
from backends.tensorflow.engine.packing import Call
from backends.tensorflow.engine.runtime import Runtime, Tensor, Tensors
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


@contextmanager
def _unoptimized() -> Iterator[None]:
    """For a graph that runs once: Grappler's rewriting takes far longer than that run does."""
    optimizer, name = tf.config.optimizer, "disable_meta_optimizer"
    before = optimizer.get_experimental_options()[name]
    optimizer.set_experimental_options({name: True})
    try:
        yield
    finally:
        optimizer.set_experimental_options({name: before})


class Graphs:
    """Functions of tensors, as graphs over NumPy dictionaries. Each is traced once for a shape.

    A graph is called in the fastest way that builds and gives the plain result: compiled by XLA,
    else packed, else as any tf.function is. `memory` is every variable that a graph may change.
    """

    def __init__(self, runtime: Runtime, memory: Tensors) -> None:
        self.runtime, self.memory = runtime, memory
        self.calls: dict[tuple[Any, ...], Call] = {}
        self.several_devices = len(tf.config.list_logical_devices()) > 1
        self.xla = self.xla_failed = self.packing_failed = False

    def use_xla(self) -> None:
        if not self.xla and not self.xla_failed and can_compile():
            self.xla, self.calls = True, {}

    def run(
        self,
        key: Any,
        function: Callable[..., Tensors],
        *arguments: Mapping[str, Any],
        any_rows: bool = False,
        compilable: bool = False,
    ) -> Arrays:
        """With `any_rows`, one graph serves every size of batch. XLA gets only the `compilable`."""
        arrays = [np.asarray(x) for argument in arguments for x in argument.values()]
        shapes = [(None, *x.shape[1:]) if any_rows else x.shape for x in arrays]
        signature = (key, *map(tuple, arguments), *shapes, *[x.dtype for x in arrays])
        # XLA ignores a device that is named inside a function, so it is named around the call.
        with tf.device(self.runtime.device) if self.several_devices else nullcontext():
            if (call := self.calls.get(signature)) is None:
                specs = list(map(tf.TensorSpec, shapes, map(self.runtime.tensor_type, arrays)))
                with generators_kept(), no_garbage_collection():
                    graph = self._trace(function, [list(some) for some in arguments], specs)
                    call = self._fastest(graph, arrays, any_rows, compilable)
                self.calls[signature] = call
            return call(arrays)

    def _trace(
        self, function: Callable[..., Tensors], keys: list[list[str]], specs: list[tf.TensorSpec]
    ) -> Any:
        def flat_function(*tensors: Tensor) -> Tensors:
            given = iter(tensors)
            return function(*({key: next(given) for key in some} for some in keys))

        return tf.function(flat_function, autograph=False).get_concrete_function(*specs)

    def _fastest(self, graph: Any, examples: list[Array], any_rows: bool, compilable: bool) -> Call:
        def plain(arrays: list[Array]) -> Arrays:
            tensors = [tf.constant(np.asarray(x, self.runtime.tensor_type(x))) for x in arrays]
            return {name: np.asarray(x.numpy()) for name, x in graph(*tensors).items()}

        while (xla := self.xla and compilable) or not self.packing_failed:
            try:
                if any_rows:
                    fast = packing.build_unpacked(graph, self.runtime, examples)
                else:
                    with self._undone():
                        fast = packing.build(graph, self.runtime, examples, xla)
                self._check(fast, plain, examples)
                return fast
            except Exception as error:
                with self._undone():
                    plain(examples)  # if this raises too, the fault is not the fast path's
                self._give_up(error, xla)
        return plain

    def _give_up(self, error: Exception, xla: bool) -> None:
        if xla:
            self.xla, self.xla_failed, self.calls = False, True, {}
        else:
            self.packing_failed = True
        first_step.warn_of_fallback("XLA" if xla else "The packed call", error)

    def _check(self, fast: Call, plain: Call, examples: list[Array]) -> None:
        def trial(call: Call, state: Arrays, given: Arrays) -> Arrays:
            self._write(state)
            return call(list(given.values())) | self._read()

        inputs = {
            str(i): np.asarray(x, self.runtime.tensor_type(x)) for i, x in enumerate(examples)
        }
        with self._undone() as state:
            trials = functools.partial(trial, fast), functools.partial(trial, _unoptimized()(plain))
            first_step.check(*trials, state, inputs)

    @contextmanager
    def _undone(self) -> Iterator[Arrays]:
        before = self._read()
        try:
            yield before
        finally:
            self._write(before)

    def _read(self) -> Arrays:
        return {name: np.array(variable.numpy()) for name, variable in self.memory.items()}

    def _write(self, state: Arrays) -> None:
        for name, variable in self.memory.items():
            variable.assign(state[name], read_value=False)
