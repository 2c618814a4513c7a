"""Finds whole layers in a traced policy, so that a framework can use its own.

    dense, conv (strides)             x, the kernel, and the bias if there is one
    layer_norm (epsilon)              x, the scale and the shift
    batch_norm                        x already centred, its deviation, the scale and the shift
    relu, gelu, silu, elu             x

A pattern is the spec's own code, traced, so it follows any change to that code. What no pattern
matches stays as plain operations, which give the same result.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from zoo.export.graph import Graph, Node
from zoo.export.tracing import Traced
from zoo.specs.layers import NORM_EPS, LayerNorm
from zoo.specs.networks import ACTIVATIONS


class Pattern:
    """The traced graph of a function of x and some vectors."""

    def __init__(self, op: str, function: Callable[..., Any], vectors: int = 0, **attributes: Any):
        x, self.vectors = Traced(np.ones((2, 3)), "input"), [np.ones(3) for _ in range(vectors)]
        self.op, self.attributes, self.result = op, attributes, function(x, *self.vectors).node

    def operands(self, node: Node) -> list[Node] | None:
        """The nodes that match x and each vector, if `node` is this function's result."""
        found: dict[int, Node] = {}

        def matches(wanted: Node, node: Node) -> bool:
            if wanted.op == "input":
                return node.op != "constant" and found.setdefault(0, node) is node
            if wanted.op != node.op:
                return False
            if wanted.op != "constant":
                same = wanted.attributes == node.attributes
                return same and all(map(matches, wanted.inputs, node.inputs))
            for index, vector in enumerate(self.vectors, 1):
                if wanted["value"] is vector:
                    found[index] = node
                    return True
            return np.array_equal(wanted["value"].astype(node.dtype), node["value"])

        if not matches(self.result, node):
            return None
        x, *vectors = (found[index] for index in sorted(found))
        return [x, *vectors] if all(each.shape == x.shape for each in vectors) else None


def _patterns() -> list[Pattern]:
    norm = LayerNorm("norm", 3)

    def layer_norm(x: Any, scale: Any, shift: Any) -> Any:
        return norm({norm.weight: scale, norm.bias: shift}, x)

    return [
        Pattern("layer_norm", layer_norm, 2, epsilon=NORM_EPS),
        # The mean is subtracted outside: Keras would fold it into the shift and lose precision.
        Pattern("batch_norm", lambda x, deviation, scale, shift: x / deviation * scale + shift, 3),
        *(Pattern(name, ACTIVATIONS[name]) for name in ("relu", "gelu", "silu", "elu")),
    ]


def with_layers(graph: Graph) -> Graph:
    patterns = _patterns()

    def rule(node: Node, new: dict[Node, Node]) -> Node:
        for pattern in patterns:
            if operands := pattern.operands(node):
                inputs = [new[x] for x in operands]
                return Node(pattern.op, inputs, node.shape, node.dtype, **pattern.attributes)
        inputs = [new[x] for x in node.inputs]
        if node.op == "matmul" and inputs[1].op == "constant" and len(inputs[1].shape) == 2:
            return Node("dense", inputs, node.shape, node.dtype)
        if node.op == "add":
            layer, bias = inputs
            lacks_bias = layer.op in ("dense", "conv") and len(layer.inputs) == 2
            if lacks_bias and bias.op == "constant" and bias.shape == layer.shape[-1:]:
                return layer.on([*layer.inputs, bias])
        return node.on(inputs)

    return graph.rewritten(rule)
