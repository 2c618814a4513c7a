from unittest.mock import Mock

import numpy as np
import pytest

import zoo
from zoo.algorithms import exploration
from zoo.algorithms.bdq import BDQOptions
from zoo.algorithms.td3 import TD3Options
from zoo.seam import Shapes

MANY = 4000
OBS = {"vector": np.zeros((MANY, 1))}


def rng():
    return np.random.default_rng(0)


def noise(explorer, progress=0.0, mean=0.0):
    return explorer.around({"mean": np.full((MANY, 1), mean)}, OBS, progress)["continuous"] - mean


def test_gaussian_noise_follows_its_schedule_and_both_clips():
    options = TD3Options(noise_std=0.2, noise_schedule="linear", final_fraction=0.5)
    explorer = exploration.GaussianNoise(options, rng())
    assert noise(explorer).std() == pytest.approx(0.2, rel=0.05)
    assert noise(explorer, progress=3.0).std() == pytest.approx(0.1, rel=0.05)
    assert noise(explorer, mean=0.875).max() == 0.125
    assert abs(noise(exploration.GaussianNoise(TD3Options(noise_clip=0.05), rng()))).max() == 0.05


def test_ornstein_uhlenbeck_noise_lingers_and_restarts_for_one_environment_alone():
    explorer = exploration.OrnsteinUhlenbeck(TD3Options(noise_std=0.05, ou_theta=0.25), rng())
    for _ in range(30):
        before = noise(explorer)
    for index in range(MANY // 2):
        explorer.end_episode(index, 0.0)
    after = noise(explorer)
    restarted, others = slice(MANY // 2), slice(MANY // 2, None)
    assert np.corrcoef(before[others, 0], after[others, 0])[0, 1] == pytest.approx(0.75, abs=0.04)
    assert abs(np.corrcoef(before[restarted, 0], after[restarted, 0])[0, 1]) < 0.08


class Linear:
    weights = {"layer.weight": np.zeros((1, 1))}

    def infer(self, obs):
        return self.infer_with(self.weights, obs)

    def infer_with(self, weights, obs):
        return {"mean": obs["vector"] @ weights["layer.weight"]}


def test_parameter_noise_lasts_an_episode_and_adapts_to_the_wanted_distance():
    explorer = exploration.ParameterNoise(TD3Options(noise_std=0.3), rng())
    obs = {"vector": np.ones((2, 1))}

    def act():
        return explorer.act(Linear(), obs, 0.0)["continuous"][:, 0]

    first = act()
    assert first[0] != first[1]
    explorer.end_episode(0, 0.0)
    second = act()
    assert second[0] != first[0] and second[1] == first[1]
    distances = []
    for _ in range(1500):
        explorer.end_episode(0, 0.0)
        distances.append(abs(act()[0]))
    assert np.median(distances[500:]) == pytest.approx(0.3, rel=0.15)


def greedy_is_zero(branches, binned=0, obs=OBS, **options):
    options = BDQOptions(exploration_initial_eps=0.5, exploration_final_eps=0.1, **options)
    q = np.tile(np.concatenate([-np.arange(size) for size in branches]), (MANY, 1))
    explorer = exploration.EpsilonGreedy(options, Shapes(1, (), branches), binned, rng())
    return lambda progress: explorer.around({"q": q}, obs, progress)["discrete"]


def test_epsilon_is_one_coin_for_each_environment_and_falls_to_its_floor():
    act = greedy_is_zero((100, 100))
    for progress, epsilon in ((0.0, 0.5), (0.1, 0.3), (0.9, 0.1)):
        assert act(progress).all(axis=1).mean() == pytest.approx(epsilon, abs=0.03)


@pytest.mark.parametrize("one_branch", [False, True])
def test_the_network_runs_only_if_an_action_needs_it_and_the_actions_are_the_same(one_branch):
    options = BDQOptions(exploration_initial_eps=0.5, explore_one_branch=one_branch)
    shapes, obs = Shapes(1, (), (50, 50)), {"vector": np.zeros((2, 1))}
    explorer, draws = exploration.EpsilonGreedy(options, shapes, 0, rng()), rng()
    actor = Mock(infer=Mock(return_value={"q": np.tile(np.eye(50)[7], (2, 2))}))
    for _ in range(1000):
        expected = np.full((2, 2), 7)
        if (redraw := draws.random((2, 1)) < 0.5).any():
            if one_branch:
                redraw = redraw & (np.arange(2) == draws.integers(2, size=(2, 1)))
            expected = np.where(redraw, draws.random((2, 2, 50)).argmax(axis=2), expected)
        np.testing.assert_array_equal(explorer.act(actor, obs, 0.0)["discrete"], expected)
    assert actor.infer.call_count == (1000 if one_branch else pytest.approx(750, abs=50))


def test_one_branch_exploration_redraws_any_branch_but_never_two():
    changed = greedy_is_zero((50, 50, 50), explore_one_branch=True)(0.0) != 0
    assert changed.sum(axis=1).max() == 1
    np.testing.assert_allclose(changed.mean(axis=0), 0.5 / 3, atol=0.03)


def test_random_actions_obey_the_mask():
    obs = OBS | {"mask": np.tile([True, False, True, False], (MANY, 1))}
    assert set(greedy_is_zero((4,), obs=obs)(0.0).ravel()) == {0, 2}


def test_gaussian_exploration_over_bins_has_its_deviation_in_action_units():
    bins = greedy_is_zero((101,), binned=1, exploration="gaussian", bins=101, noise_std=0.2)(0.0)
    assert bins.min() == 0  # the greedy bin is the lowest, so half the draws are held there
    assert np.sqrt(2 * np.mean((bins / 50.0) ** 2)) == pytest.approx(0.2, rel=0.05)


def test_samples_follow_the_distribution():
    outputs = {
        "logits": np.tile(np.log([0.2, 0.8, 0.5, 0.25, 0.25]), (MANY, 1)),
        "mean": np.full((MANY, 1), 3.0),
        "std": np.full((MANY, 1), 2.0),
    }
    action = exploration.sample(outputs, (2, 3), rng())
    np.testing.assert_allclose((action["discrete"] == 0).mean(axis=0), [0.2, 0.5], atol=0.03)
    found = action["continuous"].mean(), action["continuous"].std()
    np.testing.assert_allclose(found, [3.0, 2.0], atol=0.1)


@pytest.mark.parametrize("algorithm", ["naf", "td3"])
def test_each_kind_of_exploration_reaches_the_environment(algorithm):
    options = {"learning_starts": 0, "train_freq": 50, "net_arch": [8], "compile": False}
    returns = {
        zoo.make(algorithm, "Pendulum-v1", "torch", exploration=kind, **options)
        .learn(200)
        .episodes[0, 1]
        for kind in exploration.CONTINUOUS
    }
    assert len(returns) == 3


def test_branching_dqn_acts_as_its_q_values_say():
    policy = zoo.make("bdq", "Reacher-v5", bins=5)._run.policy
    algorithm, obs = policy.algorithm, {"vector": np.random.default_rng(0).normal(0, 9, (50, 10))}
    acted = algorithm.greedy(algorithm.infer_to_act(policy.stored, obs))["discrete"]
    assert len(np.unique(acted)) > 2
    np.testing.assert_equal(
        acted, algorithm.greedy(policy.infer_with(policy.stored, obs))["discrete"]
    )
