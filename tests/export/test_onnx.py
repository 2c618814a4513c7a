"""The exported model, run by ONNX Runtime, against `predict`."""

import sys
from itertools import zip_longest

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Dict, Discrete, Tuple
from gymnasium.vector.utils import batch_space

import zoo
from benchmarks.exports.policies import (
    ACTIONS,
    MOTORS,
    OBSERVATIONS,
    PIXELS,
    VECTOR,
    leaves,
    scrambled,
)
from tests.runs.common import small
from zoo.algorithms import registry
from zoo.cli import main
from zoo.specs import networks

EVERY_ALGORITHM_AND_ACTIVATION = list(
    zip_longest(registry.ALGORITHMS, networks.ACTIVATIONS, fillvalue="relu")
)


def session_of(agent, folder):
    agent.export(folder / "policy.onnx")
    return onnxruntime.InferenceSession(folder / "policy.onnx")


def assert_equals_predict(agent, session, masks=None):
    for count in (1, 2, 64):
        space = batch_space(agent.observation_space, count)
        space.seed(count)
        obs, mask = space.sample(), None if masks is None else masks[:count]
        feed = leaves(obs, "obs") | ({} if mask is None else {"action_mask": mask})
        found = session.run(None, feed)
        expected = leaves(agent.predict(obs, action_mask=mask), "action")
        assert [output.name for output in session.get_outputs()] == list(expected)
        for ours, theirs in zip(found, expected.values(), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5, strict=True)
    return found


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", OBSERVATIONS)
def test_every_observation_space(name, dtype, tmp_path):
    agent = scrambled("td3", OBSERVATIONS[name], MOTORS, dtype=dtype, activation="tanh")
    (actions,) = assert_equals_predict(agent, session_of(agent, tmp_path))
    assert actions.std(axis=0).max() > 1e-4  # or agreement would say nothing of the observation


@pytest.mark.parametrize(
    "algorithm, name",
    [("ppo", name) for name in ACTIONS] + [("bdq", n) for n in ACTIONS if n != "unbounded"],
)
def test_every_action_space(algorithm, name, tmp_path):
    agent = scrambled(algorithm, VECTOR, ACTIONS[name])
    found = assert_equals_predict(agent, session_of(agent, tmp_path))
    assert any(x.std(axis=0).any() for x in found)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("algorithm, activation", EVERY_ALGORITHM_AND_ACTIVATION)
def test_every_algorithm_and_activation(algorithm, activation, dtype, tmp_path):
    agent = scrambled(algorithm, OBSERVATIONS["dict"], MOTORS, activation=activation, dtype=dtype)
    assert_equals_predict(agent, session_of(agent, tmp_path))


@pytest.mark.parametrize(
    "observations, options",
    [
        (VECTOR, {"state_dependent_std": True, "squash_mean": True, "temperature": 3.0}),
        (VECTOR, {"net_arch": [], "normalize_obs": False}),
        (VECTOR, {"rescale_actions": False}),
        (PIXELS, {"frame_stack": 3, "frame_padding": "zeros", "image_features": 5}),
        (OBSERVATIONS["bytes"], {"scale_bytes": False}),
        (Dict(a=VECTOR, b=MOTORS), {"normalize_keys": ["b"]}),
    ],
)
def test_options_that_change_the_policy(observations, options, tmp_path):
    agent = scrambled("ppo", observations, ACTIONS["mixed"], **options)
    assert_equals_predict(agent, session_of(agent, tmp_path))


@pytest.mark.parametrize("algorithm", ["ppo", "bdq"])
def test_a_mask_is_obeyed_and_required(algorithm, tmp_path):
    agent = scrambled(algorithm, VECTOR, Tuple([Discrete(4), MOTORS]), mask=4)
    session, only = session_of(agent, tmp_path), np.arange(64) % 4
    with pytest.raises(ValueError, match="action_mask.* missing"):
        session.run(None, {"obs": np.zeros((1, 3))})
    choices, _ = assert_equals_predict(agent, session, np.eye(4, dtype=np.int8)[only])
    assert (choices == only).all()


