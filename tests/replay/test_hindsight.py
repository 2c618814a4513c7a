"""Hindsight against what a goal environment would have given, row by row."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

import zoo
from tests.envs.tiny import make
from tests.runs.common import assert_same, rewrite
from zoo.envs.goals import Judge, info_text
from zoo.replay import buffer
from zoo.replay.buffer import paired
from zoo.seam import part

pytestmark = pytest.mark.filterwarnings("error::zoo.ZooWarning")
ACHIEVED, DESIRED, FATE = "012"  # the keys of a raw observation
GAMMA = 0.5


class Counting(gym.Env):
    """It achieves (its episode's name, the step), and is asked for a goal that it never reaches.

    So a goal shows where it came from. The observation holds the episode's length, and whether it
    ends by a fall. Each step pays a toll, which only `info` tells.
    """

    observation_space = spaces.Dict(
        dict.fromkeys(["achieved_goal", "desired_goal", "fate"], spaces.Box(-9, 2**40, (2,), float))
    )
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.name, self.t = self.np_random.integers(2**30), 0
        self.fate = self.np_random.integers([1, 0], [8, 2]).astype(float)
        return self.observation(), {}

    def observation(self):
        achieved = np.array([self.name, self.t], float)
        return {"achieved_goal": achieved, "desired_goal": -np.ones(2), "fate": self.fate.copy()}

    def step(self, action):
        self.t += 1
        obs, over, falls = self.observation(), self.t == self.fate[0], bool(self.fate[1])
        info = {"toll": np.array([self.t / 16]), "camera": object()}
        reward = self.compute_reward(obs["achieved_goal"], obs["desired_goal"], info)
        return obs, reward, over and falls, over and not falls, info

    def compute_reward(self, achieved, desired, info):
        return float((achieved == desired).all()) - info["toll"].item()


class Stopping(Counting):
    """It would stop at its goal, and its methods take batches."""

    def compute_terminated(self, achieved, desired, info):
        return (achieved == desired).all(axis=-1)

    def compute_reward(self, achieved, desired, info):
        toll = info["toll"][0] if isinstance(info, dict) else [x["toll"][0] for x in info]
        return self.compute_terminated(achieved, desired, info) - np.array(toll)


class Sparse(Stopping):
    def compute_reward(self, achieved, desired, info):
        return 1.0 * self.compute_terminated(achieved, desired, info)


def learner_on(env, algorithm="td3", **options):
    return make(algorithm, env, **{"gamma": GAMMA, "dtype": "float64", "net_arch": [4]} | options)


def loop_of(agent):
    return agent._run.ready()


def assert_true_to_the_environment(agent, stops):
    loop, options = loop_of(agent), agent.options
    replay, stacked = loop.replay, options.frame_stack > 1
    rows, _ = replay.draw((1, 1500), 1.0, np.random.default_rng(0))
    batch, plain = paired(*loop._gathered(rows)), replay.transitions(rows)
    np.testing.assert_array_equal(batch["continuous"], plain["continuous"])
    np.testing.assert_array_equal(batch[f"obs.{ACHIEVED}"], plain[f"obs.{ACHIEVED}"])
    np.testing.assert_array_equal(batch[f"obs.{DESIRED}"], batch[f"next.{DESIRED}"])
    if stacked:
        assert (batch[f"obs.{DESIRED}"] == batch[f"obs.{DESIRED}"][:, :1]).all()
    obs, after = (
        {key: x[:, -1] if stacked else x for key, x in part(batch, when).items()}
        for when in ("obs", "next")
    )
    newest = replay.newest_next[ACHIEVED]
    so_far, gaps = dict(newest[:, -1] if stacked else newest), set()
    for i in range(len(rows)):
        (name, t), (length, falls), goal = obs[ACHIEVED][i], obs[FATE][i], obs[DESIRED][i]
        last = so_far.get(name, length)
        if goal[0] >= 0:
            assert goal[0] == name and t < goal[1] <= last
            gaps.add(goal[1] - t)
        reward, discount = 0.0, 1.0
        for _ in range(int(min(options.n_steps, last - t))):
            t += 1
            reward, discount = reward + discount * ((t == goal[1]) - t / 16), discount * GAMMA
            if (stops and t == goal[1]) or (falls and t == length):
                discount = 0.0
                break
        assert (batch["reward"][i], batch["discount"][i]) == (reward, discount)
        assert not discount or after[ACHIEVED][i].tolist() == [name, t]
    assert np.mean(obs[DESIRED][:, 0] >= 0) == pytest.approx(0.8, abs=0.04)
    assert gaps >= {1, 2, 3, 4}


@pytest.mark.parametrize("env", [Counting, Stopping])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_envs": 3, "n_steps": 3, "buffer_size": 50},
        {"n_envs": 2, "n_steps": 4, "buffer_size": 41, "prioritized": True, "frame_stack": 3},
    ],
    ids=["plain", "wrapped ring", "stacks and priorities"],
)
def test_each_row_is_what_its_new_goal_would_have_given(env, options):
    agent = learner_on(env, train_freq=16, **options).learn(150)
    assert agent.options.her
    assert_true_to_the_environment(agent, stops=env is Stopping)


def test_in_subprocesses():
    with learner_on(Stopping, n_envs=2, n_steps=2, vec_env="subprocess", train_freq=16) as agent:
        assert_true_to_the_environment(agent.learn(100), stops=True)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_in_a_vector_that_resets_by_itself(mode):
    vector = AsyncVectorEnv([Stopping] * 2, autoreset_mode=mode)
    agent = learner_on(vector, n_steps=3, buffer_size=80, train_freq=16).learn(150)
    assert loop_of(agent).replay.has_idle_rows == (mode is AutoresetMode.NEXT_STEP)
    assert_true_to_the_environment(agent, stops=True)
    vector.close()


def test_a_step_that_ended_at_its_own_goal_goes_on_under_another():
    class Reached(Stopping):
        """Its goal is its last step."""

        def observation(self):
            return super().observation() | {"desired_goal": np.array([self.name, self.fate[0]])}

        def step(self, action):
            obs, reward, *ends, info = super().step(action)
            return obs, reward, any(ends), False, info

    loop = loop_of(learner_on(Reached, train_freq=16).learn(60))
    rows = np.arange(60)
    ended = rows[loop.replay.steps.get(rows)["terminated"]]
    _, terminated = loop.replay._outcomes(ended, np.zeros((len(ended), 2)), rows[:4], loop._judge)
    assert len(ended) > 5 and not terminated.any()


@pytest.mark.parametrize("algorithm", ["naf", "td3", "bdq", "sac"])
def test_resume_is_exact(algorithm, tmp_path, monkeypatch):
    monkeypatch.setattr(buffer, "SHARD_BYTES", 1000)
    options = {"n_envs": 2, "n_steps": 3, "buffer_size": 40, "prioritized": True, "train_freq": 4}
    agent = learner_on(Stopping, algorithm, total_steps=120, **options)
    agent.learn(74).save(tmp_path)
    assert_same(agent.learn(), zoo.load(tmp_path, env=Stopping).learn())


def test_new_goals_and_rewards_are_in_range_and_encoded_as_in_acting(monkeypatch):
    """The goal that is asked for never varies and nothing is ever earned: no spread to scale by."""
    agent, seen = learner_on(Sparse, batch_size=64, learning_starts=60), []
    loop = loop_of(agent)
    gathered, update = loop._gathered, loop.update
    monkeypatch.setattr(loop, "_gathered", lambda x: seen.append(gathered(x)) or seen[-1])
    monkeypatch.setattr(loop, "update", lambda x, rates: seen.append(x) or update(x, rates))
    agent.learn(61)
    raw, batch = paired(*seen[0]), seen[1]
    for when in ("obs", "next"):
        acted_on = loop.policy.encode(part(raw, when))["vector"]
        np.testing.assert_array_equal(batch[f"{when}.vector"][0], acted_on)
        assert np.abs(acted_on).max() < agent.options.clip_obs
    assert 1 < batch["reward"].max() < 5


def test_new_rewards_are_shaped_as_stored_ones_are():
    loop = loop_of(learner_on(Sparse, reward_shift=-1.0, reward_scale=3.0).learn(20))
    assert set(loop._gathered(np.arange(20).repeat(5))[0]["reward"]) == {-3.0, 0.0}


def test_a_method_that_mistakes_a_batch_is_called_row_by_row():
    class OverAxisZero(Counting):
        def compute_reward(self, achieved, desired, info):
            return -np.abs(achieved - desired).sum(axis=0)

    achieved, infos = np.array([[1.0, 2.0], [3.0, 4.0]]), [info_text({})] * 2
    judge = Judge(OverAxisZero())
    for _ in range(2):
        assert judge(achieved, 0 * achieved, infos)[0].tolist() == [-3, -7]


def test_rewards_that_compute_reward_does_not_give_are_refused():
    def doubled():
        return gym.wrappers.TransformReward(Counting(), lambda reward: 2 * reward)

    with pytest.raises(zoo.EnvError, match=r"false rewards.*set her to false"):
        learner_on(doubled).learn(20)
    assert loop_of(learner_on(doubled, her=False).learn(20)).hindsight is None


def test_an_info_that_cannot_be_kept_is_named():
    class NeedsCamera(Counting):
        def compute_reward(self, achieved, desired, info):
            return float(info["camera"].__class__ is object or info["camera"].exposure)

    with pytest.raises(zoo.EnvError, match=r"compute_reward.*failed.*keeps only numbers"):
        learner_on(NeedsCamera).learn(20)


class NoMethod(gym.Env):
    observation_space, action_space = Counting.observation_space, Counting.action_space
    reset = staticmethod(lambda **_: (Counting.observation_space.sample(), {}))


def test_it_is_refused_without_goals():
    with pytest.raises(zoo.OptionError, match=r"needs a goal environment.*desired_goal.*leave her"):
        zoo.make("td3", "Pendulum-v1", her=True)
    assert "hindsight" not in zoo.make("td3", "Pendulum-v1").summary
    assert "with hindsight" in zoo.make("td3", Counting).summary


def test_goals_without_compute_reward_are_named():
    with pytest.raises(zoo.OptionError, match=r"needs a method compute_reward.*set her to false"):
        zoo.make("td3", NoMethod, her=True)
    with pytest.warns(zoo.ZooWarning, match="without hindsight.*compute_reward"):
        assert not zoo.make("td3", NoMethod).options.her


def test_a_reward_that_ignores_its_goal_is_named():
    class OwnGoal(Counting):
        def compute_reward(self, achieved, desired, info):
            return super().compute_reward(achieved, -np.ones(2), info)

    with pytest.warns(zoo.ZooWarning, match="must use its desired_goal"):
        loop_of(learner_on(OwnGoal).learn(20))._gathered(np.arange(20).repeat(20))


def test_a_new_goal_leaves_the_padding_of_a_stack_alone():
    loop = loop_of(learner_on(Counting, frame_stack=2, frame_padding="zeros").learn(20))
    _, obs = loop._gathered(np.arange(20).repeat(5))
    pads, goals = (obs[FATE][:, 0] == 0).all(axis=1), obs[DESIRED]
    assert pads.any() and (goals[pads, 0] == 0).all() and (goals[pads, 1] > 0).any()
    np.testing.assert_array_equal(goals[~pads, 0], goals[~pads, 1])


def test_a_vector_that_hides_compute_reward_is_refused():
    vector = gym.wrappers.vector.ClipReward(SyncVectorEnv([Counting] * 2), -1, 1)
    make_agent = partial(zoo.make, "td3", vector)
    with pytest.raises(zoo.OptionError, match="function that makes one environment"):
        make_agent(her=True)
    with pytest.warns(zoo.ZooWarning, match="without hindsight"):
        assert not make_agent().options.her


def test_a_run_from_before_the_option_goes_on_without_it(tmp_path):
    learner_on(Counting, her=False, total_steps=30).learn(20).save(tmp_path)
    rewrite(tmp_path, lambda manifest: manifest["recipe"]["options"].pop("her"))
    assert loop_of(zoo.load(tmp_path, env=Counting).learn()).hindsight is None
