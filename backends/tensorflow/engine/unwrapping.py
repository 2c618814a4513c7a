"""Inlines the user's keras.Layer as built-in layers, so that a saved file needs no custom class."""

import inspect
from functools import reduce
from typing import Any
from unittest import mock

import keras


def unwrapped(encoder: keras.Layer, inputs: Any) -> keras.KerasTensor:
    """Call the encoder on symbolic inputs. This modifies it, so it cannot be used afterwards."""
    for layer in encoder._flatten_layers():
        if isinstance(layer, keras.Sequential) or not _is_built_in(layer):
            _unwrap(layer)
    # Weights are now NumPy arrays, so `array + tensor` must defer to the tensor's operator.
    with mock.patch.object(keras.KerasTensor, "__array_ufunc__", None, create=True):
        return encoder(inputs)


def check_built_in(model: keras.Model) -> None:
    for layer in model._flatten_layers():
        if not _is_built_in(layer):
            raise TypeError(f"{type(layer).__name__} is not one of Keras's layers")


def _is_built_in(layer: keras.Layer) -> bool:
    return type(layer).__module__.startswith("keras.")


def _unwrap(layer: keras.Layer) -> None:
    """Patch the layer so that a call records its inner layers and operations instead of itself."""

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
