"""Copies move to a worker process only where nobody could tell, and the run is the same."""

import random
import time
import warnings
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import psutil
import pytest

import zoo
from tests.envs.tiny import Walk, make, same_weights
from zoo.envs import parallel, sharing
from zoo.envs.changes import Request
from zoo.system import machine

pytestmark = pytest.mark.filterwarnings("error::zoo.ZooWarning")
TOLL, LOG, PRICES = 0.0, [], {"bread": 1.0}


@pytest.fixture
def expensive(monkeypatch):
    """Every environment counts as expensive, and one core as spare."""
    for name in ("LEAST_SHARE", "LEAST_LASTING_SHARE"):
        monkeypatch.setattr(parallel, name, 1e-9)
    monkeypatch.setattr(parallel, "TRIAL_STEPS", 3)
    monkeypatch.setattr(parallel, "REVIEW_SECONDS", 1e9)
    monkeypatch.setattr(machine, "cores", lambda: 2)
    monkeypatch.setattr(machine.Load, "spare_cores", lambda self, ours=(): 1)


def pool_of(agent):
    return agent._run.ready().collector.pool


def away(agent):
    return [home is not None for home in getattr(pool_of(agent), "homes", [])]


def hurry(agent):
    """Wait for the worker, which training would not. It first falls behind, and catches up."""
    for helper in getattr(pool_of(agent), "helpers", ()) if agent.steps >= 40 else ():
        while helper.busy and not helper.process.has_answered():
            time.sleep(0.01)


class Jammed(RuntimeError):
    pass


class Career(Walk):
    """It counts its episodes, draws from NumPy's global stream, and reads a class attribute."""

    bonus = 0.0

    def __init__(self):
        super().__init__()
        self.episode, self.wind, self.jam_at = 0, 0.0, None

    def reset(self, **keywords):
        self.episode += 1
        return super().reset(**keywords)

    def step(self, action):
        obs, reward, *ends, _ = super().step(action)
        if self.steps == self.jam_at:
            raise Jammed("the arm is stuck")
        reward += (
            self.episode + self.bonus - TOLL * PRICES["bread"] + self.wind + np.random.random()
        )
        return obs, reward, *ends, {"episode_number": self.episode, "paid": reward}


def test_a_users_environment_runs_the_same_in_a_worker(expensive, monkeypatch, tmp_path):
    def run(vec_env):
        seen = []

        def meddle(agent):
            hurry(agent)
            seen.append(agent.last_step.infos)
            if agent.steps in (8, 100):
                agent.envs.set_attr("wind", agent.steps)
            if agent.steps == 120:
                monkeypatch.setattr(Career, "bonus", 3.0)
                monkeypatch.setitem(globals(), "TOLL", 0.5)
            if agent.steps == 140:
                monkeypatch.setitem(PRICES, "bread", 4.0)

        monkeypatch.setattr(Career, "bonus", 1.0)
        monkeypatch.setitem(globals(), "TOLL", 0.0)
        monkeypatch.setitem(PRICES, "bread", 2.0)
        agent = make("ppo", Career, n_envs=4, vec_env=vec_env).learn(160, meddle)
        return agent, seen

    before = set(psutil.Process().children())
    (agent, seen), (plain, expected) = run("auto"), run("sync")
    assert away(agent) == [False, False, True, True]
    assert same_weights(agent.weights(), plain.weights()) and seen == expected
    assert agent.envs.get_attr("episode") == plain.envs.get_attr("episode")

    with pytest.raises(zoo.EnvError, match="Set vec_env to sync"):
        agent.envs.set_attr("wind", lambda: LOG.append(1))

    pool_of(agent).call(3, "reach", Request("set", "jam_at", (42,)))
    with pytest.raises(Jammed, match="the arm is stuck"):
        agent.learn(40)
    assert set(psutil.Process().children()) <= before


def test_stock_copies_come_back_go_out_again_and_resume_exactly(expensive, tmp_path):
    places = []

    def review(agent):
        hurry(agent)
        pool = pool_of(agent)
        if agent.steps in (100, 400):  # a review in which the worker was slower
            pool.spent, pool.in_turn, pool.next_look = 2e9, 0.0, 0.0
            agent.save(tmp_path / str(agent.steps))
        if not places or places[-1] != sum(away(agent)):
            places.append(sum(away(agent)))

    settings = {"n_envs": 4, "total_steps": 720, "wrappers": ["NormalizeObservation"]}
    with make("vpg", "CartPole-v1", **settings) as agent:
        weights = agent.learn(callback=review).weights()
    assert [x for x in places if x != 1] == [0, 2, 0, 2]
    plain = make("vpg", "CartPole-v1", vec_env="sync", **settings).learn()
    resumed = zoo.load(tmp_path / "100", wrappers=settings["wrappers"], vec_env="sync").learn()
    assert same_weights(weights, plain.weights()) and same_weights(weights, resumed.weights())


def test_a_worker_that_plays_otherwise_is_not_used(expensive, monkeypatch):
    from gymnasium.envs.classic_control import pendulum

    monkeypatch.setattr(pendulum, "DEFAULT_X", 0.1)  # a new process does not have this
    with make("vpg", "Pendulum-v1", n_envs=4) as agent:
        agent.learn(80, hurry)
        assert not any(away(agent)) and not pool_of(agent).helpers


