"""Where tensors live: threads, the device, and the trip to and from NumPy."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from zoo.errors import BackendError
from zoo.options import Options
from zoo.seam import Arrays

Tensor: TypeAlias = tf.Tensor
Tensors = dict[str, Tensor]


def has_gpu() -> bool:
    return bool(tf.config.list_physical_devices("GPU"))


class Runtime:
    def __init__(self, options: Options) -> None:
        if options.device == "cuda" and not has_gpu():
            raise BackendError(
                "device is 'cuda', but TensorFlow sees no GPU. Install its CUDA build or use 'cpu'."
            )
        self.device = "/GPU:0" if options.device == "cuda" else "/CPU:0"
        self.dtype = options.dtype
        self.float_type = np.dtype(options.dtype)
        with suppress(RuntimeError):  # process-wide, and fixed once TensorFlow has run anything
            tf.config.threading.set_intra_op_parallelism_threads(options.threads or 1)
            tf.config.threading.set_inter_op_parallelism_threads(1)

    def tensors(self, arrays: Mapping[str, Any]) -> Tensors:
        """Rates become tensors too: a graph freezes a Python float, and retraces on a new one."""
        tensors = {}
        for key, value in arrays.items():
            array = np.asarray(value)
            dtype = self.float_type if array.dtype.kind == "f" else None
            tensors[key] = tf.constant(np.asarray(array, dtype))
        return tensors

    def arrays(self, tensors: Tensors) -> Arrays:
        return {key: np.asarray(tensor.numpy()) for key, tensor in tensors.items()}
