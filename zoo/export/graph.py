"""ONNX operations as a web of Python objects, and the model that some outputs need of it."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from zoo.errors import ZooError
from zoo.seam import Array

OPSET = 17
ENCODER_OPSET = 18  # the oldest that PyTorch's exporter writes
_serials = itertools.count()


class Node:
    """One operation. An input is another node, or a constant array."""

    def __init__(self, op: str, *inputs: Node | Array, **attributes: Any) -> None:
        self.op, self.inputs, self.attributes = op, inputs, attributes
        self.serial = next(_serials)  # inputs exist first, so this is an order to run them in


class Unknown(Node):
    """A NumPy call with no translation. It is an error only if an output depends on it."""


class Subgraph(Node):
    """A whole model with one output, as a framework's exporter wrote it."""

    def __init__(self, model: onnx.ModelProto, *inputs: Node) -> None:
        super().__init__("encoder", *inputs)
        self.model = model


def element_type(dtype: np.dtype[Any]) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def described(name: str, example: Array, rows: str = "batch") -> onnx.ValueInfoProto:
    shape: list[str | int] = [rows, *example.shape[1:]]
    return helper.make_tensor_value_info(name, element_type(example.dtype), shape)


def _needed(outputs: list[Node]) -> list[Node]:
    found, waiting = set(), list(outputs)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += [x for x in node.inputs if isinstance(x, Node)]
    return sorted(found, key=lambda node: node.serial)


def build(
    inputs: dict[Node, onnx.ValueInfoProto], outputs: dict[Node, onnx.ValueInfoProto]
) -> onnx.ModelProto:
    names = {node: info.name for node, info in (inputs | outputs).items()}
    nodes = []
    constants: list[onnx.TensorProto] = []

    needed = _needed(list(outputs))
    opset = ENCODER_OPSET if any(isinstance(node, Subgraph) for node in needed) else OPSET

    def name_of(x: Node | Array) -> str:
        if isinstance(x, Node):
            return names[x]
        constants.append(numpy_helper.from_array(x, f"/constant{len(constants)}"))
        return str(constants[-1].name)

    for index, node in enumerate(needed):
        if isinstance(node, Unknown):
            raise ZooError(
                f"The policy uses NumPy's {node.op}, which has no ONNX translation here. "
                "Add one to zoo/export/tracing.py."
            )
        if node not in inputs:
            name = names.setdefault(node, f"/{node.op}{index}")
            given = [name_of(x) for x in node.inputs]
            if isinstance(node, Subgraph):
                inner = onnx.compose.add_prefix_graph(node.model.graph, f"{name}/")
                for outer, info in zip(given, inner.input, strict=True):
                    nodes.append(helper.make_node("Identity", [outer], [info.name]))
                nodes += [*inner.node, helper.make_node("Identity", [inner.output[0].name], [name])]
                constants += inner.initializer
                continue
            attributes = dict(node.attributes)
            if opset >= 18 and "axes" in attributes:  # a reduction takes them as an input there
                given.append(name_of(np.array(attributes.pop("axes"), np.int64)))
            nodes.append(helper.make_node(node.op, given, [name], **attributes))
    graph = helper.make_graph(
        nodes, "policy", list(inputs.values()), list(outputs.values()), constants
    )
    # The oldest file version that has these operations, so that older runtimes read it.
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])
