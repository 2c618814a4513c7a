"""Calls that are nearly right get an error that names the slip."""

import os
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

import zoo

SMALL = {"n_envs": 1, "net_arch": [4], "compile": False, "eval_freq": 0}
HANDS = [(10, 2, 0), (3, 4, 1), (1, 1, 0), (20, 9, 1)]


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda agent: agent.predict(HANDS[0], [0, 1]), "such as action_mask, by name"),
        (lambda agent: agent.predict(np.array(HANDS)), "each row or in each column"),
        (lambda agent: agent.predict([list(x) for x in HANDS]), "each row or in each column"),
        (lambda agent: agent.predict((10, 2, 0, 1)), "4 parts, not 3"),
        (lambda agent: agent.learn(8, True), "callback must be a function"),
        (lambda agent: agent.learn(8, zoo.Agent.close), "Return False"),
        (lambda agent: agent.learn(8, zoo.Agent.learn), "cannot call learn"),
        (lambda agent: agent.evaluate(video=True), "A video must be given by its path"),
        (lambda agent: agent.save(None), "by its path"),
        (lambda _: zoo.compare(["a", "b"]), "Each folder must be given by its path"),
        (lambda _: zoo.make("ppo", "CartPole-v1", config={}), "by its path"),
        (lambda _: zoo.make("ppo", "CartPole-v1", steps=9), "mean 'total_steps'"),
        (lambda _: zoo.make("ppo", "CartPole-v1", n_timesteps=9), "mean 'total_steps'"),
        (lambda _: zoo.make("ppo", "CartPole-v1", n_steps=10**12), "GiB is free. Lower n_steps"),
    ],
)
def test_a_slip_is_named(slip, message):
    with pytest.raises(zoo.ZooError, match=message):
        slip(zoo.make("vpg", "Blackjack-v1", **SMALL))


def test_both_plain_forms_of_a_batch_of_tuples_agree():
    agent = zoo.make("vpg", "Blackjack-v1", **SMALL)
    each = [agent.value(np.array(hand)) for hand in HANDS]
    for batch in (HANDS, tuple(np.array(HANDS).T)):
        np.testing.assert_allclose(agent.value(batch), each, rtol=1e-5)


@pytest.mark.parametrize("result", [None, (0,) * 6])
@pytest.mark.parametrize("wrappers", [[], ["TimeLimit(5)"]])
def test_a_step_that_returns_something_else(result, wrappers):
    class Odd(gym.Wrapper):
        def step(self, action):
            return result

    agent = zoo.make("vpg", lambda: Odd(gym.make("CartPole-v1")), wrappers=wrappers, **SMALL)
    with pytest.raises(zoo.EnvError, match="does not return five values"):
        agent.learn(1)


def test_a_closed_pipe_ends_a_command_quietly(tmp_path):
    zoo.make("vpg", "Blackjack-v1", **SMALL).save(tmp_path)
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "zoo", "eval", tmp_path]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")
