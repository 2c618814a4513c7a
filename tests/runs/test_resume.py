"""A run that is saved and loaded is the run that never stopped."""

import gymnasium as gym
import numpy as np
import pytest

import zoo
from benchmarks.resume_kills import CASES, outcome
from tests.runs.common import TOTAL, Walk, assert_same, small
from zoo.envs import collector
from zoo.replay import buffer

pytestmark = pytest.mark.filterwarnings("error::zoo.ZooWarning")


def resumed(agent, path, steps, **how):
    """Save after some steps; then both the agent and its loaded twin go on to the end."""
    agent.learn(steps).save(path)
    return agent.learn(), zoo.load(path, **how).learn()


@pytest.mark.parametrize("backend", ["torch", "tensorflow"])
@pytest.mark.parametrize("algorithm", CASES)
def test_resume_is_exact(algorithm, backend, tmp_path):
    def snapshot(agent):  # mid-episode and mid-rollout, after the replay has wrapped
        if agent.steps == 202:
            agent.save(tmp_path / "stopped")

    unbroken = small(algorithm, backend, out=tmp_path / "unbroken")
    start = unbroken.weights()
    unbroken.learn(callback=snapshot)
    agent = zoo.load(tmp_path / "stopped", out=tmp_path / "stopped")
    assert (agent.steps, agent.backend) == (202, backend)
    assert_same(agent.learn(), unbroken)
    assert outcome(tmp_path / "stopped") == outcome(tmp_path / "unbroken")
    assert any((x != start[k]).any() for k, x in agent.weights().items() if "hidden" in k)


@pytest.mark.parametrize("algorithm", CASES)
def test_it_may_stop_anywhere(algorithm, tmp_path):
    """Before the first step, in warm-up, at an episode's or rollout's end, between two copies."""
    agent = small(algorithm)
    for steps in (0, 1, 17, 14, 14, 1, 83):
        agent.learn(steps).save(tmp_path)
        agent = zoo.load(tmp_path)
    assert_same(agent.learn(), small(algorithm).learn())


@pytest.mark.parametrize("algorithm", CASES)
def test_a_run_moves_between_frameworks(algorithm, tmp_path):
    agents = {}
    for backend in ("torch", "tensorflow"):
        agents[backend] = small(algorithm, backend, dtype="float64").learn(102)
        agents[backend].save(tmp_path / backend)
    for backend, other in (("torch", "tensorflow"), ("tensorflow", "torch")):
        stayed, moved = agents[backend].learn(256), zoo.load(tmp_path / backend, other).learn(256)
        assert type(moved.learner).__module__.startswith(f"backends.{other}")
        expected = stayed.weights() | stayed.learner.export_state()
        for name, x in (moved.weights() | moved.learner.export_state()).items():
            np.testing.assert_allclose(x, expected[name], rtol=0, atol=1e-9, err_msg=name)


@pytest.mark.parametrize(
    "algorithm, env, options",
    [
        ("td3", "Hopper-v5", {}),
        ("ppo", "Ant-v5", {"env_kwargs": {"max_episode_steps": 40}}),
        ("bdq", "Taxi-v4", {}),
        ("vpg", "Blackjack-v1", {}),
        ("td3", Walk, {"vec_env": "subprocess"}),
    ],
)
def test_other_environments(algorithm, env, options, tmp_path):
    agent = small(algorithm, env=env, total_steps=200, eval_freq=0, **options)
    with agent, resumed(agent, tmp_path, 110, env=env)[1] as twin:
        assert_same(agent, twin)


def test_atari(tmp_path):
    """With sticky actions, random starts and a stack of frames."""
    options = {"n_envs": 1, "total_steps": 90, "eval_freq": 0, "train_freq": 16, "threads": 1}
    agent = small("bdq", env="ale_py:ALE/Breakout-v5", batch_size=2, **options)
    assert_same(*resumed(agent, tmp_path, 55))


