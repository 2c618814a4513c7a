"""A large batch of pixels goes to the backend, and gets the answers that NumPy gives."""

import numpy as np
import pytest

import zoo
from benchmarks.gpu_check import Pixels
from zoo.algorithms import registry


@pytest.mark.parametrize("backend", registry.BACKENDS)
def test_a_large_batch_agrees_with_single_observations_and_follows_new_weights(backend):
    agent = zoo.make("bdq", Pixels, backend, buffer_size=10)
    batch = np.random.default_rng(0).integers(0, 256, (64, 40, 40, 3), np.uint8)
    for seed in (1, 2):
        agent.set_weights(zoo.make("bdq", Pixels, backend, buffer_size=10, seed=seed).weights())
        singly = [agent.outputs(obs)["q"][0] for obs in batch[:4]]
        assert agent._policy._stand_in is None
        np.testing.assert_allclose(agent.outputs(batch)["q"][0][:4], singly, atol=1e-5)
        assert agent._policy._stand_in is not None


def test_a_large_batch_needs_no_framework(monkeypatch):
    agent = zoo.make("bdq", Pixels, buffer_size=10)
    monkeypatch.setattr(registry, "installed", lambda backend: False)
    assert agent.predict(np.zeros((64, 40, 40, 3), np.uint8)).shape == (64,)
    assert agent._policy._stand_in is None


def test_the_pieces_of_a_batch_come_back_whole_and_in_order(monkeypatch):
    agent = zoo.make("bdq", Pixels, "torch", buffer_size=10)
    batch = np.random.default_rng(0).integers(0, 256, (64, 40, 40, 3), np.uint8)
    (whole,) = agent.outputs(batch)["q"]
    monkeypatch.setattr("zoo.training.policy.PIECE_BYTES", 9 * batch[0].nbytes)
    np.testing.assert_allclose(agent.outputs(batch)["q"][0], whole, atol=1e-5, strict=True)
