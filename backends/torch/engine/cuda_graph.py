"""On a GPU, kernel launches dominate a step's time, so record a CUDA graph and replay it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from backends.torch.engine.runtime import Tensors


def build(step: Callable[..., list[Tensor]], slots: list[Tensor]) -> Callable[..., Any]:
    warm_up = torch.cuda.Stream()
    warm_up.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(warm_up):
        for _ in range(3):
            step(*slots)
    torch.cuda.current_stream().wait_stream(warm_up)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = step(*slots)

    def replay(inputs: list[Tensor]) -> list[Tensor]:
        copy_all(slots, inputs)
        graph.replay()
        return [output.clone() for output in outputs]

    return replay


def replayed(function: Callable[[Tensors], Tensors], example: Tensors) -> Callable[..., Tensors]:
    """A function that changes no state, as a graph for inputs with the example's shapes."""
    keys, names = list(example), list(function(example))

    def step(*inputs: Tensor) -> list[Tensor]:
        return list(function(dict(zip(keys, inputs, strict=True))).values())

    replay = build(step, [x.clone() for x in example.values()])
    return lambda given: dict(zip(names, replay([given[key] for key in keys]), strict=True))


def copy_all(slots: list[Tensor], inputs: list[Tensor]) -> None:
    if hasattr(torch, "_foreach_copy_"):  # private, but one launch for all
        torch._foreach_copy_(slots, inputs)
    else:
        for slot, x in zip(slots, inputs, strict=True):
            slot.copy_(x)
