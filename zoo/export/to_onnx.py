"""A traced policy as an ONNX model."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from zoo.export.encoder import ENCODER_OPSET, encoder_model
from zoo.export.graph import Graph, Node
from zoo.seam import Array

OPSET = 17
SAME = {  # the operations that take the same inputs in ONNX, and no attributes
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "matmul": "MatMul",
    "maximum": "Max",
    "minimum": "Min",
    "negative": "Neg",
    "absolute": "Abs",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
    "tanh": "Tanh",
    "rint": "Round",
    "equal": "Equal",
    "less": "Less",
    "greater": "Greater",
    "logical_or": "Or",
    "logical_and": "And",
    "where": "Where",
}
Value = str | Array  # the name of a result, or a constant


def write_onnx(graph: Graph, path: Path) -> None:
    has_encoder = any(node.op == "encoder" for node in graph.nodes())
    writer = Writer(ENCODER_OPSET if has_encoder else OPSET)
    for name, result in graph.run({name: name for name in graph.inputs}, writer.step).items():
        writer.nodes.append(helper.make_node("Identity", [result], [name]))
    inputs, outputs = (
        [_described(name, node) for name, node in ends.items()]
        for ends in (graph.inputs, graph.outputs)
    )
    # The oldest file version that has these operations, so that older runtimes read it.
    model = helper.make_model_gen_version(
        helper.make_graph(writer.nodes, "policy", inputs, outputs, writer.constants),
        opset_imports=[helper.make_opsetid("", writer.opset)],
    )
    model.producer_name, model.producer_version = "parity-zoo", graph.about["version"]
    helper.set_model_props(model, graph.about)
    onnx.checker.check_model(model, full_check=True)
    path.write_bytes(model.SerializeToString())


def _element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _described(name: str, node: Node) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _element_type(node.dtype), ["batch", *node.shape])


class Writer:
    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def step(self, node: Node, *inputs: Any) -> Value:
        if node.op == "constant":
            return node["value"]
        if node.op in SAME:
            return self.add(SAME[node.op], *inputs)
        x = inputs[0]
        match node.op:
            case "cast":
                return self.cast(x, node.dtype)
            case "erf":  # many runtimes have it in float32 only
                return self.cast(self.add("Erf", self.cast(x, np.float32)), node.dtype)
            case "reshape":
                return self.reshape(x, node.shape)
            case "transpose":
                return self.add("Transpose", x, perm=node["axes"])
            case "slice":
                bounds = (np.array([node[key]], np.int64) for key in ("start", "stop", "axis"))
                return self.add("Slice", x, *bounds)
            case "take":
                return self.add("Gather", x, node["index"], axis=node["axis"])
            case "concatenate":
                return self.add("Concat", *inputs, axis=node["axis"])
            case "argmax":
                return self.add("ArgMax", x, axis=node["axis"], keepdims=0)
            case "mean" | "max" | "sum":
                op, axes, keep = f"Reduce{node.op.title()}", [node["axis"]], int(node["keepdims"])
                if self.opset >= 18 or node.op == "sum":  # these take the axes as an input
                    return self.add(op, x, np.array(axes, np.int64), keepdims=keep)
                return self.add(op, x, axes=axes, keepdims=keep)
            case "conv":
                return self.convolution(node, *inputs)
            case "encoder":
                return self.encoder(node, dict(zip(node["keys"], inputs, strict=True)))
        raise NotImplementedError(node.op)

    def add(self, op: str, *inputs: Value, **attributes: Any) -> str:
        name = f"/{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, [*map(self.name_of, inputs)], [name], **attributes))
        return name

    def name_of(self, x: Value) -> str:
        if isinstance(x, str):
            return x
        self.constants.append(numpy_helper.from_array(x, f"/constant{len(self.constants)}"))
        return str(self.constants[-1].name)

    def cast(self, x: str, dtype: Any) -> str:
        return self.add("Cast", x, to=_element_type(dtype))

    def reshape(self, x: str, row: tuple[int, ...]) -> str:
        return self.add("Reshape", x, np.array([-1, *row], np.int64))

    def convolution(self, node: Node, x: str, kernel: Array) -> str:
        if node.dtype == np.float32:
            x = self.add("Transpose", x, perm=(0, 3, 1, 2))
            x = self.add("Conv", x, kernel.transpose(3, 2, 0, 1), strides=node["strides"])
            return self.add("Transpose", x, perm=(0, 2, 3, 1))
        # ONNX Runtime has no float64 Conv: gather the patches, and multiply.
        for side in (1, 0):
            starts = np.arange(node.shape[side]) * node["strides"][side]
            index = starts[:, None] + np.arange(kernel.shape[side])
            x = self.add("Gather", x, index, axis=side + 1)
        size = math.prod(kernel.shape[:3])
        x = self.add("Transpose", x, perm=(0, 1, 3, 2, 4, 5))
        patches = self.reshape(x, (*node.shape[:2], size))
        return self.add("MatMul", patches, kernel.reshape(size, -1))

    def encoder(self, node: Node, obs: dict[str, str]) -> str:
        """Inline the user's encoder in float32, since runtimes have most layers only in that."""
        model, prefix = encoder_model(node["runner"], node["weights"]), f"/own{len(self.nodes)}/"
        inner = onnx.compose.add_prefix_graph(model.graph, prefix)
        for key, info in zip((x.name for x in model.graph.input), inner.input, strict=True):
            dtype = info.type.tensor_type.elem_type
            self.nodes.append(helper.make_node("Cast", [obs[key]], [info.name], to=dtype))
        self.nodes += inner.node
        self.constants += inner.initializer
        return self.cast(inner.output[0].name, node.dtype)
