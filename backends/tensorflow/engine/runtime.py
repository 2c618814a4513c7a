"""A learner's threads, device and dtypes."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from zoo.errors import BackendError
from zoo.seam import Array, Arrays
from zoo.settings.options import Options

Tensor: TypeAlias = tf.Tensor
Tensors = dict[str, Tensor]


def has_gpu() -> bool:
    return bool(tf.config.list_physical_devices("GPU"))


def configure(threads: int) -> None:
    """Set threads and GPU memory growth, unless the user has. They are fixed at the first op."""
    threading = tf.config.threading
    with suppress(RuntimeError):  # TensorFlow is already initialised
        if not threading.get_intra_op_parallelism_threads():
            threading.set_intra_op_parallelism_threads(threads)
        if not threading.get_inter_op_parallelism_threads():
            threading.set_inter_op_parallelism_threads(1)
    for gpu in tf.config.list_physical_devices("GPU"):  # by default it takes nearly all GPU memory
        with suppress(RuntimeError, ValueError):  # already initialised, or the user set a limit
            tf.config.experimental.set_memory_growth(gpu, True)


def never_one_image(obs: Arrays) -> Arrays:
    """Duplicate a batch of one image. The caller drops the second row of the result.

    For a single image, TensorFlow asks oneDNN for a weight layout that, without AVX-512, only its
    reference convolution supports. That takes 50 times as long as the usual kernel on two images.
    """
    if any(len(x) == 1 and x.ndim > 2 for x in obs.values()):
        return {key: np.repeat(x, 2, axis=0) for key, x in obs.items()}
    return obs


@contextmanager
def exact_gpu() -> Iterator[None]:
    """Use full float32 instead of TF32, and deterministic kernels."""
    settings = tf.config.experimental
    with ExitStack() as held:
        tf32 = settings.tensor_float_32_execution_enabled()
        held.callback(settings.enable_tensor_float_32_execution, tf32)
        settings.enable_tensor_float_32_execution(False)
        with suppress(ImportError):  # only this private API can turn determinism off again
            from tensorflow.python.framework.config import (
                disable_op_determinism,
                is_op_determinism_enabled,
            )

            if not is_op_determinism_enabled():
                held.callback(disable_op_determinism)
        settings.enable_op_determinism()
        yield


class Runtime:
    """Device, dtype and threads. As a context, it applies the learner's process-wide settings."""

    def __init__(self, options: Options) -> None:
        if options.device == "cuda" and not has_gpu():
            raise BackendError(
                "device is 'cuda', but TensorFlow sees no GPU. Install its CUDA build or use 'cpu'."
            )
        self.on_cpu = options.device != "cuda"
        self.device = "/CPU:0" if self.on_cpu else "/GPU:0"
        self.dtype = options.dtype
        self.float_type = np.dtype(options.dtype)
        configure(options.threads or 1)
        self.threads: int = tf.config.threading.get_intra_op_parallelism_threads()
        self._depth, self._held = 0, ExitStack()

    def __enter__(self) -> None:
        if not self.on_cpu and not self._depth:
            self._held.enter_context(exact_gpu())
        self._depth += 1

    def __exit__(self, *error: object) -> None:
        self._depth -= 1
        if not self.on_cpu and not self._depth:
            self._held.close()

    def tensor_type(self, array: Array) -> np.dtype[Any]:
        """Floats take the learner's precision, and integers other than pixels are int64."""
        if array.dtype.kind == "f":
            return self.float_type
        return array.dtype if array.dtype in (np.uint8, np.bool_) else np.dtype(np.int64)
