"""A traced policy (see `zoo.export.graph`) as an nn.Module, and as a .pt2 file."""

import io
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn
from torch.nn import functional

from backends.common.process import environment
from backends.torch.engine.native import SET_BY_INDUCTOR
from backends.torch.engine.own import seeded
from backends.torch.engine.runner import Runner
from zoo.errors import SpaceError
from zoo.export.graph import ELEMENTWISE, Graph, Node, fresh, nested
from zoo.seam import Array

RENAMED = {"power": "pow", "rint": "round", "equal": "eq"}
FUNCTIONS = {
    **{op: getattr(torch, RENAMED.get(op, op)) for op in (*ELEMENTWISE, "where", "matmul")},
    **{op: getattr(functional, op) for op in ("relu", "gelu", "silu", "elu")},
}
REDUCTIONS: dict[str, Any] = {"mean": torch.mean, "max": torch.amax, "sum": torch.sum}
BATCH_NORM_EPS = 1e-6  # smaller than any eps already included in `deviation`


def model(graph: Graph) -> nn.Module:
    """A GraphModule is plain PyTorch: it prints its own code, and pickles without this package."""
    builder, given = Builder(), {}

    def unpack(names: Any, x: Any) -> None:
        if isinstance(names, str):
            given[names] = x.to(_dtype(graph.inputs[names].dtype))
        else:
            for key, part in names.items() if isinstance(names, dict) else enumerate(names):
                unpack(part, x[key])

    arguments = [builder.record("placeholder", name) for name in graph.arguments]
    for names, argument in zip(graph.arguments.values(), arguments, strict=True):
        unpack(names, argument)
    builder.record("output", "output", nested(graph.result, graph.run(given, builder.step)))
    module = fx.GraphModule(builder.held, builder.code, "Policy")
    return module.eval().requires_grad_(False)


def write_pt2(graph: Graph, path: Path) -> None:
    for name in graph.inputs:  # torch.export.load pastes the keys, unescaped, into code
        if "'" in name or '"' in name:
            raise SpaceError(
                f"PyTorch cannot load a .pt2 file with a quotation mark in a key, as in {name!r}. "
                "Use agent.to_torch() or another format, or rename the key."
            )
    examples = {
        name: torch.zeros(2, *node.shape, dtype=_dtype(node.dtype))
        for name, node in graph.inputs.items()
    }
    batch, arguments = torch.export.Dim("batch"), tuple(graph.arguments.values())
    shapes = nested(arguments, {name: {0: batch} for name in examples})
    archive = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), environment(**SET_BY_INDUCTOR), seeded(0):
        program = torch.export.export(
            model(graph), nested(arguments, examples), dynamic_shapes=shapes
        )
        _make_portable(program)
        torch.export.save(program, archive, extra_files={"about.json": json.dumps(graph.about)})
    path.write_bytes(archive.getvalue())


def _make_portable(program: torch.export.ExportedProgram) -> None:
    """Drop source-file and class metadata, and the assertions that tie the program to the CPU."""
    for module in program.graph_module.modules():
        if isinstance(module, fx.GraphModule):
            for node in list(module.graph.nodes):
                if node.target is torch.ops.aten._assert_tensor_metadata.default:
                    module.graph.erase_node(node)
                for key in ("stack_trace", "nn_module_stack", "source_fn_stack", "from_node"):
                    node.meta.pop(key, None)
            module.recompile()


def _dtype(dtype: np.dtype[Any]) -> torch.dtype:
    return getattr(torch, dtype.name)


