"""Records, in a backend's process, what one of the user's encoders does with given weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.envs.spaces import tree
from zoo.seam import Array, Arrays, LayerCall
from zoo.settings.options import Options
from zoo.training.own import record
from zoo.training.policy import observation_codec


@dataclass(frozen=True)
class Behaviour:
    calls: list[LayerCall]  # in evaluation mode
    features: Array
    gradients: Arrays  # of the trained weights
    trained_features: Array | None  # in training mode, unless that is random
    trained_weights: Arrays  # after that call, which moves batch norm's statistics


class Subject:
    def __init__(self, backend: str, options: dict[str, Any], space: dict[str, Any]) -> None:
        settings = Options.model_construct(**options)
        codec = observation_codec(tree.from_json(space), settings)
        self.own = record.tried(settings, backend, codec)
        self.first = record.first_weights(self.own)

    def observe(self, weights: Arrays) -> Behaviour:
        runner: Any = self.own.runner
        obs = self.own.blueprint.example
        features = runner.features(weights, obs)
        calls = runner.layer_calls(obs)
        gradients = runner.gradients(obs, np.random.default_rng(0).standard_normal(features.shape))
        learning = runner.call(obs, training=True, seed=0)
        after = runner.read(runner.harness)
        return Behaviour(calls, features, gradients, None if self.own.draws else learning, after)
