"""SAC's mathematics on paper, and how its temperature follows the rewards' units."""

import math

import numpy as np
import pytest
from numpy import array
from pytest import approx

import zoo
from tests.envs.tiny import Walk, make, same_weights
from tests.specs.test_algorithms import linear
from zoo.seam import Shapes
from zoo.specs import sac
from zoo.specs.distributions import LOG_SQRT_2PI, squashed_sample


def test_the_density_of_squashed_actions_integrates_to_one():
    noise = np.linspace(-7, 7, 20_001)[:, None]
    action, log_prob = squashed_sample({"mean": array([[0.4]]), "std": array([[0.7]])}, noise)
    assert np.trapezoid(np.exp(log_prob), action[:, 0]) == approx(1.0, abs=1e-6)


def test_a_saturated_action_has_a_finite_density():
    outputs = {"mean": array([[500.0], [-500.0]]), "std": np.ones((2, 1))}
    _, log_prob = squashed_sample(outputs, np.zeros((2, 1)))
    assert log_prob == approx(1000 - math.log(4) - LOG_SQRT_2PI)


def test_targets_and_losses():
    # The policy is tanh(N(0, 1)). Q1 = 3, Q2 = 4 + a, Q1' = 5 + 2a, Q2' = 7, and alpha = 2.
    given = {"critic1.mlp.head.bias": 3.0, "critic2.mlp.head.bias": 4.0, "log_alpha": math.log(2)}
    given |= {"critic2.mlp.head.weight": [0.0, 1.0], "target.critic1.mlp.head.weight": [0.0, 2.0]}
    given |= {"target.critic1.mlp.head.bias": 5.0, "target.critic2.mlp.head.bias": 7.0}
    setup, state = linear("sac", Shapes(1, continuous=1), given)
    assert not any(name.startswith(("target.actor", "target.log_alpha")) for name in state)
    u, zero = math.atanh(0.5), array([[0.0]])
    batch = {"obs.vector": zero, "next.vector": zero, "continuous": zero, "noise": zero}
    batch |= {"next_noise": array([[u]]), "reward": array([1.0]), "discount": array([0.5])}
    next_log_prob = -(u**2) / 2 - LOG_SQRT_2PI - math.log(0.75)
    assert sac.targets(setup, state, batch)["y"] == approx([1 + 0.5 * (6 - 2 * next_log_prob)])
    found = sac.losses(setup, state, batch | {"weight": array([0.5])}, {"y": array([1.0])}, {})
    assert found["critic_loss"] == approx(0.5 * (4 + 9))
    assert found["actor_loss"] == approx(-2 * LOG_SQRT_2PI - 3)
    assert found["alpha_loss"] == approx(math.log(2) * (LOG_SQRT_2PI + 1))


class Rescaled(Walk):
    """The same task, with its rewards and its actions in other units."""

    def __init__(self, reward=1.0, action=1.0):
        super().__init__(continuous=True)
        self.reward, self.action = reward, action
        self.action_space = type(self.action_space)(-action, action, (1,))

    def step(self, action):
        obs, reward, *rest = super().step(action / np.float32(self.action))
        return obs, self.reward * reward, *rest


def trained(reward=1.0, action=1.0, **options):
    units = {"reward": reward, "action": action}
    weights = (
        make("sac", Rescaled, env_kwargs=units, dtype="float64", **options).learn(24).weights()
    )
    return {name: x for name, x in weights.items() if not name.startswith("normalizer")}


def test_the_actions_scale_does_not_matter():
    assert same_weights(trained(), trained(action=4.0))


def test_a_fixed_alpha_is_in_the_environments_units():
    plain = trained(ent_coef=0.25)
    assert same_weights(plain, trained(reward=64.0, ent_coef=16.0))
    assert not same_weights(plain, trained(reward=64.0, ent_coef=0.25))
    scaled = trained(ent_coef=0.25, reward_scale=4.0)
    assert same_weights(scaled, trained(reward=4.0, ent_coef=1.0, normalize_reward=False))


def test_a_fixed_alpha_stays_in_range_while_nothing_is_earned():
    agent = make("sac", Rescaled, env_kwargs={"reward": 0.0}, ent_coef=0.1, log_freq=8).learn(24)
    assert 0.1 < agent.metrics["alpha"] < 2


def test_the_two_actions_have_their_own_noise():
    agent = zoo.make("sac", "Pendulum-v1")
    algorithm, streams = agent._run.policy.algorithm, agent._run.ready().streams
    batch = algorithm.prepare({"continuous": np.zeros((2, 2000, 1))}, streams, 0, 1)
    covariance = np.cov(batch["noise"].ravel(), batch["next_noise"].ravel())
    assert covariance == approx(np.eye(2), abs=0.1)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"ent_coef": -1}, "at least 0"),
        ({"ent_coef": "learned"}, "expected 'auto' or a finite number"),
        ({"target_entropy": 1.0}, "above 0.693.*Lower target_entropy"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(zoo.OptionError, match=message):
        zoo.make("sac", "Pendulum-v1", **options)
