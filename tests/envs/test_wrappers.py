"""Stateful wrappers, true returns, masks from a method, and state that outlives a reset."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import NormalizeObservation, NormalizeReward, RecordEpisodeStatistics

import zoo
from tests.envs.tiny import Doors, Walk, make, same_step, same_weights

pytestmark = pytest.mark.filterwarnings("error::zoo.ZooWarning")


def normalized():
    return NormalizeReward(NormalizeObservation(gym.make("CartPole-v1")))


WAYS = {
    "option": lambda: {
        "env": "CartPole-v1",
        "wrappers": ["NormalizeObservation", "NormalizeReward"],
    },
    "function": lambda: {"env": normalized},
    "instance": lambda: {"env": normalized()},
    "vector": lambda: {"env": same_step(normalized)},
    "recorded": lambda: {"env": lambda: RecordEpisodeStatistics(normalized())},
}


@pytest.mark.parametrize("way", WAYS)
def test_normalizers_are_saved_and_frozen_and_returns_are_true(way, tmp_path):
    agent = make("ppo", total_steps=640, **WAYS[way]()).learn(320)
    agent.save(tmp_path)
    loaded, seen = zoo.load(tmp_path, **WAYS[way]()), []

    def watch(env):
        seen.append(env.get_wrapper_attr("obs_rms").count)

    result = loaded.evaluate(3, watch=watch)
    assert len(set(seen)) == 1 and seen[0] > 320 / agent.options.n_envs
    assert result.returns.tolist() == result.lengths.tolist() == agent.evaluate(3).returns.tolist()
    assert same_weights(loaded.learn().weights(), agent.learn().weights())
    assert (agent.episodes[:, 1] == agent.episodes[:, 2]).all()
    with pytest.warns(zoo.ZooWarning, match="stopped there"):
        assert agent.evaluate(1, max_steps=3).mean == 3


def test_another_environment_and_the_best_policy_get_the_statistics_that_they_need(tmp_path):
    def mean_seen(agent, **how):
        seen = []
        agent.evaluate(
            1, watch=lambda env: seen.append(env.get_wrapper_attr("obs_rms").mean.copy()), **how
        )
        return seen[0].tolist()

    by_step = {}
    agent = make("ppo", normalized, n_envs=1, eval_freq=20, total_steps=100, out=tmp_path)
    agent.learn(callback=lambda a: by_step.update({a.steps: mean_seen(a)}))
    own = normalized()
    assert mean_seen(agent, env=own) == by_step[100] and not own.env.obs_rms.mean.any()
    best = zoo.load(tmp_path, env=normalized, best=True)
    assert mean_seen(best) == by_step[agent._run.best["steps"]]


def test_statistics_out_of_reach_are_refused():
    with pytest.raises(zoo.EnvError, match="normalize_reward do the same"):
        make("ppo", gym.wrappers.vector.NormalizeReward(same_step(Walk)))
    with pytest.raises(zoo.EnvError, match="cannot be saved from inside"):
        make("ppo", gym.wrappers.vector.ClipReward(same_step(normalized), 0, 1))


class Lives(gym.Wrapper):
    """Each game is shown as episodes of two steps, with rewards of nothing."""

    over = True

    def reset(self, **keywords):
        if self.over:
            self.obs = self.env.reset(**keywords)[0]
        self.over, self.t = False, 0
        return self.obs, {}

    def step(self, action):
        self.obs, _, terminated, truncated, info = self.env.step(action)
        self.over, self.t = terminated or truncated, self.t + 1
        return self.obs, 0.0, self.over or self.t == 2, False, info


def test_a_recorders_word_is_believed_over_lives_and_clipped_rewards():
    agent = make("ppo", lambda: Lives(RecordEpisodeStatistics(gym.make("CartPole-v1"))), n_envs=2)
    _, returns, lengths = agent.learn(200).episodes.T
    result = agent.evaluate(3)
    assert (returns == lengths).all() and lengths.min() >= 8
    assert (result.returns == result.lengths).all() and result.lengths.min() >= 8


@pytest.mark.parametrize(("given", "expected"), [({"r": 7.5, "l": 2}, [7.5, 2]), (12, [3, 3])])
def test_an_environments_own_episode_info(given, expected):
    class Reporting(Doors):
        def step(self, action):
            obs, _, terminated, truncated, info = super().step(action)
            return obs, 1.0, terminated, truncated, info | {"episode": given}

    assert make("ppo", Reporting).learn(32).episodes[0, 1:].tolist() == expected


class MethodDoors(Doors):
    def _info(self):
        super()._info()
        return {}

    def action_masks(self):
        return self.open == 1


@pytest.mark.parametrize(
    "env", [MethodDoors, lambda: gym.wrappers.TimeLimit(MethodDoors(), 2), MethodDoors()]
)
def test_masks_come_from_a_method_and_predict_needs_one(env):
    agent = make("bdq", env).learn(60)  # Doors checks each action
    assert agent.evaluate(2).mean > 0 and agent.predict(0, action_mask=[0, 0, 1, 0]) == 3
    assert np.isfinite(agent.value(0)) and len(agent.outputs(0)["q"][0]) == 4
    with pytest.raises(zoo.SpaceError, match="trained with action masks"):
        agent.predict(0)


def test_masks_as_a_property_and_under_a_wrapper_that_changes_actions():
    class PropertyDoors(MethodDoors):
        action_masks = property(lambda self: self.open == 1)

    assert make("bdq", PropertyDoors).learn(60).steps == 60
    with pytest.raises(zoo.EnvError, match="TransformAction changes the actions"):
        make("bdq", gym.wrappers.TransformAction(MethodDoors(), lambda action: 5 - action, None))


class Curriculum(Walk):
    """Its level rises with each episode, and shows only in the episode's last reward."""

    level = 0

    def step(self, action):
        obs, _, terminated, truncated, info = super().step(action)
        self.level += terminated or truncated
        return obs, float(self.level * (terminated or truncated)), terminated, truncated, info


