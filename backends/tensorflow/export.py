"""A traced policy (see `zoo.export.graph`) as a keras.Model, and in TensorFlow's three formats.

The model is functional, and made of Keras's own layers and operations, so it loads in safe mode.
"""

import errno
import io
import keyword
import logging
import math
import re
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

from backends.common.process import attribute
from backends.tensorflow.engine.runner import CPU, Runner
from backends.tensorflow.engine.runtime import configure
from backends.tensorflow.engine.unwrapping import check_built_in, unwrapped
from zoo.errors import ZooError
from zoo.export.failure import first_line
from zoo.export.graph import ELEMENTWISE, Graph, Node, fresh
from zoo.seam import Array

RENAMED = {"rint": "round"}
FUNCTIONS = {
    **{op: getattr(ops, RENAMED.get(op, op)) for op in (*ELEMENTWISE, "where", "matmul")},
    **{op: getattr(ops, op) for op in ("relu", "silu", "elu")},
    "gelu": partial(ops.gelu, approximate=False),
}
# A divisor below this is the standard deviation of a value that was always 0. It is replaced, since
# Keras's other backends would round it to 0.
NEXT_TO_ZERO = np.float64(1e-90)
BATCH_NORM_EPS = 1e-6  # smaller than any eps already included in `deviation`


def model(graph: Graph, unwrap_encoder: bool = False) -> keras.Model:
    """A single input or output is a bare tensor. Several are a dictionary, keyed by name."""
    configure(1)
    builder = Builder(unwrap_encoder)
    inputs = {
        name: keras.Input(node.shape, dtype=node.dtype.name, name=builder.input_name(name))
        for name, node in graph.inputs.items()
    }
    names = {name: builder.name(name) for name in graph.outputs}
    outputs = {
        name: layers.Identity(name=names[name], autocast=False)(x)
        for name, x in graph.run(inputs, builder.step).items()
    }
    with warnings.catch_warnings(action="ignore"):  # a key may not be a valid layer name
        return keras.Model(_alone(inputs), _alone(outputs), name="policy")


def write_keras(graph: Graph, path: Path) -> None:
    with _quietly_on_the_cpu(), TemporaryDirectory() as folder:
        file = Path(folder, "policy.keras")  # Keras writes to no other suffix
        if any(node.op == "encoder" for node in graph.nodes()):
            _save_with_encoder(graph, file)
        else:
            model(graph).save(file)
        shutil.copyfile(file, path)


def write_savedmodel(graph: Graph, path: Path, with_serve: bool = True) -> None:
    """`serve` takes the Keras model's inputs. The default signature takes named arguments."""
    with _quietly_on_the_cpu():
        policy, archive = model(graph), keras.export.ExportArchive()
        taken = {"self", *keyword.kwlist}
        keys = {name: fresh(_identifier(name), taken) for name in [*graph.inputs, *graph.outputs]}
        specs = {
            name: tf.TensorSpec([None, *node.shape], node.dtype, keys[name])
            for name, node in graph.inputs.items()
        }

        def signature(*inputs: Any) -> dict[str, Any]:
            found = policy(_alone(dict(zip(specs, inputs, strict=True))), training=False)
            return {keys[x]: found[x] if isinstance(found, dict) else found for x in graph.outputs}

        archive.track(policy)
        archive.add_endpoint("serving_default", signature, list(specs.values()))
        if with_serve:
            archive.add_endpoint("serve", lambda x: policy(x, training=False), [_alone(specs)])
        try:
            archive.write_out(str(path), verbose=False)
        except tf.errors.OpError as error:
            raise OSError(errno.EIO, error.message) from error


def write_tflite(graph: Graph, path: Path) -> None:
    """Keras's own LiteRT export may use TensorFlow's operations, which LiteRT alone cannot run."""
    with TemporaryDirectory() as folder:
        write_savedmodel(graph, Path(folder), with_serve=False)
        with _quietly_on_the_cpu():
            path.write_bytes(tf.lite.TFLiteConverter.from_saved_model(folder).convert())


def _save_with_encoder(graph: Graph, file: Path) -> None:
    try:
        policy = model(graph, unwrap_encoder=True)
        check_built_in(policy)
        policy.save(file)
        zeros = {name: np.zeros((2, *x.shape), x.dtype) for name, x in graph.inputs.items()}
        keras.saving.load_model(file)(_alone(zeros))
    except OSError:
        raise
    except Exception as error:
        raise ZooError(
            "A .keras file can hold only Keras's own layers and keras.ops, with -1 for the batch's "
            f"size, and this policy's encoder uses more: {first_line(error)}. Export it as "
            "savedmodel or tflite, or take the model from agent.to_keras()."
        ) from error


@contextmanager
def _quietly_on_the_cpu() -> Iterator[None]:
    configure(1)
    with (
        warnings.catch_warnings(action="ignore"),
        attribute(logging.root.manager, "disable", logging.WARNING),
        redirect_stdout(io.StringIO()),
        tf.device(CPU),
    ):
        yield


def _alone(values: dict[str, Any]) -> Any:
    return next(iter(values.values())) if len(values) == 1 else values


