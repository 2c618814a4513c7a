"""All the learners find values that can be worked out on paper."""

import gymnasium as gym
import numpy as np
import pytest

import zoo
from zoo.algorithms import registry


class PaysOne(gym.Env):
    observation_space = gym.spaces.Box(-1.0, 1.0, (2,))
    action_space = gym.spaces.Box(-2.0, 2.0, (1,))

    def __init__(self, terminates):
        self.terminates = terminates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 2).astype(np.float32), {}

    def step(self, action):
        return self.np_random.uniform(-1, 1, 2).astype(np.float32), 1.0, self.terminates, False, {}


OFF_POLICY = {"n_envs": 4, "batch_size": 64, "learning_starts": 100, "buffer_size": 5000}
QUICK = {
    "vpg": {"n_steps": 2, "n_envs": 4, "total_steps": 3200},
    "ppo": {"n_steps": 24, "n_envs": 4, "n_epochs": 10, "total_steps": 3200},
    "naf": OFF_POLICY | {"tau": 0.2, "total_steps": 1600},
    "td3": OFF_POLICY | {"tau": 0.3, "total_steps": 1600},
    "sac": OFF_POLICY | {"tau": 0.3, "total_steps": 1600, "initial_ent_coef": 1e-3},
    "crossq": OFF_POLICY | {"total_steps": 1600, "initial_ent_coef": 1e-3},
    "bdq": OFF_POLICY | {"target_update_interval": 16, "bins": 3, "total_steps": 1600},
}
OBSERVATIONS = np.random.default_rng(0).uniform(-1, 1, (32, 2))


def learned_value(algorithm, backend, terminates, **options):
    def env():
        return gym.wrappers.TimeLimit(PaysOne(terminates), 3)

    shared = {"gamma": 0.8, "net_arch": [16], "learning_rate": 0.03, "lr_schedule": "linear"}
    options = shared | QUICK[algorithm] | {"compile": False, "eval_freq": 0} | options
    return zoo.make(algorithm, env, backend, **options).learn().value(OBSERVATIONS)


@pytest.mark.parametrize("algorithm", registry.ALGORITHMS)
@pytest.mark.parametrize(  # the parity tests show that either backend stands for both
    ("backend", "terminates", "expected"), [("tensorflow", False, 5.0), ("torch", True, 1.0)]
)
def test_a_time_limit_bootstraps_and_termination_does_not(algorithm, backend, terminates, expected):
    # Taking the limit for termination would give about 1.7; bootstrapping past termination, 5.
    np.testing.assert_allclose(learned_value(algorithm, backend, terminates), expected, rtol=0.05)


@pytest.mark.parametrize(
    ("algorithm", "terminates", "options", "expected"),
    [
        ("td3", False, {"reward_scale": 0.25}, 5.0),
        ("bdq", False, {"n_steps": 2, "prioritized": True}, 5.0),
        ("naf", True, {"reward_shift": 2.0, "reward_clip": 0.5, "reward_scale": 2.0}, 2.5),
        ("ppo", False, {"normalize_reward": True, "normalize_obs": True}, 5.0),
        ("ppo", True, {"normalize_reward": True}, 1.0),  # constant returns have no deviation
    ],
)
def test_value_undoes_scaling_but_not_a_shift_or_clip(algorithm, terminates, options, expected):
    found = learned_value(algorithm, "torch", terminates, **options)
    np.testing.assert_allclose(found, expected, rtol=0.05)
