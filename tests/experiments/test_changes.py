"""Runs are pooled as seeds only if they had the same environment and the same kind of history."""

import shutil
import sys
from pathlib import Path

import gymnasium as gym
import pytest

import zoo
from tests.runs.common import contents, rewrite
from zoo.algorithms.vpg import VPG
from zoo.cli import main
from zoo.experiments import scores, tuning

TINY = {"total_steps": 16, "n_envs": 2, "n_steps": 4, "net_arch": [], "eval_freq": 0}
TINY |= {"compile": False, "backend": "torch"}
SWEEP = {key: x for key, x in TINY.items() if key != "backend"} | {"episodes": 2}
ENV = f"{__name__}:Pays"
pytestmark = pytest.mark.usefixtures("in_process")


class Pays(gym.Env):
    observation_space, action_space, pay = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2), 100.0

    def __init__(self, bonus=0.0, mode="easy"):
        self.bonus = bonus

    def reset(self, *, seed=None, options=None):
        return self.observation_space.low, {}

    def step(self, action):
        return self.observation_space.high, self.pay + self.bonus, True, False, {}


@pytest.fixture
def edit(monkeypatch):
    return lambda: monkeypatch.setattr(Pays, "pay", 1.0)


def train(out, env=ENV, **options):
    agent = zoo.make("vpg", env, out=out, **TINY | options).learn()
    scores.write(out, scores.measure(agent, 2))
    return agent


def table(*folders, **keywords):
    return [(x.task, x.label, x.scores) for x in zoo.compare(*folders, **keywords).summaries]


def test_a_sweep_refuses_an_edited_environment_unless_told(tmp_path, edit):
    zoo.sweep("vpg", ENV, seeds=1, out=tmp_path, **SWEEP)
    assert not zoo.sweep("vpg", ENV, seeds=2, out=tmp_path, **SWEEP).failed
    before = contents(tmp_path)
    edit()
    with pytest.raises(zoo.EnvError, match="its pay is 1, not 100.*allow_env_change"):
        zoo.sweep("ppo", ENV, seeds=[7], out=tmp_path, **SWEEP)
    assert contents(tmp_path) == before and table(tmp_path) == [
        (ENV, "vpg torch", {0: 100, 1: 100})
    ]

    assert not zoo.sweep("vpg", ENV, seeds=3, out=tmp_path, allow_env_change=True, **SWEEP).failed
    assert table(tmp_path) == [
        (ENV, "vpg torch, from another environment", {0: 1, 1: 1}),
        (ENV, "vpg torch", {2: 1}),
    ]


def test_scores_are_looked_up_by_seed_and_iterated_by_value(tmp_path):
    train(tmp_path, seed=7)
    result = zoo.compare(tmp_path)
    found = result.summaries[0].scores
    assert (found[7], [*found], dict(found)) == (100, [100], {7: 100})
    assert result.to_json()["summaries"][0]["scores"] == {"7": 100}


def test_a_study_refuses_it_too_and_old_scores_never_win(tmp_path, edit, monkeypatch):
    monkeypatch.setattr(VPG, "search", {"learning_rate": (1e-3, 0.1)})
    monkeypatch.setattr(tuning, "TRIAL_EPISODES", 1)
    settings = SWEEP | {"seeds": 1, "final_seeds": 1, "out": tmp_path}
    assert zoo.tune("vpg", ENV, trials=1, **settings).trial_score == 100
    edit()
    with pytest.raises(zoo.EnvError, match="has changed"):
        zoo.tune("vpg", ENV, trials=2, **settings)
    with pytest.raises(zoo.RunError, match="Raise trials"):
        zoo.tune("vpg", ENV, trials=1, allow_env_change=True, **settings)
    tuned = zoo.tune("vpg", ENV, trials=2, allow_env_change=True, **settings)
    assert [tuned.trial_score, *(x.mean for x in tuned.comparison.summaries)] == [1, 1, 1]


def test_versions_of_an_environment_are_compared_only_on_purpose(tmp_path, capsys):
    for seed, bonus in enumerate((0.0, 5.0)):
        train(tmp_path / str(seed), lambda bonus=bonus: Pays(bonus), seed=seed)
    with pytest.warns(zoo.ZooWarning, match="kept apart from version 1, since its bonus is 5"):
        apart = zoo.compare(tmp_path)
    names = [f"Pays (made in code) (version {n})" for n in (1, 2)]
    assert [x.task for x in apart.summaries] == names and not apart.contrasts
    (contrast,) = zoo.compare(tmp_path, allow_env_change=True).contrasts
    assert (contrast.b, contrast.test.difference) == (f"vpg torch, on {names[1]}", 5)
    assert main(["plot", str(tmp_path), "--out", f"{tmp_path}/a.svg", "--allow-env-change"]) == 0
    assert "kept apart" not in capsys.readouterr().err


