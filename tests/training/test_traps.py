"""Traps outside the backends. Those inside them are planted in tests/parity/faults.py."""

import numpy as np
import pytest
from gymnasium.spaces import Box

from tests.envs.tiny import Walk, make
from zoo.seam import part
from zoo.specs import distributions
from zoo.specs.returns import flatten_time


def updates(agent, steps):
    """The state before each update, its batch and its results."""
    seen, learner, update = [], agent.learner, agent.learner.update

    def watched(batch, rates, carry):
        before, kept = learner.export_state(), {key: np.array(x) for key, x in batch.items()}
        result = update(batch, rates, carry)
        seen.append((before, kept, dict(result)))
        return result

    learner.update = watched
    agent.learn(steps)
    return seen


@pytest.mark.parametrize("env", ["Pendulum-v1", "CartPole-v1"])
def test_the_ratio_is_one_on_the_first_minibatch(env):
    options = {"n_epochs": 1, "temperature": 2, "normalize_obs": True, "head_scale": 1}
    agent = make("ppo", env, dtype="float64", learning_rate=0.05, **options)
    assert [abs(result["kl"]) < 1e-15 for *_, result in updates(agent, 96)] == [True] * 3


def test_the_sampled_action_is_scored_and_the_clipped_one_is_taken():
    agent = make("ppo", lambda: Walk(continuous=True), log_std_init=1)  # Walk checks its actions
    ((state, batch, _),) = updates(agent, 32)
    assert np.abs(batch["continuous"]).max() > 2
    rows = flatten_time({key: batch[key] for key in ("obs.vector", "continuous", "log_prob")})
    outputs = agent._policy.infer_with(state, part(rows, "obs"))
    assert rows["log_prob"] == pytest.approx(distributions.log_prob(outputs, rows, ()), abs=1e-5)


def test_twin_critics_start_apart_and_targets_start_as_copies():
    weights = make("td3", "Pendulum-v1").weights()
    for name, first in part(weights, "critic1").items():
        assert (first != weights[f"critic2.{name}"]).all()
    np.testing.assert_equal(
        part(weights, "target"), {k: weights[k] for k in part(weights, "target")}
    )


def test_target_noise_is_gaussian():
    agent = make("td3", "Pendulum-v1", batch_size=4096, target_policy_noise=0.3)
    noise = np.concatenate([batch["noise"] for _, batch, _ in updates(agent, 12)], axis=None)
    assert noise.std() == pytest.approx(0.3, rel=0.03)
    assert np.mean(np.abs(noise) > 0.6) == pytest.approx(0.0455, abs=0.006)  # uniform: none


@pytest.mark.parametrize("algorithm", ["naf", "td3", "bdq", "sac"])
def test_td_errors_become_priorities_and_those_weights(algorithm):
    agent = make(algorithm, "Pendulum-v1", prioritized=True, priority_alpha=0.5, gradient_steps=1)
    _, batch, result = updates(agent, 20)[-1]
    leaves = agent._run.ready().replay.priorities.state(20)["leaves"]
    assert np.isin((result["td_error"].astype(float) + 1e-6) ** 0.5, leaves).all()
    assert batch["weight"].max() == 1 > batch["weight"].min()


@pytest.mark.parametrize("algorithm", ["naf", "td3", "sac"])
def test_replay_holds_actions_in_the_networks_units(algorithm):
    taken = []

    class Lopsided(Walk):
        def step(self, action):
            taken.append(action.item())
            return super().step(action)

    env = Lopsided()
    env.action_space = Box(10, 14, (1,))
    agent = make(algorithm, env).learn(30)
    stored = agent._run.ready().replay.transitions(np.arange(30))["continuous"][:, 0]
    assert 12 + 2 * stored == pytest.approx(taken)