def test_a_model_holds_no_arguments_or_paths(tmp_path):
    (tmp_path / "private_plant.py").write_text(
        "import gymnasium as gym\ndef Plant(token): return gym.make('CartPole-v1')"
    )
    given = {"env_kwargs": {"token": "placeholder-123"}, "wrappers": ["TimeLimit(31337)"]}
    agent = zoo.make("ppo", f"{tmp_path}/private_plant.py:Plant", **given)
    about = session_of(agent, tmp_path).get_modelmeta().custom_metadata_map
    assert (about["algorithm"], about["env"]) == ("ppo", "Plant")
    for private in ("placeholder-123", "token", "31337", "private_plant", tmp_path.name):
        assert private.encode() not in (tmp_path / "policy.onnx").read_bytes()


def test_names(tmp_path):
    def names(*spaces):
        session = session_of(scrambled("ppo", *spaces), tmp_path)
        return [[x.name for x in xs] for xs in (session.get_inputs(), session.get_outputs())]

    assert names(VECTOR, MOTORS) == [["obs"], ["action"]]
    assert names(OBSERVATIONS["tuple"], Dict(a=MOTORS)) == [["obs.0", "obs.1"], ["action.a"]]
    nested = Dict(action=MOTORS, arm=Dict(angle=VECTOR))
    assert names(nested, MOTORS) == [["action", "arm.angle"], ["action_"]]


@pytest.mark.parametrize("backend, best", [("torch", True), ("tensorflow", False)])
def test_the_command_exports_a_trained_run(backend, best, tmp_path):
    run, out = tmp_path / "run", tmp_path / "new folder/policy.onnx"
    trained = small("naf", backend, out=run).learn(200)
    assert (
        main(["export", str(run), "--format", "onnx", "--out", str(out), *["--best"][:best]]) == 0
    )
    agent = zoo.load(run, best=True) if best else trained
    assert_equals_predict(agent, onnxruntime.InferenceSession(out))
    obs = agent.observation_space.sample()[None]
    other = agent.to_keras()(obs) if backend == "torch" else agent.to_torch()(torch.tensor(obs))
    np.testing.assert_allclose(other.numpy(), agent.predict(obs), rtol=0, atol=1e-5)


def test_other_operations_of_a_new_policy(tmp_path, monkeypatch):
    def activation(x):
        y = np.exp(-(abs(x) ** 2)) - x.max(axis=1, keepdims=True)
        y += np.log(np.sqrt(np.clip(x, 0.5, 1.0))).sum(axis=1, keepdims=True)
        return np.where(np.logical_and(x > -9, x < 0), y[:, ::-1], y[:, 0][:, None])

    monkeypatch.setitem(networks.ACTIVATIONS, "tanh", activation)
    agent = scrambled("ppo", VECTOR, ACTIONS["unbounded"], dtype="float64")
    assert_equals_predict(agent, session_of(agent, tmp_path))


@pytest.mark.parametrize(
    "activation, message",
    [
        (np.arctan, "arctan, which cannot be exported"),
        (lambda x: x[::-1], "indexing"),
        (lambda x: x if x[0, 0] > 0 else -x, "branches on"),
        (lambda x: x + np.zeros(x.shape, x.dtype), "batch's size"),
    ],
)
def test_what_cannot_be_traced_is_refused(activation, message, tmp_path, monkeypatch):
    monkeypatch.setitem(networks.ACTIVATIONS, "tanh", activation)
    with pytest.raises(zoo.ZooError, match=message):
        scrambled("ppo", VECTOR, MOTORS).export(tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())


def test_mistakes_are_named(tmp_path, monkeypatch):
    agent, notes = scrambled("ppo", VECTOR, MOTORS), tmp_path / "notes.txt"
    notes.write_text("mine")
    with pytest.raises(zoo.OptionError, match="ends in .onnx"):
        agent.export(notes)
    with pytest.raises(zoo.RunError, match="Cannot write"):
        agent.export(notes / "policy.onnx")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(zoo.ZooError, match=r"pip install 'parity-zoo\[onnx\]'"):
        agent.export(tmp_path / "policy.onnx")
    assert notes.read_text() == "mine" and len(list(tmp_path.iterdir())) == 1
