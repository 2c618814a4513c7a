"""Turns an update into a graph, and that into machine code. The equations stay where they are."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import tensorflow as tf

Function = TypeVar("Function", bound=Callable[..., Any])


def can_compile() -> bool:
    return bool(tf.test.is_built_with_xla())


def control_flow(function: Function) -> Function:
    """Marks a function whose `if`, `for` or `while` depends on a tensor, for AutoGraph to rewrite.

    tf.function would rewrite every function that it meets, which doubles the time to trace.
    """
    convert = functools.cache(lambda: tf.autograph.to_graph(function, recursive=False))
    return cast(Function, functools.wraps(function)(lambda *arguments: convert()(*arguments)))


def compiled(function: Callable[..., Any], device: str, xla: bool) -> Callable[..., Any]:
    def placed(*arguments: Any) -> Any:
        with tf.device(device):
            return function(*arguments)

    return tf.function(placed, jit_compile=xla, autograph=False)
