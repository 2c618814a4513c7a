"""Experiments judged by a value from `info`, with runs that stop early or start from another."""

import shutil
import sys

import gymnasium as gym
import pytest

import zoo
from tests.runs.common import walker
from tests.runs.test_tracking import Till
from zoo.algorithms.vpg import VPG
from zoo.cli import main
from zoo.experiments import jobs, tuning

TINY = {"n_envs": 1, "n_steps": 8, "net_arch": [4], "eval_episodes": 1, "compile": False}
TINY |= {"total_steps": 64, "eval_freq": 16, "episodes": 2, "seeds": 2}


def test_a_sweep_that_stops_early_is_finished_and_compared_by_info(
    tmp_path, in_process, monkeypatch, capsys
):
    walker(Till, out=tmp_path / "old").learn(8)
    out = tmp_path / "sweep"
    settings = TINY | {"eval_metric": "cost", "log_info": "cost", "keep_checkpoints": 2}
    settings |= {"init_from": tmp_path / "old", "lr_schedule": lambda progress: 1 - progress**2}
    settings |= {"vary": {"stop_at": [10, 11]}}
    done = zoo.sweep("vpg", Till, out=out, **settings)
    assert [zoo.load(run).steps for run in done.finished] == [16, 64, 16, 64]
    monkeypatch.setattr(jobs.Trainer, "advance", None)  # nothing is left to do
    assert zoo.sweep("vpg", Till, out=out, **settings) == done

    by_cost = zoo.compare(out, metric="cost")
    assert [(x.label, x.mean, len(x.scores)) for x in by_cost.summaries] == [
        (f"vpg torch stop_at={x}, from {tmp_path / 'old'}", 10, 2) for x in (10.0, 11.0)
    ]
    assert main(["compare", str(out)]) == 0
    assert "Mean cost  Mean success_rate" in capsys.readouterr().out
    assert ", by cost</h4><table>" in by_cost._repr_html_()
    with pytest.raises(zoo.OptionError, match="Did you mean 'cost'"):
        zoo.compare(out, metric="cots")
    assert zoo.plot(out, metric="success_rate")._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(zoo.OptionError, match="log_info"):
        zoo.plot(out, metric="note")


def test_a_study_minimises_a_value_from_info(tmp_path, in_process, monkeypatch):
    monkeypatch.setattr(VPG, "search", {"gamma": [0.1, 0.5, 0.9]})
    monkeypatch.setattr(tuning, "TRIAL_EPISODES", 1)
    measure = jobs.scores.measure

    def by_gamma(agent, episodes):
        score = measure(agent, episodes)
        score["means"]["info"]["cost"] = agent.options.gamma
        return score

    monkeypatch.setattr(jobs.scores, "measure", by_gamma)
    settings = TINY | {"trials": 4, "seeds": 1, "final_seeds": 1, "stop_at": -1e9}
    with pytest.raises(zoo.OptionError, match="Did you mean 'cost'"):
        zoo.tune("vpg", Till, out=tmp_path, metric="min:cots", **settings)
    tuned = zoo.tune("vpg", Till, out=tmp_path, metric="min:cost", **settings)
    tried = {zoo.load(run).options.gamma for run in tmp_path.glob("trials/*/*/seed*")}
    assert len(tried) > 1 and tuned.trial_score == tuned.options["gamma"] == min(tried)
    with pytest.raises(zoo.RunError, match="whose metric is 'min:cost'"):
        zoo.tune("vpg", Till, out=tmp_path, **settings)


CELL = """
import gymnasium as gym
from tests.runs.common import Walk

BONUS = 100

class Short(Walk):
    def __init__(self):
        super().__init__(limit=3)

class Paid(gym.RewardWrapper):
    def reward(self, reward):
        return BONUS

gym.register("Cell-v0", Short)
"""


def test_what_a_notebook_defines_is_swept_in_real_workers_and_compared(tmp_path, monkeypatch):
    notebook = type(sys)("__main__")
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    monkeypatch.setitem(gym.registry, "Cell-v0", gym.spec("CartPole-v1"))  # so that it goes again
    del gym.registry["Cell-v0"]
    exec(CELL, vars(notebook))
    settings = TINY | {"seeds": 1, "workers": 1, "wrappers": [notebook.Paid]}
    done = zoo.sweep("vpg", [notebook.Short, "Cell-v0"], out=tmp_path / "sweep", **settings)
    assert not done.failed and [x.mean for x in zoo.compare(tmp_path).summaries] == [300, 300]

    shutil.rmtree(tmp_path / "sweep")
    walker(notebook.Short, out=tmp_path / "own").learn()
    with pytest.raises(zoo.RunError, match=r"pass env=\.\.\. to zoo\.compare"):
        zoo.compare(tmp_path)
    assert zoo.compare(tmp_path, env=notebook.Short, metric="length").summaries[0].mean == 3
    with pytest.raises(zoo.RunError, match=r"zoo\.load\(path, out=path\)"):
        walker(notebook.Short, out=tmp_path / "own")
