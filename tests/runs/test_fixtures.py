"""Checkpoints that earlier releases wrote. They are never made again to suit a later one."""

import json
from pathlib import Path

import numpy as np
import pytest

import zoo
from zoo.algorithms import registry
from zoo.storage import checkpoint

FIXTURES = Path(__file__).parents[1] / "fixtures"
every_fixture = pytest.mark.parametrize(
    "old", sorted(FIXTURES.glob("format-*/*")), ids=lambda path: f"{path.parent.name}-{path.name}"
)


def assert_kept(old, new):
    """A later release may add to the state, but must carry all that was there."""
    if isinstance(old, dict):
        for key in old:
            assert_kept(old[key], new[key])
    else:
        np.testing.assert_equal(new, old)


def test_the_current_format_has_one_for_each_algorithm():
    found = (FIXTURES / f"format-{checkpoint.FORMAT}").iterdir()
    assert {path.name for path in found} == set(registry.ALGORITHMS)


@every_fixture
def test_it_predicts_what_it_did(old):
    agent, expected = zoo.load(old), json.loads((old / "expected.json").read_text())
    assert (agent.steps, agent.episodes.tolist()) == (expected["steps"], expected["episodes"])
    np.testing.assert_allclose(agent.predict(expected["obs"]), expected["actions"], atol=1e-5)
    np.testing.assert_allclose(agent.value(expected["obs"]), expected["values"], atol=1e-5)


@every_fixture
def test_it_opens_whole(old, tmp_path):
    zoo.load(old).save(tmp_path)
    before, after = checkpoint.Checkpoint(old), checkpoint.Checkpoint(tmp_path)
    for name in before.header["parts"]:
        assert_kept(before.read(name), after.read(name))


@every_fixture
@pytest.mark.filterwarnings("error::zoo.ZooWarning")
def test_it_resumes_its_episodes_in_progress(old):
    agent = zoo.load(old, "torch", compile=False)
    episodes, weights = agent.episodes, agent.weights()
    assert agent.learn().steps == agent.options.total_steps
    np.testing.assert_array_equal(agent.episodes[: len(episodes)], episodes)
    assert len(agent.episodes) > len(episodes)
    assert any((x != weights[k]).any() for k, x in agent.weights().items() if "hidden" in k)
