"""A run notes that its weights did not come from its own training."""

import pytest

import zoo
from zoo.storage.checkpoint import read_manifest


@pytest.mark.parametrize(("shift", "origin"), [(0, None), (1, "weights written to learner.model")])
def test_a_warm_start_through_the_model_is_recorded(shift, origin, tmp_path):
    agent = zoo.make("vpg", "CartPole-v1", "torch", n_envs=1, n_steps=8, total_steps=16)
    agent.learner.model.actor.head.bias.data += shift
    agent.learn().save(tmp_path)
    assert read_manifest(tmp_path)["recipe"]["origin"] == origin
