"""The Keras/TensorFlow backend."""

from backends.common.process import (
    default_environment,
    environment,
    generators_kept,
    no_garbage_collection,
)
from backends.tensorflow.engine.importing import deferred, without_notices
from zoo.errors import BackendError

with (
    default_environment(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="1"),
    environment(KERAS_BACKEND="tensorflow"),  # overrides the environment and keras.json
    generators_kept(),
    no_garbage_collection(),
    deferred("scipy.signal", "matplotlib.pyplot", "matplotlib.patches"),  # only for audio and plots
    without_notices(),
):
    import keras

    from backends.tensorflow.engine import xla_cache

    xla_cache.switch_on()

if keras.backend.backend() != "tensorflow":
    raise BackendError(
        f"Keras is already running on {keras.backend.backend()}. "
        "Set KERAS_BACKEND=tensorflow before importing it, or use backend='torch'."
    )
