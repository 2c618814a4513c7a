"""The Keras/TensorFlow backend."""

from backends.common.process import default_environment, environment, generators_kept
from zoo.errors import BackendError

with (
    default_environment(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0"),
    environment(KERAS_BACKEND="tensorflow"),  # over any other in the environment or keras.json
    generators_kept(),
):
    import keras

if keras.backend.backend() != "tensorflow":
    raise BackendError(
        f"Keras is already running on {keras.backend.backend()}. "
        "Set KERAS_BACKEND=tensorflow before importing it, or use backend='torch'."
    )
