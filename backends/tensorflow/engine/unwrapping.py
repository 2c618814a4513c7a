"""The user's keras.Layer as the built-in layers inside it, so that a file needs no custom class."""

import inspect
from functools import reduce
from typing import Any
from unittest import mock

import keras


def unwrapped(encoder: keras.Layer, inputs: Any) -> keras.KerasTensor:
    """Its result on symbolic inputs. This spoils the instance for any other use."""
    for layer in encoder._flatten_layers():
        if isinstance(layer, keras.Sequential) or not _is_built_in(layer):
            _unwrap(layer)
    # A weight is now an array, and `array + tensor` must be left to the tensor.
    with mock.patch.object(keras.KerasTensor, "__array_ufunc__", None, create=True):
        return encoder(inputs)


def check_built_in(model: keras.Model) -> None:
    for layer in model._flatten_layers():
        if not _is_built_in(layer):
            raise TypeError(f"{type(layer).__name__} is not one of Keras's layers")


def _is_built_in(layer: keras.Layer) -> bool:
    return type(layer).__module__.startswith("keras.")


def _unwrap(layer: keras.Layer) -> None:
    """A call then records the layers and operations inside it, and not the layer itself."""

    def call(self: Any, x: Any, *more: Any, **named: Any) -> Any:
        given = keras.tree.flatten([x, more, named])
        if any(getattr(each, "_keras_mask", None) is not None for each in given):
            raise TypeError(f"{type(self).__name__} is passed a mask")
        if isinstance(self, keras.Sequential):
            return reduce(lambda x, inner: inner(x), self.layers, x)
        named.pop("training", None)
        if "training" in inspect.signature(self.call).parameters:
            named["training"] = False
        return self.call(x, *more, **named)

    kind, attributes = type(layer), vars(layer)
    object.__setattr__(layer, "__class__", type(kind.__name__, (kind,), {"__call__": call}))
    attributes |= {key: x.numpy() for key, x in attributes.items() if isinstance(x, keras.Variable)}
