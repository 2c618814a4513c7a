"""`agent.actor()` gives, step by step, what the policy did in training."""

import gymnasium as gym
import numpy as np
import pytest

import zoo
from examples.remembering import Cue
from zoo.algorithms import registry
from zoo.envs.wrapping import wrapping

OPEN = {"net_arch": [8], "head_scale": 1.0, "preset": "none"}


def steps(env, seed, count=5):
    env.action_space.seed(seed)
    yield env.reset(seed=seed)[0]
    for _ in range(count):
        obs, _, terminated, *_ = env.step(env.action_space.sample())
        yield obs
        if terminated:
            return


@pytest.mark.parametrize(
    "algorithm, env, padding",
    [(name, "Pendulum-v1", "first") for name in registry.ALGORITHMS]
    + [("ppo", "Pendulum-v1", "zeros"), ("ppo", "Blackjack-v1", "first")],
)
def test_it_stacks_frames_as_training_does(algorithm, env, padding):
    agent = zoo.make(algorithm, env, frame_stack=3, frame_padding=padding, **OPEN)
    act, stacked = agent.actor(), wrapping(agent.options)(gym.make(env))
    for seed in (0, 1):
        act.reset()
        for frame, stack in zip(steps(gym.make(env), seed), steps(stacked, seed), strict=True):
            np.testing.assert_array_equal(act(frame), agent.predict(stack), strict=True)
            assert act.value() == agent.value(stack)
    np.testing.assert_equal(act.outputs(), agent.outputs(stack))


def test_a_batch_is_so_many_actors_and_a_refused_call_leaves_no_mark():
    agent = zoo.make("ppo", "Pendulum-v1", memory="lstm", frame_stack=2, dtype="float64", **OPEN)
    together, alone = agent.actor(n_envs=3), [agent.actor() for _ in range(3)]
    rng, frame = np.random.default_rng(0), np.zeros((3, 3), np.float32)
    for _ in range(8):
        frame[:], done = rng.normal(size=(3, 3)), rng.random(3) < 0.3  # as if its array is reused
        with pytest.raises(zoo.ZooError, match="finite"):
            together(frame * np.nan)
        expected = [act(x) for act, x in zip(alone, frame, strict=True)]
        np.testing.assert_allclose(together(frame), expected, atol=1e-6)
        together.reset(done)
        for index in np.flatnonzero(done):
            alone[index].reset()


def test_calls_with_no_state_refuse_memory_and_point_to_the_actor():
    agent = zoo.make("ppo", "Pendulum-v1", memory="gru")
    for call in (agent.predict, agent.value, agent.outputs):
        with pytest.raises(zoo.OptionError, match=r"agent\.actor\(\)"):
            call(np.zeros(3))


def test_a_wrong_call_is_refused_with_the_remedy():
    masked, obs = zoo.make("vpg", Cue, memory="gru"), np.zeros(3)
    stacking = zoo.make("td3", "Pendulum-v1", frame_stack=4)
    for call, remedy in [
        (lambda: masked.actor()(obs), "Pass action_mask"),
        (lambda: masked.actor()(np.zeros((2, 3))), r"actor\(n_envs=2\)"),
        (lambda: masked.actor(n_envs=2).reset([0, 1]), "True or False for each"),
        (lambda: masked.actor().value(), "no step yet"),
        (lambda: stacking.actor()(np.zeros((4, 3))), "newest frame alone"),
    ]:
        with pytest.raises(zoo.ZooError, match=remedy):
            call()
    act = masked.actor(deterministic=False)
    assert {act(obs, [True, True, False]) for _ in range(30)} == {0, 1}