def test_one_environment_is_one_task_however_it_was_made(tmp_path):
    train(tmp_path / "a", seed=0)
    train(tmp_path / "b", lambda: Pays(), seed=1)
    train(tmp_path / "c", env_kwargs={"bonus": 0.0}, seed=2, threads=2)
    train(tmp_path / "d", frame_stack=2)
    train(tmp_path / "e", env_kwargs={"mode": "hard"})  # text that may matter later in an episode
    assert [(task, label, [*found.keys()]) for task, label, found in table(tmp_path)] == [
        (ENV, "vpg torch frame_stack=1", [0, 1, 2]),
        (ENV, "vpg torch frame_stack=2", [0]),
        (f'{ENV} {{"mode": "hard"}}', "vpg torch", [0]),
    ]


def test_extended_warm_started_and_gpu_runs_are_groups_of_their_own(tmp_path):
    plain = train(tmp_path / "0", seed=0)
    extended = train(tmp_path / "1", seed=1, total_steps=8).learn(8)
    warm = zoo.make("vpg", ENV, out=tmp_path / "2", seed=2, **TINY)
    warm.set_weights(plain.weights())
    for name, agent in (("1", extended), ("2", warm.learn())):
        scores.write(tmp_path / name, scores.measure(agent, 2))
    train(tmp_path / "3", seed=3)
    rewrite(tmp_path / "3", lambda x: x["recipe"]["options"].update(device="cuda"))
    assert [label for _, label, _ in table(tmp_path)] == [
        f"vpg torch{condition}"
        for condition in ("", ", extended", ", from set_weights", ", on cuda")
    ]


@pytest.mark.filterwarnings("ignore::zoo.ZooWarning")
def test_a_stored_score_does_not_outlive_its_cap(tmp_path):
    train(tmp_path, "CartPole-v1", eval_max_steps=3)
    zoo.load(tmp_path, eval_max_steps=5).save(tmp_path)
    assert zoo.compare(tmp_path).summaries[0].mean == 5


def test_an_exported_policy_is_no_seed(tmp_path):
    train(tmp_path / "run").save(tmp_path / "policy", policy_only=True)
    with pytest.warns(zoo.ZooWarning, match="Exported policies are not runs"):
        assert table(tmp_path) == [(ENV, "vpg torch", {0: 100})]


def test_a_sweep_of_format_1_goes_on_as_one_group(tmp_path):
    old = Path(__file__).parent / "format-1-sweep"
    run = shutil.copytree(old, tmp_path / "bdq_CartPole-v1_torch/seed0")
    before = contents(run)
    settings = {"total_steps": 32, "learning_starts": 8, "net_arch": [2], "buffer_size": 32}
    settings |= {"env_kwargs": {"max_episode_steps": 9}, "episodes": 2, "backends": "torch"}
    assert not zoo.sweep("bdq", "CartPole-v1", seeds=2, out=tmp_path, **settings).failed
    assert [(label, [*found.keys()]) for _, label, found in table(tmp_path)] == [
        ("bdq torch", [0, 1])
    ]
    assert contents(run) == before


def test_an_outside_algorithm_is_swept_and_compare_never_imports_it(tmp_path, monkeypatch):
    (tmp_path / "outsider.py").write_text(
        "from zoo.algorithms.vpg import VPG\n"
        "class Mine(VPG):\n"
        "    learners = {'torch': VPG.learners['torch']}\n"
        "    search = {'learning_rate': (1e-3, 0.1)}\n"
    )
    monkeypatch.setattr(tuning, "TRIAL_EPISODES", 1)
    name, out = f"{tmp_path}/outsider:Mine", tmp_path / "sweep"
    zoo.tune(name, ENV, trials=1, seeds=1, final_seeds=1, out=tmp_path / "study", **SWEEP)
    with pytest.warns(zoo.ZooWarning, match="left out"):
        done = zoo.sweep(name, ENV, backends="torch,tf", seeds=1, out=out, **SWEEP)
    assert len(done.finished) == 1 and "no learner for tensorflow" in str(done.failed)

    del sys.modules["outsider"]
    assert table(out) == [(ENV, f"{name} torch", {0: 100})]
    (done.finished[0] / "scores.json").unlink()
    with pytest.raises(zoo.RunError, match="zoo eval .* --algorithm .*outsider:Mine"):
        zoo.compare(out)
    assert "outsider" not in sys.modules