def _identifier(name: str) -> str:
    """Sanitise a name as TensorFlow does for a signature's arguments."""
    plain = re.sub(r"[^A-Za-z0-9]", "_", name)
    return plain if plain[0].isalpha() else f"tensor_{plain}"


class Builder:
    """Builds the model by calling Keras on symbolic tensors. Constants are passed on as `Node`s."""

    def __init__(self, unwrap_encoder: bool) -> None:
        self.unwrap_encoder = unwrap_encoder
        self.taken = {"policy"}

    def input_name(self, key: str) -> str:
        return fresh(key.replace("/", "."), self.taken)

    def name(self, wanted: str) -> str:
        """A layer's name must be a valid name scope."""
        return fresh(re.sub(r"[^\w.]|^_", ".", wanted, flags=re.ASCII), self.taken)

    def layer(self, kind: Any, x: Any, values: list[Array], weight: Node, **config: Any) -> Any:
        name = self.name(weight["name"].removesuffix(".weight") or "layer")
        layer = kind(name=name, dtype=weight.dtype.name, **config)
        result = layer(x)
        layer.set_weights(values)
        return result

    def step(self, node: Node, *inputs: Any) -> Any:
        if node.op == "constant":
            return node
        result = self.translated(node, *inputs)
        operation = result._keras_history.operation
        if not isinstance(operation, keras.Layer):  # its default name could clash with an input's
            operation.name = self.name(f"{node.op}.{len(self.taken)}")  # default names have no dot
        return result

    def translated(self, node: Node, *inputs: Any) -> Any:
        if node.op == "divide" and isinstance(inputs[1], Node) and inputs[1].shape:
            divisor = inputs[1]["value"]
            return ops.divide(inputs[0], np.where(abs(divisor) < NEXT_TO_ZERO, 1e-30, divisor))
        if node.op in FUNCTIONS:
            return FUNCTIONS[node.op](*(_operand(x) for x in inputs))
        x = inputs[0]
        match node.op:
            case "cast":
                return ops.cast(x, node.dtype.name)
            case "reshape":
                return ops.reshape(x, (-1, *node.shape))
            case "transpose":
                return ops.transpose(x, node["axes"])
            case "slice":
                return x[(*[slice(None)] * node["axis"], slice(node["start"], node["stop"]))]
            case "take":
                return ops.take(x, node["index"], node["axis"])
            case "concatenate":
                return ops.concatenate(list(inputs), node["axis"])
            case "argmax":
                return ops.cast(ops.argmax(x, node["axis"]), node.dtype.name)
            case "mean" | "max" | "sum":
                return getattr(ops, node.op)(x, node["axis"], node["keepdims"])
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

    def dense(self, x: Any, kernel: Node, *bias: Node) -> Any:
        values = [each["value"] for each in (kernel, *bias)]
        return self.layer(
            layers.Dense, x, values, kernel, units=kernel.shape[1], use_bias=bool(bias)
        )

    def convolution(self, strides: Any, x: Any, kernel: Node, *bias: Node) -> Any:
        return self.layer(
            layers.Conv2D,
            x,
            [each["value"] for each in (kernel, *bias)],
            kernel,
            filters=kernel.shape[3],
            kernel_size=kernel.shape[:2],
            strides=strides,
            use_bias=bool(bias),
            data_format="channels_last",
        )

    def layer_norm(self, epsilon: float, x: Any, scale: Node, shift: Node) -> Any:
        values = [scale["value"], shift["value"]]
        return self.layer(layers.LayerNormalization, x, values, scale, epsilon=epsilon)

    def batch_norm(self, x: Any, deviation: Node, scale: Node, shift: Node) -> Any:
        variance = deviation["value"] ** 2 - BATCH_NORM_EPS
        values = [scale["value"], shift["value"], np.zeros_like(variance), variance]
        return self.layer(layers.BatchNormalization, x, values, scale, epsilon=BATCH_NORM_EPS)

    def encoder(self, node: Node, obs: dict[str, Any]) -> Any:
        """A new instance of the user's layer, which shares nothing with the agent's."""
        blueprint, dtype = node["runner"].blueprint, node.dtype.name
        example = {key: x.astype(obs[key].dtype) for key, x in blueprint.example.items()}
        runner = Runner(replace(blueprint, dtype=dtype, example=example), 1)
        runner.write(node["weights"])
        leaves = []
        for part in blueprint.parts:
            x = obs[part.source]
            if part.source == "vector":
                columns = x[:, part.start : part.start + math.prod(part.shape)]
                leaves.append(ops.reshape(columns, (-1, *part.shape)))
            else:
                leaves.append(ops.cast(x, dtype) / part.divisor)
        layer, given = runner.harness.layer, blueprint.assemble(iter(leaves))
        features = unwrapped(layer, given) if self.unwrap_encoder else layer(given, training=False)
        return ops.reshape(ops.cast(features, dtype), (-1, *node.shape))


def _operand(x: Any) -> Any:
    if not isinstance(x, Node):
        return x
    return x["value"] if x.shape else x["value"].item()
