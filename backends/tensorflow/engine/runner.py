"""Runs the user's keras.Layer outside training: for checks, features, tracing and export."""

import logging
import random
import warnings
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from backends.common import own
from backends.common.process import attribute, generators_kept
from backends.tensorflow.engine.own import Harness, seeded
from backends.tensorflow.engine.runtime import Tensor, configure, never_one_image
from backends.tensorflow.engine.state import read
from zoo.errors import OptionError, ZooWarning
from zoo.seam import Array, Arrays, Blueprint, LayerCall
from zoo.system.extras import needs

CPU = "/CPU:0"


class Runner(own.Runner):
    def __init__(self, blueprint: Blueprint, threads: int) -> None:
        configure(threads)
        super().__init__(blueprint)

    def release(self) -> None:
        super().release()
        self._graphs: dict[int, Any] = {}  # by the batch's size

    def build(self, seed: int) -> Harness:
        with tf.device(CPU):
            return Harness(self.blueprint, seed)

    def read(self, harness: Harness) -> Arrays:
        return {name: read(x) for name, x in harness.tensors.items()}

    def write(self, weights: Arrays) -> None:
        for name, x in weights.items():
            tensor = self.harness.tensors[name]
            tensor.assign(np.asarray(x, tensor.dtype.as_numpy_dtype), read_value=False)

    def call(self, obs: Arrays, training: bool = False, seed: int | None = None) -> Array:
        with tf.device(CPU):
            given = obs if seed is not None else never_one_image(obs)
            tensors = {key: tf.constant(given[key]) for key in self.blueprint.example}
            if seed is not None:
                self.harness.reseed(seed)
                with seeded(seed):
                    return read(self.harness(tensors, training))
            rows = len(next(iter(obs.values())))
            if rows not in self._graphs:
                with generators_kept():
                    self._graphs[rows] = self._traced(tensors, False)
            return read(self._graphs[rows](tensors))[:rows]

    def _traced(self, obs: Any, training: bool) -> Any:
        function = tf.function(lambda obs: self.harness(obs, training), autograph=False)
        return function.get_concrete_function(obs)

    def examine(self, obs: Arrays) -> tuple[bool, bool]:
        """Refuse Python RNGs, which a graph runs once, and stateful ops, which cannot be saved."""
        tensors = {key: tf.constant(x) for key, x in obs.items()}
        before = random.getstate(), repr(np.random.get_state())
        graph = self._traced(tensors, True).graph.as_graph_def()
        nodes = [*graph.node, *(x for each in graph.library.function for x in each.node_def)]
        draws = [
            x.op for x in nodes if "Random" in x.op or x.op.endswith(("Normal", "Multinomial"))
        ]
        unseeded = [op for op in draws if not op.startswith("Stateless")]
        if unseeded or before != (random.getstate(), repr(np.random.get_state())):
            raise OptionError(
                f"The encoder {self.name} draws from tf.random, NumPy or `random` when it is "
                "called, which a run cannot seed or resume. Use keras.random or a Keras layer."
            )
        layer = self.harness.layer
        if any(x.regularizer or x.constraint for x in layer.weights) or layer.losses:
            warnings.warn(
                f"The regularisers, constraints and added losses of {self.name} are not applied: "
                "only the algorithm's own loss trains it. See the option weight_decay.",
                ZooWarning,
                stacklevel=2,
            )
        return bool(draws), not draws  # XLA draws different numbers from the same seed

    def gradients(self, obs: Arrays, direction: Array) -> Arrays:
        weights = {name: self.harness.tensors[name] for name in self.harness.trained}
        with tf.device(CPU), tf.GradientTape() as tape:
            features = self.harness({key: tf.constant(x) for key, x in obs.items()}, False)
            loss = tf.reduce_sum(features * direction)
        found = tape.gradient(loss, weights, unconnected_gradients="zero") if weights else {}
        return {name: read(tf.convert_to_tensor(g)) for name, g in found.items()}

    def layer_calls(self, obs: Arrays) -> list[LayerCall]:
        """A layer's built-in activation is listed as a separate call after it, to match PyTorch."""
        calls: list[LayerCall] = []

        def recorded(path: str, layer: Any, call: Any, *arguments: Any, **keywords: Any) -> Any:
            kind, given = type(layer).__name__, _first([*arguments, *keywords.values()])
            rate = layer.rate if "Dropout" in kind else getattr(layer, "dropout", 0)
            rate = rate if isinstance(rate, float) else 0.0
            activation = getattr(layer, "activation", None)
            if not (hasattr(layer, "kernel") and callable(activation)):
                result = call(*arguments, **keywords)
                calls.append(LayerCall(path, kind, given, _first(result), rate))
                return result
            with attribute(layer, "activation", keras.activations.linear):
                linear = call(*arguments, **keywords)
            calls.append(LayerCall(path, kind, given, _first(linear)))
            if (result := activation(linear)) is not linear:
                name = getattr(activation, "__name__", type(activation).__name__)
                calls.append(LayerCall(f"{path}.activation", name, _first(linear), _first(result)))
            return result

        with ExitStack() as hooks:
            inside: tuple[str, ...] = ()
            for path, layer in self.harness.layers.items():
                is_whole = isinstance(layer, keras.layers.MultiHeadAttention | keras.layers.RNN)
                is_layer = is_whole or not layer._flatten_layers(False)
                if path and is_layer and not path.startswith(inside):
                    inside += (f"{path}.",)
                    vars(layer)["call"], before = (
                        partial(recorded, path, layer, layer.call),
                        vars(layer).get("call"),
                    )
                    hooks.callback(_put_back, layer, before)
            self.call(obs, seed=0)
        return calls

    def onnx(self, weights: Arrays, opset: int) -> Any:
        example = {
            key: x.astype(np.float32) if x.dtype.kind == "f" else x
            for key, x in self.blueprint.example.items()
        }
        single = Runner(replace(self.blueprint, dtype="float32", example=example), 1)
        single.write(weights)
        specs = [tf.TensorSpec([None, *x.shape[1:]], x.dtype, key) for key, x in example.items()]

        def features(*inputs: Tensor) -> Tensor:
            return single.harness(dict(zip(example, inputs, strict=True)), False)

        with (
            warnings.catch_warnings(action="ignore"),
            attribute(logging.root.manager, "disable", logging.ERROR),
            generators_kept(),
        ):
            convert = needs("tf2onnx", "onnx-tensorflow").convert.from_function
            return convert(tf.function(features, autograph=False), specs, opset=opset)[0]


def _put_back(layer: keras.Layer, call: Any) -> None:
    del vars(layer)["call"]
    if call is not None:
        vars(layer)["call"] = call


def _first(x: Any) -> Array | None:
    x = x[0] if isinstance(x, tuple | list) and x else x
    return read(x) if tf.is_tensor(x) else None
