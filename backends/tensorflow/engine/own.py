"""Builds the user's own keras.Layer, and calls it on encoded observations in the right mode."""

import copy
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import keras
import tensorflow as tf
from keras.src.backend.common import global_state
from keras.src.random.seed_generator import GLOBAL_SEED_GENERATOR
from tensorflow.python.eager import context, record

from backends.common.own import host_seeded, not_a_tensor
from backends.common.process import attribute
from backends.tensorflow.engine.runtime import Tensor, Tensors
from zoo.seam import Blueprint

no_gradient = record.stop_recording  # like torch.no_grad: no tape records what runs inside
CANONICAL = {
    "kernel": "weight",
    "embeddings": "weight",
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}
KERAS_LISTS = ("_layers", "_trainable_variables", "_non_trainable_variables", "_operations")


def is_recording() -> bool:
    return bool(record.could_possibly_record())


@contextmanager
def _keras_setting(name: str, value: Any) -> Iterator[None]:
    before = global_state.get_global_attribute(name)
    global_state.set_global_attribute(name, value)
    try:
        yield
    finally:
        global_state.set_global_attribute(name, before)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Temporarily seed `random` (used by Keras's initialisers), NumPy and tf.random."""
    eager = context.context()
    with host_seeded(seed), attribute(eager, "_seed", None), ExitStack() as held:
        held.callback(setattr, eager, "_rng", getattr(eager, "_rng", None))
        tf.random.set_seed(seed)
        yield


class Harness:
    def __init__(self, blueprint: Blueprint, seed: int) -> None:
        self.blueprint = blueprint
        self.learns = True  # false in a target network
        example = {key: tf.constant(x) for key, x in blueprint.example.items()}
        with seeded(seed):
            self.generator = keras.random.SeedGenerator(seed)  # in place of Keras's global one
            with self._settings():
                space = blueprint.seeded_space(seed)
                self.layer = blueprint.kind(space, **copy.deepcopy(blueprint.kwargs))
            self(example, training=False)  # Keras makes the weights now
            self.layers = dict(_layers(self.layer, "", set()))
            variables = _variables(self.layers)
            self.tensors = {name: variable.value for name, variable in variables.items()}
            free = {id(variable) for variable in self.layer.trainable_variables}
            self.trained = {name for name, variable in variables.items() if id(variable) in free}
            self._freeze_the_detached(example)
        for name, tensor in self.tensors.items():
            tensor._trainable = name in self.trained  # Keras does not freeze the tf.Variable
        norms = [path for path, layer in self.layers.items() if "Norm" in type(layer).__name__]
        self.in_norms = {name for name in self.tensors if name.rpartition(".")[0] in norms}
        held = [each for layer in self.layers.values() for each in layer._seed_generators]
        self.generators = [self.generator, *held]

    def _freeze_the_detached(self, example: Tensors) -> None:
        """Freeze weights used behind stop_gradient: they get no gradient and must not decay."""
        free = {name: x for name, x in self.tensors.items() if name in self.trained}
        with tf.GradientTape() as tape:
            usual = self(example, training=False)
        for name, gradient in (tape.gradient(usual, free) if free else {}).items():
            if gradient is None:
                weight, values = free[name], free[name].numpy()
                weight.assign_add(tf.random.normal(weight.shape, dtype=weight.dtype))
                if not tf.reduce_all(self(example, training=False) == usual):
                    self.trained.remove(name)
                weight.assign(values)

    @contextmanager
    def _settings(self) -> Iterator[None]:
        dtype = self.blueprint.dtype
        with ExitStack() as held:
            held.enter_context(_keras_setting(GLOBAL_SEED_GENERATOR, self.generator))
            held.enter_context(_keras_setting("dtype_policy", keras.DTypePolicy(dtype)))
            held.callback(keras.config.set_floatx, keras.config.floatx())
            keras.config.set_floatx(dtype)
            held.callback(keras.config.set_image_data_format, keras.config.image_data_format())
            keras.config.set_image_data_format("channels_last")
            yield

    def reseed(self, seed: int) -> None:
        for index, generator in enumerate(self.generators):
            generator.state.value.assign([(seed + index) % 2**31, 0], read_value=False)

    def inputs(self, obs: Tensors) -> Any:
        """Images are [B, H, W, C]."""
        leaves = []
        for part in self.blueprint.parts:
            x = obs[part.source]
            if part.source == "vector":
                columns = x[:, part.start : part.start + math.prod(part.shape)]
                leaves.append(tf.reshape(columns, [-1, *part.shape]))
            else:
                leaves.append(tf.cast(x, self.blueprint.dtype) / part.divisor)
        return self.blueprint.assemble(iter(leaves))

    def __call__(self, obs: Tensors, training: bool) -> Tensor:
        with self._settings():
            features = self.layer(self.inputs(obs), training=training)
        if not tf.is_tensor(features):
            raise not_a_tensor(self.blueprint, features)
        return tf.cast(features, self.blueprint.dtype)


def harnesses(network: keras.Layer) -> list[Harness]:
    held = (getattr(layer, "own", None) for layer in network._flatten_layers())
    return [each for each in held if isinstance(each, Harness)]


def _attribute_names(layer: keras.Layer) -> dict[int, str]:
    """Attribute paths by id(). Keras's names (dense_17) depend on what else has been built."""
    names: dict[int, str] = {}

    def walk(path: str, x: Any) -> None:
        if isinstance(x, keras.Layer | keras.Variable):
            names.setdefault(id(x), path)
        elif isinstance(x, dict | list | tuple):
            for key, child in x.items() if isinstance(x, dict) else enumerate(x):
                walk(f"{path}.{key}", child)

    for key, value in vars(layer).items():
        if key not in KERAS_LISTS and not key.startswith("_self_"):
            walk(key.lstrip("_"), value)
    return names


def _layers(layer: keras.Layer, path: str, seen: set[int]) -> Iterator[tuple[str, keras.Layer]]:
    if id(layer) in seen:
        return
    seen.add(id(layer))
    yield path, layer
    if isinstance(layer, keras.Sequential | keras.Function):
        children, names = layer.layers, {}
    else:
        children, names = layer._flatten_layers(False, recursive=False), _attribute_names(layer)
    for index, child in enumerate(children):
        yield from _layers(child, f"{path}.{names.get(id(child), index)}".lstrip("."), seen)


def _variables(layers: dict[str, keras.Layer]) -> dict[str, keras.Variable]:
    found: dict[int, tuple[str, keras.Variable]] = {}
    for path, layer in layers.items():
        names, is_keras = _attribute_names(layer), type(layer).__module__.startswith("keras.")
        for index, variable in enumerate(
            layer._trainable_variables + layer._non_trainable_variables
        ):
            name = names.get(id(variable), str(index))
            if is_keras or CANONICAL.get(name) not in names.values():
                name = CANONICAL.get(name, name) if is_keras or path else name
            found.setdefault(id(variable), (f"{path}.{name}".lstrip("."), variable))
    return dict(found.values())
