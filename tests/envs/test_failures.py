"""An environment that goes wrong stops the run with the cause, before any harm."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial

import gymnasium as gym
import numpy as np
import psutil
import pytest

import zoo
from tests.envs.tiny import Faulty, Walk, make, same_weights

NAN = np.float32([0, np.nan])


@pytest.mark.parametrize("algorithm", ["ppo", "bdq"])
@pytest.mark.parametrize(
    ("what", "value", "error", "message"),
    [
        ("obs", NAN, zoo.NonFiniteError, r"the observation is nan at index \[1\]"),
        ("reward", -np.inf, zoo.NonFiniteError, "the reward is -inf"),
        ("obs", np.zeros(3), zoo.SpaceError, r"the observation has shape \(3,\), but .* \(2,\)"),
        ("reward", [1, 2], zoo.EnvError, r"the reward \[1, 2\] is not one number"),
    ],
)
def test_a_bad_step_reaches_neither_weights_nor_replay(
    algorithm, what, value, error, message, tmp_path
):
    env = partial(Faulty, what, value, at=24)
    agent = make(algorithm, env, n_envs=1, checkpoint_freq=20, out=tmp_path, total_steps=50)
    with pytest.raises(error, match=f"^Step 24: In environment 0, {message}"):
        agent.learn()
    sound = make(algorithm, Walk, n_envs=1, total_steps=50).learn(20)
    assert same_weights(zoo.load(tmp_path).weights(), sound.weights())
    assert same_weights(agent.weights(), sound.learn(3).weights())
    assert algorithm == "ppo" or len(agent._run.ready().replay) == 23


@pytest.mark.parametrize("backend", ["torch", "tf"])
@pytest.mark.parametrize(("algorithm", "options"), [("vpg", {}), ("bdq", {"batch_size": 200})])
def test_a_loss_that_overflows_does_not_reach_the_weights(algorithm, options, backend):
    agent = make(
        algorithm,
        partial(Faulty, "reward", 1e30),
        backend,
        n_envs=1,
        normalize_reward=False,
        **options,
    )
    before = agent.learner.export_state()
    with pytest.raises(zoo.NonFiniteError, match=r"^Step \d+: In the update, .*loss is inf"):
        agent.learn(50)
    assert same_weights(before, agent.learner.export_state())


@pytest.mark.parametrize(
    ("what", "message"),
    [("raise", "raised RuntimeError: the arm fell off"), ("die", "died with status 7")],
)
def test_a_subprocess_that_fails_is_named_and_none_is_left(what, message):
    before = set(psutil.Process().children())
    agent = make("vpg", partial(Faulty, what), n_envs=2, vec_env="subprocess")
    with pytest.raises(zoo.WorkerError, match=f"Step 6: Environment 0 {message}"):
        agent.learn(50)
    assert set(psutil.Process().children()) <= before


def test_a_stuck_subprocess_ends_with_its_killed_parent():
    code = (
        "from tests.envs.tiny import Faulty, make\n"
        "make('vpg', lambda: Faulty('hang'), n_envs=1, vec_env='subprocess').learn(9)"
    )
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE, env=env) as parent:
        child = psutil.Process(int(parent.stderr.readline()))
        parent.kill()
        assert parent.stderr.read() == b""  # returns once the child, which shares it, has gone
    deadline = time.monotonic() + 5  # the kernel closes its files just before it marks it dead
    with suppress(psutil.NoSuchProcess):
        while child.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
            time.sleep(0.01)
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE


class NoSeed(Walk):
    def reset(self):
        return np.zeros(2)


class NoInfo(Walk):
    def reset(self, **keywords):
        return super().reset(**keywords)[0]


class FourValues(Walk):
    def step(self, action):
        return super().step(action)[:4]


class NotGymnasium:
    step = reset = None


@pytest.mark.parametrize("env", [NoSeed, NoInfo, FourValues, NotGymnasium])
def test_an_old_style_environment_is_named(env):
    with pytest.raises(zoo.EnvError, match="old-style Gym"):
        make("vpg", env).learn(8)


def test_evaluation_of_an_endless_environment_stops_at_the_cap():
    endless = gym.wrappers.TransformReward(Walk(length=None), float)
    endless.step = lambda action: (np.zeros(2, np.float32), 1.0, False, False, {})
    agent = make("vpg", Walk)
    with pytest.warns(zoo.ZooWarning, match="1 of 1 evaluation episodes .* after 10,000 steps"):
        result = agent.evaluate(1, env=endless)
    assert (result.mean, result.capped) == (10_000, 1)


@pytest.mark.parametrize(
    ("env", "package", "extra"),
    [
        ("Hopper-v5", "mujoco", "mujoco"),
        ("LunarLander-v3", "Box2D", "box2d"),
        ("ALE/Pong-v5", "ale_py", "atari"),
    ],
)
def test_a_missing_extra_says_what_to_install(env, package, extra):
    code = (
        f"import sys, zoo.cli; sys.modules[{package!r}] = None\n"
        f"sys.exit(zoo.cli.main(['train', 'ppo', {env!r}]))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 2 and f"pip install 'parity-zoo[{extra}]'" in done.stderr
