"""Vector environments of every kind give true transitions, and only those."""

import gymnasium as gym
import numpy as np
import pytest

import zoo
from tests.envs.tiny import Doors, Walk, make, same_weights
from tests.training.test_counters import updates_of

pytestmark = pytest.mark.filterwarnings("error::zoo.ZooWarning")


class Count(gym.Env):
    """It counts from 1 to 3 or 4, paying 1 a step. At 3 it may terminate; at 4 it is truncated."""

    observation_space, action_space = gym.spaces.Box(0, 9, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.t = 1
        return np.float32([1]), {}

    def step(self, action):
        self.t += 1
        return np.float32([self.t]), 1.0, self.t == 3 and action == 1, self.t == 4, {}


def next_step(env=Count):
    return gym.vector.VectorWrapper(gym.vector.SyncVectorEnv([env] * 3))


def vec_env(env=Count):
    from stable_baselines3.common.vec_env import DummyVecEnv

    return DummyVecEnv([env] * 3)


RAW = {"normalize_obs": False, "normalize_reward": False}


@pytest.mark.parametrize("vector", [next_step, vec_env])
@pytest.mark.parametrize("prioritized", [False, True])
def test_replay_draws_only_true_transitions(vector, prioritized):
    agent = make("bdq", vector(), n_steps=1, prioritized=prioritized, buffer_size=30, **RAW)
    seen = updates_of(agent)
    agent.learn(150)
    obs, following, action, reward, discount = (
        np.concatenate([batch[key].ravel() for _, batch, _ in seen])
        for key in ("obs.vector", "next.vector", "discrete", "reward", "discount")
    )
    terminated = (obs == 2) & (action == 1)
    assert set(obs) == {1, 2, 3} and (reward == 1).all() and ((discount == 0) == terminated).all()
    assert (following == obs + 1)[~terminated].all()
    assert set(map(tuple, agent.episodes[:, 1:])) == {(2, 2), (3, 3)}


@pytest.mark.parametrize("vector", [next_step, vec_env])
@pytest.mark.parametrize("n_steps", [1, 7])
def test_a_rollout_holds_only_true_transitions(vector, n_steps):
    agent = make("ppo", vector(), n_steps=n_steps, **RAW)
    seen = updates_of(agent)
    agent.learn(105)
    for _, batch, _ in seen:
        obs = batch["obs.vector"][..., 0]
        following = np.concatenate([obs, batch["tail.vector"]], axis=None)[batch["next_index"]]
        terminated = (obs == 2) & (batch["discrete"][..., 0] == 1)
        assert (batch["reward"] == 1).all() and (batch["terminated"] == terminated).all()
        assert (following == obs + 1)[~terminated].all()
        assert (obs[1:] == obs[:-1] + 1)[~batch["ended"][:-1]].all()


@pytest.mark.parametrize("algorithm", ["ppo", "bdq"])
def test_gymnasiums_default_vector_trains_evaluates_and_resumes(algorithm, tmp_path):
    agent = make(algorithm, gym.make_vec("CartPole-v1", 4), total_steps=240, eval_freq=120)
    for stop in range(124, 140, 4):  # some of these are between an episode's end and its reset
        agent.learn(stop - agent.steps).save(tmp_path / str(stop))
    agent.learn()
    assert (agent.episodes[:, 1] == agent.episodes[:, 2]).all() and agent.evaluate(1).mean >= 8
    for run in tmp_path.iterdir():
        resumed = zoo.load(run, env=gym.make_vec("CartPole-v1", 4)).learn()
        assert same_weights(resumed.weights(), agent.weights())


def test_masks_pass_through_a_next_step_vector():
    assert len(make("bdq", next_step(Doors)).learn(60).episodes) == 15  # Doors checks each action


def test_ales_vector_environment():
    from ale_py.vector_env import AtariVectorEnv

    games = AtariVectorEnv("pong", 2, max_num_frames_per_episode=80, noop_max=0, num_threads=1)
    agent = make("vpg", games, n_steps=32).learn(64)
    assert len(agent.episodes) == 2 and agent.observation_space.shape == (4, 84, 84)


def test_vec_env_is_not_ignored_silently():
    with pytest.warns(zoo.ZooWarning, match="vec_env=ray has no effect"):
        make("ppo", gym.make_vec("CartPole-v1", 2, "sync"), vec_env="ray").learn(16)


def test_vec_normalize_is_refused():
    from stable_baselines3.common.vec_env import VecNormalize

    with pytest.raises(zoo.EnvError, match="normalize_obs and normalize_reward"):
        make("ppo", VecNormalize(vec_env(Walk)))
