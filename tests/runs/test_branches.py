"""A run that goes on otherwise than it began loses nothing, and says what changed."""

import gymnasium as gym
import pytest

import zoo
from tests.runs.common import contents

SMALL = {"n_envs": 1, "n_steps": 16, "net_arch": [4], "compile": False}


@pytest.fixture
def base(tmp_path):
    agent = zoo.make("vpg", "CartPole-v1", wrappers=["TimeLimit(50)"], **SMALL)
    agent.learn(16).save(tmp_path / "base")
    return lambda **how: zoo.load(tmp_path / "base", **{"wrappers": ["TimeLimit(50)"]} | how)


def test_one_branch_does_not_replace_another(base, tmp_path):
    first, second = base().learn(16), base().learn(32)
    first.save(tmp_path / "branch")
    before = contents(tmp_path / "branch")
    for write in (second.save, second.record_to):
        with pytest.raises(zoo.RunError, match="does not come from"):
            write(tmp_path / "branch")
    assert contents(tmp_path / "branch") == before
    first.learn(16).save(tmp_path / "branch")  # its own save, and the one that it was loaded from
    first.save(tmp_path / "base")
    assert zoo.load(tmp_path / "base").steps == 48


@pytest.mark.filterwarnings("error::zoo.ZooWarning")
def test_another_environment_or_no_wrappers_is_refused(base):
    base(env=gym.make("CartPole-v1")).learn(1)
    with pytest.raises(zoo.EnvError, match="time limit is 500, not 50"):
        base(wrappers=[]).learn(1)


def test_the_best_policy_is_judged_on_eval_env_alone(tmp_path):
    short = {"eval_env": lambda: gym.make("CartPole-v1", max_episode_steps=3), "out": tmp_path}
    zoo.make("vpg", "CartPole-v1", eval_freq=16, total_steps=48, **SMALL, **short).learn(16)
    with pytest.warns(zoo.ZooWarning, match="without evaluations"):
        zoo.load(tmp_path, out=tmp_path).learn(16)
    zoo.load(tmp_path, **short).learn(16)
    rows = [row.split(",") for row in (tmp_path / "evaluations.csv").read_text().split()[1:]]
    assert [(float(row[0]), float(row[1])) for row in rows] == [(16, 3), (48, 3)]
