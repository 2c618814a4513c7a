"""The Keras/TensorFlow backend."""

import os
import sys

from zoo.errors import BackendError

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
if "keras" not in sys.modules:
    os.environ["KERAS_BACKEND"] = "tensorflow"  # over any other in the environment or keras.json

import keras

if keras.backend.backend() != "tensorflow":
    raise BackendError(
        f"Keras is already running on {keras.backend.backend()}. "
        "Set KERAS_BACKEND=tensorflow before importing it, or use backend='torch'."
    )