@pytest.mark.parametrize("why", ["cheap", "busy", "one core", "sweep worker"])
def test_no_process_is_started_where_it_would_not_pay(why, expensive, monkeypatch):
    changes = {
        "cheap": (parallel, "LEAST_SHARE", 1.0),
        "busy": (machine.Load, "spare_cores", lambda self: 0),
        "one core": (machine, "cores", lambda: 1),
        "sweep worker": (machine, "is_worker", lambda: True),
    }
    monkeypatch.setattr(*changes[why])
    before = set(psutil.Process().children())
    with make("vpg", "CartPole-v1", n_envs=4).learn(32):
        assert set(psutil.Process().children()) <= before


def stepping(function, **attributes):
    """A Walk that calls the function at every step."""

    class Stepping(Walk):
        def step(self, action):
            function(self)
            return super().step(action)

    return type("Own", (Stepping,), attributes)


def counts_globally(env):
    global TOLL
    TOLL += 1


def counts_on_a_class(env):
    Career.bonus += 1


def counts_on_its_class(env):
    type(env).calls += 1


def counts_in_a_closure():
    calls = 0

    def count(env):
        nonlocal calls
        calls += 1

    return count


def raises_prices(env):
    PRICES["bread"] += 1


def keeps_prices(env):
    env.prices = PRICES


@dataclass(frozen=True)
class Order:
    size: int = 1
    items: list = field(default_factory=list)


class Place(NamedTuple):
    x: int
    y: int = 0


def kept_by_its_factory():
    LOG.append(env := Walk())
    return env


def code_of(factory):
    return sharing.contained(factory(), factory, ())


@pytest.mark.parametrize(
    "factory",
    [
        stepping(counts_globally),
        stepping(counts_on_a_class),
        stepping(counts_on_its_class, calls=0),
        stepping(counts_in_a_closure()),
        stepping(lambda env: LOG.append(1)),
        stepping(LOG.append),
        stepping(raises_prices),
        stepping(keeps_prices),
        stepping(lambda env: PRICES.update(bread=2)),
        stepping(lambda env: env.rows[0].append(1), rows=[[]]),
        stepping(lambda env: env.shared.append(1), shared=[]),
        stepping(lambda env: print(env.t)),
        stepping(lambda env: np.save("x", env.x)),
        stepping(lambda env: psutil.cpu_count()),
        partial(Walk, config={"level": 1}),
        partial(Walk, render_mode="rgb_array"),
        lambda: gym.wrappers.TransformReward(Walk(), lambda x: LOG.append(x) or x),
        kept_by_its_factory,
    ],
)
def test_an_environment_that_shares_anything_stays_in_this_process(factory):
    assert code_of(factory) is None


def test_an_environment_that_only_computes_may_move():
    assert code_of(stepping(lambda env: time.sleep(TOLL), size=(1, 2)))
    assert code_of(lambda: gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda x: 2 * x))
    assert code_of(stepping(lambda env: (Order(), Place(1))))
    assert code_of(stepping(lambda env: env.moves[env.t % len(env.moves)], moves=[(0, 1), (1, 0)]))
    assert code_of(stepping(lambda env: random.random())).uses_random


class Promoted(Walk):
    """Only after more episodes than any check plays."""

    def __init__(self):
        super().__init__()
        self.wins = 0

    def step(self, action):
        self.wins += 1
        obs, reward, *rest = super().step(action)
        return obs, reward + (self.wins > 10**6), *rest


@pytest.mark.parametrize(
    ("env", "options", "copies"),
    [
        ("CartPole-v1", {"memory": "gru"}, 16),
        ("Pendulum-v1", {"memory": "lstm", "eval_max_steps": 9}, 16),
        ("Pendulum-v1", {"net_arch": [70, 33], "activation": "elu", "eval_max_steps": 9}, 16),
        ("Pendulum-v1", {"layer_norm": True, "activation": "gelu", "eval_max_steps": 9}, 16),
        ("Taxi-v4", {"eval_max_steps": 9}, 16),
        (Walk, {"frame_stack": 2, "env_kwargs": {"length": 9}}, 16),
        (Promoted, {}, 1),
    ],
)
def test_episodes_played_together_are_those_played_alone(env, options, copies):
    warnings.filterwarnings("ignore", ".* had not ended")
    agent = make("ppo", env, head_scale=1.0, **options)
    together = agent.evaluate(18, seed=5)
    assert len(agent._run.envs._eval_pool.envs) == copies
    alone = [agent.evaluate(1, seed=seed) for seed in range(5, 23)]
    assert together.returns.tolist() == [x.mean for x in alone]
    assert together.lengths.tolist() == [x.lengths[0] for x in alone]


def test_a_fault_in_a_batch_names_its_episode():
    class Unlucky(Walk):
        def reset(self, *, seed=None, options=None):
            self.unlucky, self.length = seed == 1002, 2 if seed == 1000 else 5
            return super().reset(seed=seed)

        def step(self, action):
            obs, reward, _, *rest = super().step(action)
            return obs, np.nan if self.unlucky and self.t == 4 else reward, False, *rest

    with pytest.raises(zoo.NonFiniteError, match="^Evaluation episode 3, step 4: "):
        make("vpg", Unlucky).evaluate(4, seed=1000)
