import json
import shutil
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

import zoo
from tests.envs.tiny import Walk, make
from zoo.cli import main
from zoo.experiments import plotting, records
from zoo.experiments.comparison import Contrast, compare_groups
from zoo.experiments.groups import Group, grouped
from zoo.experiments.statistics import Equivalence
from zoo.system import tables


class Lever(gym.Env):
    """One step, whose reward is minus the distance of the action from 0.6."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), -abs(float(action[0]) - 0.6), True, False, {}


LEVER = "tests.experiments.test_compare:Lever"
SETTINGS = {"total_steps": 320, "n_steps": 2, "net_arch": [], "learning_rate": 0.03, "episodes": 1}
SETTINGS |= {"lr_schedule": "linear", "log_std_init": -1, "eval_freq": 0, "compile": False}


def test_the_backends_are_equivalent_until_one_is_handicapped(tmp_path, in_process, monkeypatch):
    zoo.sweep("vpg", LEVER, backends="torch,tf", out=tmp_path / "fair", **SETTINGS)
    fair = zoo.compare(tmp_path / "fair")
    (contrast,) = fair.contrasts
    assert (contrast.verdict, contrast.test.pairs) == ("equivalent", 10)
    assert "equivalent (a collapse rate up to 26% is possible)" in str(fair)
    best = max(summary.mean for summary in fair.summaries)
    assert contrast.test.margin == pytest.approx(0.05 * (best + 0.68), rel=0.2)  # random: -0.68

    from backends.torch.optim import Adam

    step = Adam.step
    monkeypatch.setattr(Adam, "step", lambda self, g, rate, go: step(self, g, rate / 10, go))
    zoo.sweep("vpg", LEVER, backends="torch", seeds=5, out=tmp_path / "slow", **SETTINGS)
    (twin,) = (tmp_path / "fair").glob("*tensorflow*")
    (contrast,) = zoo.compare(twin, tmp_path / "slow").contrasts
    assert (contrast.verdict, contrast.improvement) == ("different", 0)

    labels = [x.label for x in zoo.compare(tmp_path / "fair", tmp_path / "slow").summaries]
    assert labels == ["vpg tensorflow", *(f"vpg torch in {tmp_path / x}" for x in ("fair", "slow"))]


@pytest.fixture
def runs(tmp_path, in_process):
    """Made by `learn`, so that none has a score."""
    for gamma in (0.5, 0.9):
        for seed in (0, 1):
            out = tmp_path / "runs" / f"{gamma}-{seed}"
            make("vpg", "CartPole-v1", gamma=gamma, seed=seed, total_steps=240, out=out).learn()
    return tmp_path / "runs"


def test_the_command_scores_groups_and_prints_each_form(runs, capsys):
    shutil.copytree(runs / "0.5-0", runs / "copy")
    assert main(["compare", str(runs), "--json", "--margin", "7"]) == 0
    out, err = capsys.readouterr()
    assert "seed 0 twice" in err
    (low, high), (contrast,) = json.loads(out).values()
    assert (low["label"], high["label"]) == ("vpg torch gamma=0.5", "vpg torch gamma=0.9")
    assert low["scores"]["1"] == zoo.load(runs / "0.5-1").evaluate(100).mean
    assert contrast["difference"] == pytest.approx(high["mean"] - low["mean"])
    assert (contrast["verdict"], contrast["margin"]) == ("undecided", 7)
    assert main(["compare", str(runs / "0.5-0"), str(runs / "0.9-0"), "--markdown"]) == 0
    assert "| undecided: needs about " in capsys.readouterr().out


def test_runs_that_did_not_finish_withhold_the_verdict():
    def group(label, failures):
        runs = [records.Record("", "", label, x, {}, 1, None, 9, 0) for x in range(10)]
        runs[:failures] = [replace(run, unfinished="NaN") for run in runs[:failures]]
        return Group("", label, runs)

    assert "equivalent" in str(compare_groups([group("a", 0), group("b", 0)]))
    shown = str(compare_groups([group("a", 0), group("b", 1)]))
    assert "9 (+1 unfinished)" in shown and "undecided: some runs are unfinished" in shown


@pytest.mark.parametrize(("needed", "shown"), [(47, "47"), (311, "320"), (79_154, "80,000")])
def test_the_seeds_needed_are_rounded_up_to_two_digits(needed, shown):
    test = Equivalence(0, -2, 2, 1, 10, "undecided", needed)
    assert Contrast("", "a", "b", 0.5, test, False).verdict.endswith(f"about {shown} seeds")


def test_a_changed_environment_is_another_task_with_no_known_threshold(tmp_path, in_process):
    short = {"env_kwargs": {"max_episode_steps": 5}, "total_steps": 32}
    make("vpg", "CartPole-v1", out=tmp_path / "a", **short).learn()
    make("vpg", gym.make("CartPole-v1"), out=tmp_path / "b", total_steps=64).learn(8)
    assert records.read(tmp_path / "a", scored=True).solved is None
    assert records.read(tmp_path / "b", scored=True).env == "CartPole-v1 (made in code)"
    with pytest.raises(zoo.RunError, match="is at step 8 of 64"):
        zoo.compare(tmp_path / "b")


def test_a_score_is_of_the_weights_that_the_run_now_has(tmp_path, capsys):
    agent = make("vpg", Walk, total_steps=32, out=tmp_path).learn()
    assert main(["compare", str(tmp_path)]) == 2 and "--save-score" in capsys.readouterr().err
    assert main(["eval", str(tmp_path), "--env", "tests.envs.tiny:Walk", "--save-score"]) == 0
    assert zoo.compare(tmp_path).summaries[0].mean == agent.evaluate(100).mean
    agent.set_weights({name: -x for name, x in agent.weights().items()})
    agent.save(tmp_path)
    with pytest.raises(zoo.RunError, match="has no score"):
        zoo.compare(tmp_path)


@pytest.mark.parametrize(("by", "column"), [("steps", 0), ("time", 1)])
def test_a_plot_is_the_mean_curve_of_each_group(runs, by, column):
    assert main(["plot", str(runs), "--out", str(runs / "a.svg"), "--by", by]) == 0
    assert b"<svg" in (runs / "a.svg").read_bytes()
    group = grouped(records.find([runs], scored=False))[0]
    (axes,) = plotting.draw({"": [group]}, by).axes
    x, y = axes.lines[0].get_xydata()[-1]
    curves = [record.curve for record in group.records]
    assert x == min(rows[-1, column] for rows in curves) and len(axes.collections) == 1
    assert y == pytest.approx(
        np.mean([np.interp(x, rows[:, column], rows[:, 2]) for rows in curves])
    )
    episodes = zoo.load(runs / "0.5-0").episodes
    assert curves[0][0, 2] == episodes[episodes[:, 0] == episodes[0, 0], 1].mean()


def test_a_crowded_plot_has_distinct_colours_and_titles_that_fit():
    curve = np.array([[1.0, 1, 0], [2, 2, 1]])
    runs = [records.Record("", "", "torch", seed, {}, 1, curve + seed) for seed in (0, 1)]
    groups = [Group("", f"ppo torch gamma={n}", runs) for n in range(14)]
    wrappers = 'CartPole-v1 ["TimeLimit(100)", "NormalizeObservation", "FrameStackObservation(4)"]'
    figure = plotting.draw({f"{wrappers} {n}": groups for n in range(3)})
    figure.draw_without_rendering()
    left, middle, _ = (axes.title.get_window_extent() for axes in figure.axes)
    assert left.x0 > 0 and left.x1 < middle.x0
    assert len({tuple(line.get_color()) for line in figure.axes[0].lines}) == 14


def test_names_stay_text_in_markdown():
    escaped = tables.escaped("a|b <i> [x](y) _z_ net_arch")
    assert escaped == "a&#124;b &#60;i&#62; [x&#93;(y) &#95;z&#95; net_arch"
