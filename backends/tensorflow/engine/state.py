"""Weights by backend-independent name and layout: dense [in, out], convolution [H, W, in, out]."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from backends.tensorflow.engine.own import Harness
from backends.tensorflow.engine.runtime import Tensor, Tensors
from zoo.seam import Array


def variables(model: Any, path: str = "") -> Tensors:
    """Weights and batch-norm statistics, named by their attribute paths.

    Keras's own paths depend on what else the process has built (dense_17), so we walk the layers.
    """
    if isinstance(model, keras.Variable):
        return {path[1:]: model.value}
    if isinstance(model, Harness):
        return {f"{path[1:]}.{name}": x for name, x in model.tensors.items()}
    children: dict[Any, Any] = {}
    if isinstance(model, keras.layers.Dense | keras.layers.Conv2D):
        children = {"weight": model.kernel, "bias": model.bias}
    elif isinstance(model, keras.Layer):
        children = {name: child for name, child in vars(model).items() if not name.startswith("_")}
    elif isinstance(model, list):
        children = dict(enumerate(model))
    named: Tensors = {}
    for name, child in children.items():
        named |= variables(child, f"{path}.{name}")
    return named


def trainable(model: keras.Model, *prefixes: str) -> Tensors:
    """The weights whose names start with any of the prefixes; by default, all."""
    named = variables(model)
    return {name: w for name, w in named.items() if w.trainable and name.startswith(prefixes or "")}


def flatten(tensors: Sequence[Tensor]) -> Tensor:
    return tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], axis=0)


def unflatten(vector: Tensor, like: Tensors) -> Tensors:
    pieces = tf.split(vector, [tensor.shape.num_elements() for tensor in like.values()])
    return {key: tf.reshape(x, like[key].shape) for key, x in zip(like, pieces, strict=True)}


def read(tensor: tf.Variable) -> Array:
    return np.asarray(tensor.numpy())  # Keras's layout is the canonical one


def write(tensor: tf.Variable, value: Tensor) -> None:
    tensor.assign(tf.cast(value, tensor.dtype))
