"""What `info` reports, and changes made to the environments from outside them."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest

import zoo
from tests.envs.test_vectors import vec_env
from tests.envs.tiny import Walk, make, same_step, same_weights

pytestmark = pytest.mark.filterwarnings("error::zoo.ZooWarning")


class Shop(gym.Env):
    """Three steps. It reuses its info, and reports a bonus only at the first step."""

    observation_space, action_space = gym.spaces.Box(0, 9, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.float32([0]), {}

    def step(self, action):
        self.t += 1
        info = {"profit": np.float32(2 * self.t), "is_success": self.t == 3, "name": "shop"}
        info |= {"bonus": 7} if self.t == 1 else {"costs": {"rent": -self.t}}
        return np.float32([self.t]), 1.0, False, self.t == 3, info


LAST = {"profit": 6.0, "is_success": 1.0, "bonus": 7.0, "costs.rent": -3.0}


@pytest.mark.parametrize(
    ("env", "options"),
    [
        (lambda: Shop, {"n_envs": 2}),
        (lambda: Shop, {"n_envs": 2, "vec_env": "subprocess"}),
        (lambda: gym.vector.VectorWrapper(gym.vector.SyncVectorEnv([Shop] * 2)), {}),
        (lambda: gym.vector.VectorWrapper(same_step(Shop)), {}),
        (lambda: vec_env(Shop), {}),
    ],
)
def test_every_pool_reports_last_values_and_the_steps_infos(env, options):
    finished, profits = [], []

    def note(agent):
        collector = agent._run.ready().collector
        finished.extend(collector.episode_infos)
        profits.append(collector.infos()[1].get("profit"))

    with make("vpg", env(), log_info=["bonus", "costs.rent"], **options) as agent:
        agent.learn(24, note)
    assert len(finished) >= 6 and all(info.items() >= LAST.items() for info in finished)
    assert profits[:3] == [2, 4, 6]


def test_evaluation_has_every_number_of_info():
    agent = make("vpg", Shop)
    result = agent.evaluate(3)
    assert {key: x.tolist() for key, x in result.info.items()} == {k: [LAST[k]] * 3 for k in LAST}
    assert result.success_rate == 1 and make("vpg", Walk).evaluate(1).success_rate is None
    with pytest.warns(zoo.ZooWarning, match="had not ended"):
        capped = agent.evaluate(1, max_steps=2)
    assert (capped.info["profit"], capped.success_rate) == ([4], 0)


def test_a_logged_key_that_is_no_number_is_named():
    with pytest.raises(
        zoo.EnvError, match="log_info names 'name', but its value in info is 'shop'"
    ):
        make("vpg", Shop, log_info=["name"]).learn(64)


class Windy(Walk):
    def __init__(self):
        super().__init__(length=9)
        self.wind, self.gusts = 0.0, {"count": 0}

    def blow(self, more):
        self.gusts["count"] += more
        return self.gusts["count"]

    def step(self, action):
        self.x += self.wind + self.gusts["count"]
        obs, reward, _, truncated, _ = super().step(action)
        return obs, reward, False, truncated, {"wind": self.wind, "gusts": self.gusts["count"]}


def weather(agent):
    if agent.steps in (6, 22, 26, 50):
        envs = agent.envs
        envs.set_attr("wind", agent.steps / 10)
        envs.call("blow", more=1)


@pytest.mark.parametrize("vec_env", ["sync", "subprocess"])
def test_changes_reach_every_copy_evaluation_and_a_resumed_run(vec_env, tmp_path):
    with make("ppo", Windy, n_envs=2, total_steps=64, vec_env=vec_env) as agent:
        agent.learn(30, weather).save(tmp_path)
        assert agent.envs.get_attr("gusts") == [{"count": 3}] * 2
        agent.learn(callback=weather)
        assert agent.evaluate(1).info == {"wind": 5, "gusts": 4}
    assert agent.evaluate(1, env=Windy).info == {"wind": 0, "gusts": 0}
    resumed = zoo.load(tmp_path, env=Windy, vec_env="sync")
    assert resumed.evaluate(1).info == {"wind": 2.6, "gusts": 3}
    assert resumed.envs.get_attr("wind") == [2.6, 2.6]
    assert same_weights(resumed.learn(callback=weather).weights(), agent.weights())


def test_a_change_to_an_instance_survives_evaluation_in_mid_episode():
    def heavier(agent):
        if agent.steps == 3:
            agent.envs.set_attr("gravity", 30.0)

    def trained(**options):
        return make("ppo", gym.make("CartPole-v1"), **options).learn(16, heavier).weights()

    assert same_weights(trained(eval_freq=5, eval_episodes=1), trained())


def test_a_change_before_the_first_step_holds_from_the_first_episode(tmp_path):
    agent = make("vpg", partial(Walk, length=5), n_envs=2)
    agent.envs.set_attr("length", 1)
    agent.save(tmp_path)
    for each in (agent, zoo.load(tmp_path, env=Walk)):
        assert each.learn(8).episodes[:, 2].tolist() == [1] * 8


def test_a_wrong_name_or_a_value_that_cannot_be_saved_is_reported():
    envs = make("vpg", Windy, n_envs=2).envs
    with pytest.raises(zoo.EnvError, match="have no 'blw'. Did you mean 'blow'"):
        envs.call("blw", 1)
    with pytest.raises(zoo.OptionError, match="would break the episodes"):
        envs.call("reset")
    with pytest.warns(zoo.ZooWarning, match="Did you mean 'wind'"):
        envs.set_attr("wnd", 1)
    with pytest.warns(zoo.ZooWarning, match="checkpoint cannot hold"):
        envs.set_attr("wind", print)


def test_a_vector_environment_is_reached_through_its_own_methods():
    envs = make("vpg", vec_env(Windy)).envs
    envs.set_attr("wind", [1.0])
    assert envs.get_attr("wind") == [[1.0]] * 3 and envs.call("blow", 2) == [2] * 3
