"""Mixed precision: some layers multiply in bfloat16, with float32 inputs and outputs.

Keras's mixed_bfloat16 policy would also round everything after those layers, and apply to acting.
"""

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from backends.common import precision
from backends.tensorflow.engine.runtime import Tensor

FIRST_GPU_WITH_BFLOAT16 = (8, 0)  # compute capability


def mixed_layers(layers: Iterable[keras.Layer], on_cpu: bool) -> list[keras.Layer]:
    if on_cpu:  # only oneDNN's kernels use the CPU's bfloat16 instructions
        has_onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS", "1").lower() not in ("0", "false")
        supported = has_onednn and precision.processor_has_bfloat16()
    else:
        gpu = tf.config.experimental.get_device_details(tf.config.list_physical_devices("GPU")[0])
        supported = gpu.get("compute_capability", (0, 0)) >= FIRST_GPU_WITH_BFLOAT16
    return precision.mixed_layers(list(layers), _width, supported)


def _width(layer: keras.Layer) -> float:
    if type(layer) is keras.layers.Dense and layer.built:
        return int(min(layer.kernel.shape))
    is_plain = type(layer) is keras.layers.Conv2D and layer.data_format == "channels_last"
    return math.inf if is_plain else 0


@contextmanager
def in_bfloat16(layers: list[keras.Layer]) -> Iterator[None]:
    calls = [vars(layer).get("call") for layer in layers]
    for layer in layers:
        vars(layer)["call"] = partial(_call, layer)
    try:
        yield
    finally:
        for layer, call in zip(layers, calls, strict=True):
            del vars(layer)["call"]
            if call is not None:
                vars(layer)["call"] = call


def _call(layer: Any, x: Tensor, training: bool | None = None) -> Tensor:
    x, kernel = tf.cast(x, tf.bfloat16), tf.cast(layer.kernel, tf.bfloat16)
    is_dense = isinstance(layer, keras.layers.Dense)
    y = tf.cast(tf.matmul(x, kernel) if is_dense else layer.convolution_op(x, kernel), tf.float32)
    return layer.activation(y if layer.bias is None else y + layer.bias)
