"""The run is the one that was asked for, in any units."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest

import zoo
from tests.envs.tiny import Walk, make
from tests.training.test_counters import updates_of
from zoo.algorithms import registry

LINEAR = {"lr_schedule": "linear", "learning_rate": 1.0e-3, "n_envs": 1, "n_steps": 10}


def rates_of(agent, *calls):
    seen = updates_of(agent)
    for steps in calls:
        agent.learn(steps)
    return {step: rates["actor"] for step, _, rates in seen}


@pytest.mark.parametrize("first", [None, 50])
def test_a_longer_run_has_the_rates_of_one_planned_that_long_and_saves_its_length(first, tmp_path):
    planned = rates_of(make("vpg", Walk, total_steps=400, **LINEAR), 400)
    longer = rates_of(make("vpg", Walk, total_steps=first, out=tmp_path, **LINEAR), 50, 350)
    assert [longer[step] for step in range(60, 401, 10)] == [*planned.values()][5:]
    assert zoo.load(tmp_path).options.total_steps == 400


@pytest.mark.parametrize(
    ("total", "calls"), [(None, [10]), (10, [10]), (None, [20]), (None, [10, 10, 10, 10])]
)
def test_a_run_of_one_or_two_updates_trains_at_the_schedules_mean(total, calls):
    rates = rates_of(make("vpg", Walk, total_steps=total, **LINEAR), *calls)
    assert [*rates.values()] == pytest.approx([0.505e-3] * (sum(calls) // 10))


def test_a_run_of_one_update_is_evaluated_at_its_end():
    agent = make("vpg", Walk, **LINEAR | {"eval_freq": 1000}).learn(10)
    assert agent._run.best["steps"] == 10


def test_a_run_that_outgrows_two_updates_follows_its_schedule():
    rates = rates_of(make("vpg", Walk, **LINEAR), 10, 30)
    assert [*rates.values()] == pytest.approx([0.505e-3, 0.505e-3, 0.2575e-3, 0.01e-3])


def test_many_small_extensions_hold_each_schedules_mean():
    rates = rates_of(make("vpg", Walk, **LINEAR), *[20] * 10)
    assert [rates[step] for step in (70, 130, 200)] == pytest.approx([0.505e-3] * 3)
    agent = make("bdq", Walk).learn(20).learn(20).learn(20)
    loop = agent._run.ready()
    assert agent._run.plan.open_ended and loop.explorer.epsilon(None) == pytest.approx(0.145)


@pytest.mark.parametrize(
    ("algorithm", "options", "message"),
    [
        ("ppo", {"n_envs": 8, "n_steps": 16}, "a rollout is 8 x 16"),
        ("bdq", {"learning_starts": 100}, "learning_starts is 100"),
        ("bdq", {"learning_starts": 0, "train_freq": 101}, "first update comes at step 101"),
    ],
)
def test_a_run_with_no_gradient_step_is_refused(algorithm, options, message):
    with pytest.raises(zoo.OptionError, match=message):
        make(algorithm, Walk, total_steps=100, **options).learn()
    assert make(algorithm, Walk, total_steps=1000, **options).learn(8).steps == 8
    with pytest.warns(zoo.ZooWarning, match="will not change the policy"):
        assert make(algorithm, Walk, **options).learn(100).options.total_steps == 100_000


def longer_pole():
    env = gym.make("CartPole-v1")
    env.unwrapped.length = 2.0
    return env


@pytest.mark.parametrize(
    ("env", "options", "applies"),
    [
        ("CartPole-v1", {}, True),
        (lambda: gym.make("CartPole-v1", render_mode="rgb_array"), {}, True),
        (gym.wrappers.RecordEpisodeStatistics(gym.make("CartPole-v1")), {}, True),
        ("CartPole-v1", {"preset": "none"}, False),
        ("CartPole-v1", {"env_kwargs": {"sutton_barto_reward": True}}, False),
        ("CartPole-v1", {"wrappers": ["TimeLimit(50)"]}, False),
        (gym.wrappers.ClipReward(gym.make("CartPole-v1"), 0, 0.1), {}, False),
        (longer_pole, {}, False),
        (longer_pole(), {}, False),
    ],
)
def test_a_preset_applies_only_to_its_own_task(env, options, applies):
    agent = zoo.make("ppo", env, **options)
    assert (agent.options.ent_coef == 0.02) == applies == ("the preset for" in agent.summary)


def test_training_starts_by_saying_what_it_will_do(capsys):
    zoo.make("ppo", "CartPole-v1", total_steps=1024, compile=False).learn(8, progress=True)
    assert capsys.readouterr().err.splitlines()[0] == (
        "ppo on CartPole-v1, with the preset for CartPole-v1: 1,024 steps, rollouts of 8 x 64 = "
        "512 steps, 2 updates of 20 gradient steps."
    )


class InUnits(Walk):
    def __init__(self, unit):
        super().__init__(continuous=True)
        self.observation_space, self.unit = gym.spaces.Box(-np.inf, np.inf, (2,), float), unit

    def reset(self, **keywords):
        obs, info = super().reset(**keywords)
        return obs * np.array([self.unit, 1 / self.unit]), info

    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs * np.array([self.unit, 1 / self.unit]), reward * self.unit, *rest


@pytest.mark.parametrize("algorithm", registry.ALGORITHMS)
def test_units_do_not_matter(algorithm):
    def trained(unit):
        agent = make(algorithm, InUnits, env_kwargs={"unit": unit}, dtype="float64").learn(64)
        weights = {k: x for k, x in agent.weights().items() if not k.startswith("normalizer")}
        return weights | {"value": agent.value([unit, 1 / unit]) / unit}

    plain = trained(1.0)
    for unit in (2.0**-30, 2.0**30):  # about 1e-9 and 1e9, and exact
        for name, x in trained(unit).items():
            np.testing.assert_allclose(x, plain[name], rtol=1e-9, err_msg=name)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps])
def test_an_agent_is_not_copied(duplicate):
    with pytest.raises(zoo.ZooError, match="use agent.save"):
        duplicate(make("vpg", Walk))


@pytest.mark.parametrize(
    ("algorithm", "options", "option"),
    [
        ("ppo", {"net_arch": [10**6, 10**6]}, "net_arch"),
        ("ppo", {"n_epochs": 10**12}, "n_epochs"),
        ("td3", {"batch_size": 10**11}, "batch_size"),
        ("td3", {"gradient_steps": 10**11}, "gradient_steps"),
        ("td3", {"buffer_size": 10**12}, "buffer_size"),
        ("bdq", {"bins": 10**11}, "bins"),
    ],
)
def test_a_size_that_cannot_fit_is_refused_at_once(algorithm, options, option):
    with pytest.raises(zoo.OptionError, match=f"GiB is free. Lower .*{option}"):
        zoo.make(algorithm, "Pendulum-v1", **options)


def test_more_heavy_environments_than_fit_are_refused():
    class Heavy(Walk):
        def __init__(self):
            super().__init__()
            self.terrain = np.ones(2**25)

    with pytest.raises(zoo.OptionError, match="takes 25. MiB.*Lower n_envs"):
        make("vpg", Heavy, n_envs=4096).learn(20_000)
