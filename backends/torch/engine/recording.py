"""Records every operation of a step, including its backward pass and Adam, as one graph.

The graph's text fully describes the computation, even for user code, so it is the cache key.
PyTorch's own tracers would work, but importing them takes seconds.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten


@dataclass
class Recording:
    graph: fx.Graph  # its arguments are the inputs, then the state
    inputs: list[Tensor]
    state: list[Tensor]  # each storage that the step uses besides its inputs, such as weights

    def text(self) -> str:
        return f"{[(x.shape, x.dtype) for x in (*self.inputs, *self.state)]}\n{self.graph}"


def record(step: Callable[..., Sequence[Tensor]], inputs: list[Tensor]) -> Recording:
    """Record the step by running it, so its side effects do happen."""
    with _Recorder(inputs) as recorder:
        outputs = [x.clone() for x in step(*inputs)]  # so that none is a view of an input
    recorder.graph.output([recorder.node(x) for x in outputs])
    return Recording(recorder.graph, inputs, [block for _, block in recorder.blocks.values()])


class _Recorder(TorchDispatchMode):
    def __init__(self, inputs: list[Tensor]) -> None:
        super().__init__()
        self.graph = fx.Graph()
        self.nodes: dict[int, tuple[fx.Node, Tensor]] = {}  # holding a tensor keeps its id unique
        self.blocks: dict[int, tuple[fx.Node, Tensor]] = {}
        self.computed: set[int] = set()  # storages of the inputs and of all computed tensors
        for index, x in enumerate(inputs):
            self.last_input = self.graph.placeholder(f"input_{index}")
            self.note(x, self.last_input)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # otherwise PyTorch imports Dynamo just to disable it

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if _reads_values(op, args):
            raise NotImplementedError(f"what follows {op} depends on a tensor's values")
        if op is aten.lift_fresh.default:  # a new constant, which the step is free to change
            op = aten.clone.default
        arguments: Any = fx.node.map_aggregate((args, kwargs or {}), self.node)
        result = op(*args, **kwargs or {})
        self.note(result, self.graph.call_function(op, *arguments))
        return result

    def note(self, result: Any, node: fx.Node) -> None:
        if isinstance(result, Tensor):
            self.nodes[id(result)] = node, result
            self.computed.add(_memory(result))
        elif isinstance(result, tuple | list):
            for index, x in enumerate(result):
                self.note(x, self.graph.call_function(operator.getitem, (node, index)))

    def node(self, x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x
        return self.nodes[id(x)][0] if id(x) in self.nodes else self.view_of_state(x)

    def view_of_state(self, x: Tensor) -> fx.Node:
        """The node for a state tensor such as a weight. Tensors sharing storage are one input."""
        if _memory(x) not in self.blocks:
            if _memory(x) in self.computed:
                raise NotImplementedError("a tensor was made from another outside PyTorch")
            with self.graph.inserting_after(self.last_input):
                self.last_input = self.graph.placeholder(f"state_{len(self.blocks)}")
            self.blocks[_memory(x)] = self.last_input, x.new_empty(0).set_(x.untyped_storage())
        block, start, call = (
            self.blocks[_memory(x)][0],
            x.storage_offset(),
            self.graph.call_function,
        )
        if not x.is_contiguous():
            return call(aten.as_strided.default, (block, list(x.shape), list(x.stride()), start))
        piece = call(aten.slice.Tensor, (block, 0, start, start + x.numel()))
        return call(aten.view.default, (piece, list(x.shape)))


def _memory(x: Tensor) -> int:
    return x.untyped_storage()._cdata


def _reads_values(op: Any, args: Any) -> bool:
    """Whether the op returns a Python number, or a tensor whose shape depends on the data."""
    if op is aten.index.Tensor:
        return any(x is not None and x.dtype in (torch.bool, torch.uint8) for x in args[1])
    return torch.Tag.data_dependent_output in op.tags or torch.Tag.dynamic_output_shape in op.tags