@pytest.mark.parametrize("stop", [45, 50, 90])
def test_atari_games_that_share_a_seed(tmp_path, monkeypatch, stop):
    """Games of 25 steps: saved in the second, at its end, and in the first of the next seed."""
    monkeypatch.setattr(collector, "ATARI_STEPS_A_SEED", 60)
    options = {"n_envs": 1, "total_steps": 110, "eval_freq": 0, "train_freq": 64, "threads": 1}
    options |= {"batch_size": 2, "wrappers": ["TimeLimit(25)"]}
    agent = small("bdq", env="ale_py:ALE/Breakout-v5", **options)
    assert_same(*resumed(agent, tmp_path, stop, wrappers=options["wrappers"]))
    assert agent._run.ready().collector.seeded == [75]


@pytest.mark.parametrize("wrap", [lambda vector: vector, gym.vector.VectorWrapper])
def test_a_ready_made_vector_environment(tmp_path, wrap):
    def vector():
        return wrap(gym.vector.SyncVectorEnv([Walk, Walk], autoreset_mode="SameStep"))

    assert_same(*resumed(small("ppo", env=vector(), eval_freq=0), tmp_path, 110, env=vector()))


def test_a_replay_in_many_files(tmp_path, monkeypatch):
    monkeypatch.setattr(buffer, "SHARD_BYTES", 300)
    assert_same(*resumed(small(), tmp_path, 202))
    assert len(list(tmp_path.glob("checkpoint/replay-*"))) > 10  # so 10 must come after 9


def test_an_open_schedule_keeps_the_length_that_it_was_given(tmp_path):
    agent = small("ppo", env=Walk, total_steps=None).learn(100)
    agent.save(tmp_path)
    assert_same(zoo.load(tmp_path, env=Walk).learn(300), agent.learn(300))


class Unseeded(Walk):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=int(np.random.default_rng().integers(2**31)))


@pytest.mark.parametrize("algorithm", ["ppo", "td3"])
def test_an_environment_that_does_not_come_back_starts_afresh(algorithm, tmp_path):
    small(algorithm, env=Unseeded).learn(110).save(tmp_path)
    agent = zoo.load(tmp_path, env=Unseeded)
    with pytest.warns(zoo.ZooWarning, match="start fresh episodes"):
        agent.learn()
    steps, _, lengths = agent.episodes.T
    assert agent.steps == TOTAL and set(lengths) == {17}
    assert steps[steps > 110].min() == 110 + 2 * 17


def test_an_endless_episode_keeps_a_bounded_record(tmp_path, monkeypatch):
    monkeypatch.setattr(collector, "MAX_REPLAYED_STEPS", 20)
    agent = small("ppo", env=Walk, env_kwargs={"limit": None}, eval_freq=0, log_freq=10_000)
    sizes = []
    for _ in range(2):
        agent.learn(160).save(tmp_path)
        sizes.append(next(tmp_path.glob("checkpoint/training.*")).stat().st_size)
    assert sizes[0] == sizes[1]
    with pytest.warns(zoo.ZooWarning, match="start fresh episodes"):
        assert zoo.load(tmp_path, env=Walk).learn().steps == TOTAL


def test_the_best_policy_is_kept_beside_the_latest(tmp_path):
    seen = {}
    agent = small(out=tmp_path / "run", eval_freq=20, learning_rate=0.05)
    agent.learn(callback=lambda agent: seen.update({agent.steps: agent.weights()}))
    rows = np.loadtxt(tmp_path / "run/evaluations.csv", delimiter=",", skiprows=1)
    step = rows[rows[:, 1] == rows[:, 1].max(), 0].max()
    assert step < TOTAL
    best = zoo.load(tmp_path / "run", best=True)
    np.testing.assert_equal(best.weights(), seen[step])

    with pytest.raises(zoo.RunError, match="already holds a run"):
        best.learn(20).save(tmp_path / "run")
    best.save(tmp_path / "branch")
    assert_same(zoo.load(tmp_path / "branch").learn(50), best.learn(50))
    assert_same(zoo.load(tmp_path / "run"), agent)


def test_there_is_no_best_without_an_evaluation(tmp_path):
    small().save(tmp_path)
    with pytest.raises(zoo.RunError, match="never evaluated"):
        zoo.load(tmp_path, best=True)


def test_a_loaded_run_cannot_change_its_mathematics(run):
    with pytest.raises(zoo.OptionError, match="cannot change gamma"):
        zoo.load(run, gamma=0.5)
