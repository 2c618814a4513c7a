"""Where tensors live: threads, the device, and the trip to and from NumPy."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.ops import EagerTensor

from zoo.errors import BackendError
from zoo.seam import Array
from zoo.settings.options import Options

Tensor: TypeAlias = tf.Tensor
Tensors = dict[str, Tensor]
Groups = dict[np.dtype[Any], list[int]]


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
        self.threads: int = tf.config.threading.get_intra_op_parallelism_threads()

    def by_type(self, arrays: Sequence[Array]) -> Groups:
        """Which arrays travel together. Flags go with the integers."""
        groups: Groups = {}
        for index, x in enumerate(arrays):
            other = x.dtype if x.dtype == np.uint8 else np.dtype(np.int64)
            groups.setdefault(self.float_type if x.dtype.kind == "f" else other, []).append(index)
        return groups

    def pack(self, arrays: Sequence[Array], groups: Groups) -> list[Tensor]:
        """Rates become tensors too: a graph freezes a Python float, and retraces on a new one."""
        return [
            EagerTensor(np.concatenate([arrays[i] for i in members], axis=None, dtype=dtype), "")
            for dtype, members in groups.items()
        ]

    def unpack(
        self, vectors: Sequence[Tensor], groups: Groups, like: Sequence[Array]
    ) -> list[Tensor]:
        tensors = {}
        for vector, members in zip(vectors, groups.values(), strict=True):
            pieces = tf.split(vector, [like[i].size for i in members])
            for i, piece in zip(members, pieces, strict=True):
                tensor = tf.reshape(piece, like[i].shape)
                tensors[i] = tf.cast(tensor, tf.bool) if like[i].dtype == bool else tensor
        return [tensors[i] for i in range(len(like))]