class Builder:
    """Builds `forward` by calling PyTorch on fx proxies. Constants are passed on as `Node`s."""

    def __init__(self) -> None:
        self.code = fx.Graph()
        self.tracer = fx.proxy.GraphAppendingTracer(self.code)
        self.held: dict[str, nn.Module | Tensor] = {}

    def record(self, kind: str, target: str, *inputs: Any) -> fx.Proxy:
        return self.tracer.create_proxy(kind, target, inputs, {})

    def hold(self, name: str, held: nn.Module | Tensor, *inputs: Any) -> Any:
        name = fresh(name, set(self.held))
        self.held[name] = held
        return self.record("get_attr" if isinstance(held, Tensor) else "call_module", name, *inputs)

    def buffer(self, value: Array) -> Any:
        return self.hold(f"constants.{len(self.held)}", torch.tensor(value.copy()))

    def layer(self, layer: nn.Module, weight: Node, x: Any, /, **values: Array) -> Any:
        """The layer is made on the meta device, so that it draws no random numbers."""
        state = {key: torch.tensor(value.copy()) for key, value in values.items()}
        layer.load_state_dict(state, assign=True)
        return self.hold(
            weight["name"].removesuffix(".weight") or f"layer{len(self.held)}", layer, x
        )

    def step(self, node: Node, *inputs: Any) -> Any:
        if node.op == "constant":
            return node
        if node.op in FUNCTIONS:
            operands = (self.buffer(x["value"]) if isinstance(x, Node) else x for x in inputs)
            return FUNCTIONS[node.op](*operands)
        x = inputs[0]
        match node.op:
            case "cast":
                return x.to(_dtype(node.dtype))
            case "reshape":
                return x.reshape(-1, *node.shape)
            case "transpose":
                return x.permute(*node["axes"])
            case "slice":
                return x.narrow(node["axis"], node["start"], node["stop"] - node["start"])
            case "take":
                return x[(*[slice(None)] * node["axis"], self.buffer(node["index"]))]
            case "concatenate":
                return torch.cat(inputs, node["axis"])
            case "argmax":
                return x.argmax(node["axis"])
            case "mean" | "max" | "sum":
                return REDUCTIONS[node.op](x, node["axis"], node["keepdims"])
            case "dense":
                return self.dense(*inputs)
            case "conv":
                return self.convolution(node["strides"], *inputs)
            case "layer_norm":
                return self.layer_norm(node["epsilon"], *inputs)
            case "batch_norm":
                return self.batch_norm(*inputs)
            case "encoder":
                return self.encoder(node, dict(zip(node["keys"], inputs, strict=True)))
        raise NotImplementedError(node.op)

    def dense(self, x: Any, kernel: Node, bias: Node | None = None) -> Any:
        layer = nn.Linear(kernel.shape[0], kernel.shape[1], bias is not None, device="meta")
        biases = {} if bias is None else {"bias": bias["value"]}
        return self.layer(layer, kernel, x, weight=kernel["value"].T, **biases)

    def convolution(self, strides: Any, x: Any, kernel: Node, bias: Node | None = None) -> Any:
        """The graph has channels last, and PyTorch has them first."""
        height, width, channels, filters = kernel.shape
        layer = nn.Conv2d(
            channels, filters, (height, width), strides, bias=bias is not None, device="meta"
        )
        weight = kernel["value"].transpose(3, 2, 0, 1)
        biases = {} if bias is None else {"bias": bias["value"]}
        result = self.layer(layer, kernel, x.permute(0, 3, 1, 2), weight=weight, **biases)
        return result.permute(0, 2, 3, 1)

    def layer_norm(self, epsilon: float, x: Any, scale: Node, shift: Node) -> Any:
        layer = nn.LayerNorm(scale.shape[0], epsilon, device="meta")
        return self.layer(layer, scale, x, weight=scale["value"], bias=shift["value"])

    def batch_norm(self, x: Any, deviation: Node, scale: Node, shift: Node) -> Any:
        return self.layer(
            nn.BatchNorm1d(scale.shape[0], BATCH_NORM_EPS, device="meta"),
            scale,
            x,
            weight=scale["value"],
            bias=shift["value"],
            running_mean=np.zeros_like(scale["value"]),
            running_var=deviation["value"] ** 2 - BATCH_NORM_EPS,
            num_batches_tracked=np.array(0),
        )

    def encoder(self, node: Node, obs: dict[str, Any]) -> Any:
        """A new instance of the user's module, which shares nothing with the agent's."""
        runner = Runner(node["runner"].blueprint, 1)
        runner.write(node["weights"])
        features = self.hold("encoder", runner.harness.module, runner.harness.inputs(obs))
        return features.to(_dtype(node.dtype))
