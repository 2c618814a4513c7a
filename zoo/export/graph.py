"""A policy as a list of array operations, which every format is translated from.

Axis 0 is the batch in every node but a constant, and may have any size. The operations:

    input, constant (value, and the weight's name if it is one)
    those in ELEMENTWISE, and where         NumPy's functions, on operands of one dtype
    cast, reshape                           to the node's own dtype and shape
    transpose (axes), slice (axis, start, stop), take (axis, index), concatenate (axis)
    argmax (axis), and mean, max, sum (axis, keepdims)
    matmul, conv (strides)                  with a kernel [in, out] or [H, W, in, out]
    encoder (runner, weights, keys)         the user's own, on the encoded observation's `keys`

`zoo.export.layers` replaces some of them by whole layers.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zoo.seam import Array

ELEMENTWISE = (
    *("add", "subtract", "multiply", "divide", "power", "maximum", "minimum"),
    *("negative", "absolute", "sqrt", "exp", "log", "tanh", "erf", "rint"),
    *("equal", "less", "greater", "logical_or", "logical_and"),
)
_serials = itertools.count()


class Node:
    """One operation. `shape` leaves out the batch."""

    def __init__(
        self, op: str, inputs: Iterable[Node], shape: Iterable[int], dtype: Any, **attributes: Any
    ) -> None:
        self.op, self.inputs, self.attributes = op, tuple(inputs), attributes
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self.serial = next(_serials)  # inputs are created first: a topological order

    def __getitem__(self, attribute: str) -> Any:
        return self.attributes[attribute]

    def on(self, inputs: Iterable[Node], dtype: Any = None) -> Node:
        """The same operation on other inputs."""
        return Node(self.op, inputs, self.shape, dtype or self.dtype, **self.attributes)


def constant(value: Array, name: str = "") -> Node:
    return Node("constant", (), value.shape, value.dtype, value=value, name=name)


@dataclass(frozen=True)
class Graph:
    inputs: dict[str, Node]
    outputs: dict[str, Node]
    arguments: dict[str, Any]  # obs, action_mask and state: the inputs' names, nested as they are
    result: Any  # the outputs' names, nested likewise
    about: dict[str, str]  # for the formats that hold metadata

    def nodes(self) -> list[Node]:
        """The inputs and every node that the outputs depend on, in topological order."""
        found, waiting = set(), [*self.inputs.values(), *self.outputs.values()]
        while waiting:
            if (node := waiting.pop()) not in found:
                found.add(node)
                waiting += node.inputs
        return sorted(found, key=lambda node: node.serial)

    def run(self, given: dict[str, Any], step: Callable[..., Any]) -> dict[str, Any]:
        """Evaluate the graph. `step(node, *inputs)` gives a node's result, of any type."""
        results = {node: given[name] for name, node in self.inputs.items()}
        for node in self.nodes():
            if node not in results:
                results[node] = step(node, *(results[x] for x in node.inputs))
        return {name: results[node] for name, node in self.outputs.items()}

    def rewritten(self, rule: Callable[[Node, dict[Node, Node]], Node]) -> Graph:
        """A new graph. `rule` gets each node and the replacements so far, and returns its own."""
        new: dict[Node, Node] = {}
        for node in self.nodes():
            new[node] = rule(node, new)
        inputs = {name: new[node] for name, node in self.inputs.items()}
        outputs = {name: new[node] for name, node in self.outputs.items()}
        return replace(self, inputs=inputs, outputs=outputs)


def nested(names: Any, values: dict[str, Any]) -> Any:
    """The dictionaries and tuples of `names`, with a value in place of each name."""
    if isinstance(names, dict):
        return {key: nested(part, values) for key, part in names.items()}
    if isinstance(names, tuple):
        return tuple(nested(part, values) for part in names)
    return values[names]


def fresh(name: str, taken: set[str]) -> str:
    """Make the name unique with trailing underscores, and add it to `taken`."""
    while name in taken:
        name += "_"
    taken.add(name)
    return name
