"""The same encoder as a Keras layer."""

from typing import Any

import keras
from gymnasium.spaces import Box


class DeepSet(keras.Layer):
    def __init__(self, observation_space: Box, features_dim: int = 32) -> None:
        super().__init__()
        self.each = keras.layers.Dense(features_dim, activation="relu")

    def call(self, observations: Any) -> Any:
        return keras.ops.max(self.each(observations), axis=1)
