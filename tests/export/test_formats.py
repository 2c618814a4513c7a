"""Every format, in processes that cannot import this package, against the agent's own actions."""

import random
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from torch import nn

import zoo
from benchmarks.exports.compare import Case, gaps
from benchmarks.exports.policies import ACTIONS, MOTORS, OBSERVATIONS, PIXELS, VECTOR, scrambled
from tests.export.test_onnx import EVERY_ALGORITHM_AND_ACTIVATION
from tests.networks import own_keras, own_tasks, own_torch

keras = own_keras.keras  # imported as the backend imports it
WAYS = ["onnx", "pt2", "module", "keras", "savedmodel", "signature", "tflite"]
OWN = {"own torch": ["pt2"], "own keras": ["keras", "savedmodel", "signature", "tflite"]}


def hard_to_standardise():
    """Numbers that never changed in training, and ones that vary little about a large mean."""
    space = Dict(
        {
            "a": Box(-9, 9, (3,), np.float64),
            "b": Box(0, 1e7, (2,), np.float32),
            "c": Box(0, 255, (2,), np.uint8),
            "code": MultiDiscrete([2, 3], dtype=np.uint16),
            "mean": Discrete(2),  # the name that Keras gives to an operation
        }
    )
    agent, rng = scrambled("naf", space, MOTORS, layer_norm=True), np.random.default_rng(0)
    mean = np.array([0.1, 0.0, 1.0, 4e6 + 0.1, float(np.float32(0.3)), 0.0, 0.5])
    variance = np.array([0.0, 0.0, 1.0, 4.0, 0.0, 0.0, 0.1])
    moments = {"normalizer.obs.mean": mean, "normalizer.obs.var": variance}
    agent.set_weights(agent.weights() | moments)

    def observe():
        return agent.observation_space.sample() | {
            "a": np.array([0.1, 0.0, rng.normal()]),
            "b": np.float32([rng.normal(4e6, 2.0), 0.3]),
            "c": np.uint8([0, rng.integers(256)]),
        }

    return Case(agent, observe=observe)


def with_encoder(encoder, formats):
    agent = zoo.make("ppo", own_tasks.Mixed(box=True), encoder=encoder, n_envs=1, head_scale=1.0)
    rng, weights = np.random.default_rng(0), agent.weights()
    agent.set_weights({k: x + rng.uniform(-0.05, 0.05, x.shape) for k, x in weights.items()})
    return Case(agent, formats=formats)


CASES = {
    "vector": lambda: Case(scrambled("crossq", VECTOR, MOTORS, activation="gelu")),
    "dict": hard_to_standardise,
    "image": lambda: Case(scrambled("ppo", PIXELS, ACTIONS["factors"], memory="gru")),
    "masked": lambda: Case(scrambled("bdq", VECTOR, ACTIONS["mixed"], mask=7), masked=True),
    "recurrent": lambda: Case(
        scrambled("ppo", OBSERVATIONS["dict"], ACTIONS["mixed"], mask=7, memory="lstm"), masked=True
    ),
    "own torch": lambda: with_encoder(own_torch.Rich, ["pt2"]),
    "own keras": lambda: with_encoder(own_keras.Rich, ["keras", "savedmodel", "tflite"]),
}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    cases, folder = {name: make() for name, make in CASES.items()}, tmp_path_factory.mktemp("x")
    return cases, gaps(cases, folder), folder


@pytest.mark.xdist_group("played")
def test_every_format_acts_as_the_agent_does(played):
    cases, found, _ = played
    assert set(found) == {(name, way) for name in CASES for way in OWN.get(name, WAYS)}
    assert {key: gap for key, gap in found.items() if not gap <= 1e-5} == {}
    for case in cases.values():  # or agreement would say nothing of the observation
        assert all(x.std(axis=0).max() > 1e-3 for x in case.expected[-1][-1].values())


@pytest.mark.xdist_group("played")
def test_no_file_names_a_path_or_a_module(played):
    for file in filter(Path.is_file, played[2].rglob("*")):
        if "policy." in str(file.relative_to(played[2])):
            contents = file.read_bytes()
            if zipfile.is_zipfile(file):
                with zipfile.ZipFile(file) as archive:
                    contents = b"".join(map(archive.read, archive.namelist()))
            here = str(Path(zoo.__file__).parents[1])
            for word in (here, "site-packages", "own_torch", "own_keras", "backends."):
                assert word.encode() not in contents, (file, word)


@pytest.mark.parametrize("algorithm, activation", EVERY_ALGORITHM_AND_ACTIVATION)
def test_the_models_have_real_layers(algorithm, activation):
    options = {"activation": activation, "layer_norm": True, "dtype": "float64"}
    agent = scrambled(algorithm, PIXELS, MOTORS, **options)
    module, model = agent.to_torch(), agent.to_keras()
    obs = np.stack([agent.observation_space.sample() for _ in range(3)])
    for found in (module(torch.tensor(obs)), model(obs)):
        np.testing.assert_allclose(found.numpy(), agent.predict(obs), atol=1e-6, strict=True)

    weights, parameters = agent.weights(), dict(module.named_parameters())
    assert all(x.numel() == weights[name].size for name, x in parameters.items())
    assert len(model.trainable_weights) == len(parameters)
    assert max(x.numel() for x in module.buffers()) <= 128  # a vector, and never a matrix
    kinds = {type(x) for x in module.modules()}
    assert kinds >= {nn.Conv2d, nn.Linear, nn.LayerNorm}
    assert (nn.BatchNorm1d in kinds) == (algorithm == "crossq")


def test_a_model_is_a_copy_and_leaves_the_generators_alone():
    def generators():
        return random.getstate(), repr(np.random.get_state()), torch.get_rng_state().tolist()

    agent = scrambled("ppo", VECTOR, Tuple([MOTORS]))
    action, before = agent.predict([1, 2, 3]), generators()
    module, model = agent.to_torch(), agent.to_keras()
    assert generators() == before
    for x in [*module.parameters(), *module.buffers()]:
        x.zero_()
    model.set_weights([0 * x for x in model.get_weights()])
    np.testing.assert_array_equal(agent.predict([1, 2, 3]), action)


class Shifted(keras.Layer):
    def build(self, shape):
        self.shift = self.add_weight(shape=shape[1:])
        self.drop = keras.layers.Dropout(0.5)

    def call(self, x, training=None):
        return self.drop(self.shift + x, training=training)


class Nested(keras.Layer):
    def __init__(self, observation_space):
        super().__init__()
        self.stack = keras.Sequential([keras.layers.Dense(3), Shifted(), keras.layers.Flatten()])

    def call(self, items):
        return self.stack(items)


def test_a_keras_file_needs_none_of_an_encoders_classes(tmp_path):
    agent = zoo.make("ppo", own_tasks.Items(box=True), encoder=Nested, n_envs=1, head_scale=1.0)
    agent.export(tmp_path / "policy.keras")
    obs, model = (
        agent.observation_space.sample()[None],
        keras.saving.load_model(tmp_path / "policy.keras"),
    )
    np.testing.assert_allclose(model(obs), agent.predict(obs), atol=1e-5)
