"""However an environment arrives, and whatever it does with its objects, the run is the same."""

import inspect
import json
import threading
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

import zoo
from tests.envs import tiny
from tests.envs.tiny import Doors, Hostile, Walk, make, same_step, same_weights
from zoo.cli import main


def trained(algorithm, env, **options):
    with make(algorithm, env, **{"n_envs": 2, "normalize_obs": True} | options) as agent:
        return agent.learn(90).weights() | {"episodes": agent.episodes}


@pytest.mark.parametrize(
    ("algorithm", "env", "options"),
    [
        ("ppo", partial(Walk, continuous=True), {}),
        ("td3", partial(Walk, continuous=True), {"n_steps": 3}),
        ("vpg", Walk, {"frame_stack": 3}),
        ("bdq", Doors, {}),
    ],
)
def test_reused_and_scribbled_objects_change_nothing(algorithm, env, options):
    hostile = trained(algorithm, lambda: Hostile(env()), **options)
    assert same_weights(hostile, trained(algorithm, env, **options))


def test_a_class_an_instance_a_name_and_subprocesses_give_one_run():
    expected = trained("ppo", Walk)
    assert same_weights(trained("ppo", Walk()), expected)
    assert same_weights(trained("ppo", "tests.envs.tiny:Walk", vec_env="subprocess"), expected)


def test_the_users_instance_is_trained_on_and_left_open():
    env = Walk()
    trained("ppo", env, n_envs=1, eval_freq=None)
    assert (env.steps, env.closes) == (90, 0)


class Count(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 9, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.float32([0]), {}

    def step(self, action):
        self.t += 1
        return np.float32([self.t]), 1.0, False, self.t == 3, {}


@pytest.mark.parametrize(
    "env",
    [Count, gym.vector.SyncVectorEnv([Count] * 2), gym.vector.VectorWrapper(same_step(Count))],
)
def test_a_truncation_keeps_its_true_last_observation(env):
    replay = make("bdq", env, n_envs=2, n_steps=1).learn(14)._run.ready().replay
    rows = replay.transitions(np.arange(14))
    assert rows["obs.0"][::2, 0].tolist() == [0, 1, 2, 0, 1, 2, 0]
    assert (rows["next.0"] == rows["obs.0"] + 1).all() and (rows["discount"] == 0.99).all()


def test_a_vector_environment_passes_on_its_masks():
    assert (
        len(make("bdq", opaque(same_step(Doors))).learn(60).episodes) == 20
    )  # Doors checks each action


def opaque(vector):
    """One whose environments cannot be stepped one at a time."""
    return gym.vector.VectorWrapper(vector)


@pytest.mark.parametrize(
    ("vector", "message"),
    [
        (lambda: opaque(gym.vector.SyncVectorEnv([Walk], autoreset_mode="Disabled")), "by itself"),
        (lambda: opaque(same_step(lambda: Hostile(Walk()))), "loses each episode's last obs"),
    ],
)
def test_a_vector_environment_with_false_transitions_is_refused(vector, message):
    with pytest.raises(zoo.EnvError, match=message):
        make("ppo", vector())


@pytest.mark.parametrize("file", ["my_walk", "random"])
def test_a_file_in_the_working_directory_with_arguments_and_wrappers(file, tmp_path, monkeypatch):
    (tmp_path / f"{file}.py").write_text(inspect.getsource(tiny))
    monkeypatch.chdir(tmp_path)
    words = f"train vpg {file}:Walk --steps 64 --n-steps 8 --out run"
    words += " --env-kwargs continuous=true shape=(1,2)"
    assert main([*words.split(), "--wrapper", "TimeLimit(max_episode_steps=1)"]) == 0
    agent = zoo.load("run")
    assert agent.action_space.shape == (1,) and agent.episodes[:, 2].tolist() == [1] * 64
    assert agent.options.env_kwargs == {"continuous": True, "shape": (1, 2)}
    assert json.loads((tmp_path / "run/options.json").read_text())["env"] == f"{file}:Walk"


def test_an_atari_preset_sets_the_frame_size_only_for_its_own_task():
    def seen(**options):
        agent = zoo.make("ppo", "PongNoFrameskip-v4", **options)
        return agent.observation_space.shape, "no preset" not in agent.summary

    assert seen() == ((4, 60, 60), True)
    assert seen(atari_size=42) == ((4, 42, 42), True)
    assert seen(env_kwargs={"repeat_action_probability": 0.5}) == ((4, 84, 84), False)
    assert seen(atari=False) == ((210, 160, 3), False)
    with pytest.raises(zoo.OptionError, match="preprocessing, which is off"):
        zoo.make("ppo", "CartPole-v1", atari_size=42)


def test_atari_is_preprocessed_and_scored_over_the_whole_unclipped_game():
    agent = make("bdq", "ALE/SpaceInvaders-v5", learning_starts=2000, n_steps=1)
    agent.learn(1000, lambda agent: not len(agent.episodes))
    assert agent.observation_space == gym.spaces.Box(0, 255, (4, 84, 84), np.uint8)
    _, score, length = agent.episodes[0]
    replay = agent._run.ready().replay
    rewards = replay.transitions(np.arange(int(length)))["reward"]
    assert set(rewards) == {0, 1} and score >= 5 * rewards.sum()  # an invader is worth 5 to 30
    assert length > 250  # a single life is shorter


def test_a_class_gets_the_saved_arguments_and_an_instance_ends_the_saved_name(tmp_path):
    make("vpg", "tests.envs.tiny:Walk", env_kwargs={"length": 1}).save(tmp_path / "own")
    assert zoo.load(tmp_path / "own", env=Walk).evaluate(5).lengths.tolist() == [1] * 5

    make("vpg", "Pendulum-v1", env_kwargs={"g": 3}).save(tmp_path)
    zoo.load(tmp_path, env=gym.make("Pendulum-v1", g=5), allow_env_change=True, out=tmp_path).learn(
        8
    )
    assert zoo.load(tmp_path).options.env_kwargs == {}
    with pytest.raises(zoo.EnvError, match="pass env="):
        zoo.load(tmp_path).evaluate(1)


def test_an_instance_that_cannot_be_copied_is_lent_for_evaluation():
    env = Walk()
    env.handle = threading.Lock()
    agent = make("vpg", env, n_envs=1).learn(43)
    assert len(agent.evaluate(2).returns) == 2
    assert same_weights(agent.learn(47).weights(), make("vpg", Walk, n_envs=1).learn(90).weights())


class Dealt(Doors):
    """Its doors do not follow its seed, and a shut one raises."""

    deals = np.random.default_rng(0)

    def _info(self):
        self.np_random = self.deals
        return super()._info()


@pytest.mark.parametrize("env", [Dealt, lambda: opaque(same_step(Dealt, 8))])
def test_saved_moves_that_have_become_illegal_start_a_fresh_episode(env, tmp_path):
    make("vpg", env).learn(16).save(tmp_path)
    with pytest.warns(zoo.ZooWarning, match="start fresh episodes"):
        assert zoo.load(tmp_path, env=env).learn(16).steps == 32