class SavedCurriculum(Curriculum):
    def state_dict(self):
        return {"level": self.level}

    def load_state_dict(self, state):
        self.level = state["level"]


def test_declared_state_is_resumed_and_evaluated_with(tmp_path):
    agent = make("ppo", SavedCurriculum, n_envs=1, total_steps=100).learn(52)
    agent.save(tmp_path)
    loaded = zoo.load(tmp_path, env=SavedCurriculum)
    assert loaded.evaluate(1).mean == agent.evaluate(1).mean == len(agent.episodes) + 1
    np.testing.assert_array_equal(loaded.learn().episodes, agent.learn().episodes)


def test_lost_state_is_noticed_by_a_reward_that_comes_only_at_the_end(tmp_path):
    make("ppo", Curriculum, n_envs=1, total_steps=100).learn(52).save(tmp_path)
    with pytest.warns(zoo.ZooWarning, match="did not repeat the rewards.*state_dict"):
        zoo.load(tmp_path, env=Curriculum).learn()


def test_lost_state_is_noticed_before_it_makes_a_difference(tmp_path):
    class Slow(Walk):
        episodes = 0

        def step(self, action):
            obs, _, terminated, truncated, info = super().step(action)
            self.episodes += terminated or truncated
            return obs, 1.0 + self.episodes // 100, terminated, truncated, info

    make("ppo", Slow, n_envs=1, total_steps=100).learn(52).save(tmp_path)
    with pytest.warns(zoo.ZooWarning, match="episodes is 1, not 1[0-9].*state_dict"):
        zoo.load(tmp_path, env=Slow).learn()


def test_state_that_a_checkpoint_cannot_hold_is_refused_at_once():
    class Unsaveable(SavedCurriculum):
        def state_dict(self):
            return {"seen": {1, 2}}

    with pytest.raises(zoo.EnvError, match=r"state_dict\(\)\['seen'\] is a set"):
        make("ppo", Unsaveable)


def test_a_greedy_atari_policy_that_never_fires_still_plays():
    agent = make("bdq", "ALE/Breakout-v5", env_kwargs={"obs_type": "ram"})
    weights = agent.weights()
    weights["advantages.0.head.bias"][0] = 1e3  # NOOP
    agent.set_weights(weights)
    assert agent.evaluate(1, max_steps=2000).capped == 0
