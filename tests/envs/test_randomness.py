"""One seed gives one run, whatever an environment draws from."""

import random

import gymnasium as gym
import numpy as np
import pytest

import zoo
from tests.envs.tiny import make, same_weights

pytestmark = pytest.mark.filterwarnings("error::zoo.ZooWarning")


class Draws(gym.Env):
    """Three steps, each paying a random number. It never passes its seed on."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, source):
        self.source, self.rng, self.legacy = source, np.random.default_rng(), random.Random()

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.float32([0]), {}

    def step(self, action):
        self.t += 1
        draw = {
            "numpy": np.random.normal,
            "python": random.random,
            "space": lambda: self.observation_space.sample()[0],
            "generator": self.rng.random,
            "Random": self.legacy.random,
            "np_random": lambda: self.np_random.random(),
        }[self.source]
        return np.float32([self.t / 3]), float(draw()), self.t == 3, False, {}


def run(source, **options):
    return make("ppo", Draws, env_kwargs={"source": source}, n_envs=2, total_steps=64, **options)


@pytest.mark.parametrize("source", ["numpy", "python", "space", "generator", "Random", "np_random"])
def test_every_source_follows_the_seed(source, tmp_path):
    first = run(source).learn(20)
    first.save(tmp_path)
    returns = first.learn().episodes[:, 1]
    assert len(set(returns)) == len(returns)
    for other in (run(source, eval_freq=8).learn(), zoo.load(tmp_path, env=Draws).learn()):
        np.testing.assert_array_equal(other.episodes, first.episodes)
    assert run(source, seed=1).learn().episodes[0, 1] != returns[0]
    scores = first.evaluate(3, seed=0).returns.tolist()
    assert len(set(scores)) == 3 and first.evaluate(2, seed=1).returns.tolist() == scores[1:]


def test_subprocesses_draw_the_same():
    with run("python", vec_env="subprocess") as apart:
        assert same_weights(apart.learn().weights(), run("python").learn().weights())


@pytest.mark.parametrize("source", ["numpy", "python"])
def test_the_users_generators_are_left_as_found_and_serve_the_callbacks(source):
    def draws(count):
        return [(random.random(), np.random.random()) for _ in range(count)]

    def seeded():
        random.seed(5)
        np.random.seed(5)

    seeded()
    expected, seen = draws(33), []
    seeded()
    run(source).learn(callback=lambda agent: seen.extend(draws(1))).evaluate(2)
    assert seen + draws(1) == expected

    seeded()
    normals = np.random.normal(size=2).tolist()
    seeded()
    first = np.random.normal()  # leaves the second of a pair waiting
    run(source).learn().evaluate(1)
    assert [first, np.random.normal()] == normals


def test_a_draw_that_comes_only_late_follows_the_seed_too():
    class Late(Draws):
        steps = 0

        def step(self, action):
            self.steps += 1
            self.source = "python" if self.steps > 2000 else "np_random"
            return super().step(action)

    def returns():
        options = {"env_kwargs": {"source": ""}, "n_envs": 1, "n_steps": 700}
        return make("vpg", Late, **options).learn(2100).episodes

    np.testing.assert_array_equal(returns(), returns())
