"""Turns a gradient step into machine code. The equations stay where they are."""

from collections.abc import Callable

import torch

from backends.torch.runtime import Tensors

Step = Callable[[Tensors, Tensors], Tensors]


def can_compile() -> bool:
    from torch._inductor.cpp_builder import get_cpp_compiler

    try:
        get_cpp_compiler()
    except RuntimeError:
        return False
    return True


def compiled(step: Step) -> Step:
    torch._dynamo.config.trace_autograd_ops = True
    return torch.compile(step, fullgraph=True, dynamic=False)
