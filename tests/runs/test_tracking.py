"""Values from `info` and from callbacks, on their way to every log."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import zoo
from tests.runs.common import Walk, walker
from zoo.cli import main
from zoo.storage import curves
from zoo.storage.history import Table


class Till(Walk):
    """Episodes of 5 steps, each of which costs `price`."""

    def __init__(self, price=2.0):
        super().__init__(5)
        self.price = price

    def step(self, action):
        obs, reward, terminated, truncated, _ = super().step(action)
        info = {"cost": self.price * self.t, "length": 7, '=cmd|"a,b"': 1, "note": "text"}
        return obs, reward, terminated, truncated, info | {"is_success": self.x.item() > 0}


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_a_table_gains_columns_and_leaves_earlier_views_alone():
    table = Table(["step"])
    table.append(1)
    before = table.rows()
    table.put({"step": 2, "b": 5})
    table.put({"step": 3})
    np.testing.assert_equal(table.rows(), [[1, np.nan], [2, 5], [3, np.nan]])
    assert before.tolist() == [[1]]


def test_info_and_logged_values_reach_every_log_and_survive_a_resume(tmp_path, capsys):
    def callback(agent):
        agent.log("clock", agent.steps)
        if agent.steps > 50:
            agent.log("late", np.float32(2))

    options = {"log_info": ["cost", "length", '=cmd|"a,b"'], "log_freq": 16}
    whole = walker(Till, out=tmp_path / "whole", **options).learn(callback=callback, progress=True)
    assert f"eval {whole.evaluations[-1, 1]:.2f}  success" in capsys.readouterr().err
    run = tmp_path / "run"
    walker(Till, out=run, **options).learn(32, callback)
    zoo.load(run, env=Till, out=run).learn(callback=callback)
    for name in ("episodes", "evaluations", "logged"):
        assert rows(run / f"{name}.csv") == rows(tmp_path / "whole" / f"{name}.csv")

    first = rows(run / "episodes.csv")[0]
    assert (first["length"], first["info.length"], first["cost"]) == ("5", "7.0", "10.0")
    assert first['\'=cmd|"a,b"'] == "1.0" and "note" not in first
    assert whole.episodes.shape == (19, 3) and whole.evaluations.shape == (6, 4)
    assert whole.evaluation_info["cost"].tolist() == [10] * 6
    rate = float(rows(run / "progress.csv")[0]["success_rate"])
    assert rate == whole.episode_info["is_success"][:3].mean()
    logged = rows(run / "logged.csv")
    assert logged[0] == {"step": "16", "clock": "8.5", "late": "nan"}
    assert logged[-1] == {"step": "96", "clock": "88.5", "late": "2.0"}
    events = EventAccumulator(str(run)).Reload()
    for tag, value in {"episodes/cost": 10, "eval/cost": 10, "logged/late": 2}.items():
        assert {event.value for event in events.Scalars(tag)} == {value}
    assert events.Scalars("eval/success_rate") and events.Scalars("episodes/success_rate")

    words = ["eval", str(run), "--env", "tests.runs.test_tracking:Till", "--episodes", "2"]
    assert main(words) == 0 and "cost: 10.0 on average" in capsys.readouterr().out
    assert main([*words, "--env-kwargs", "price=3", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["info"]["cost"] == [15, 15]


def test_a_misspelt_key_and_a_bad_value_are_named():
    with pytest.warns(zoo.ZooWarning, match="no number 'cots'.*Did you mean 'cost'"):
        agent = walker(Till, log_info="cots", eval_freq=0).learn(8)
    with pytest.raises(zoo.OptionError, match="one number for 'x'"):
        agent.log("x", "3")


def test_the_best_policy_goes_by_the_metric():
    agent = walker(Till, eval_metric="min:return").learn()
    worst = agent.evaluations[:, 1].argmin()
    assert agent._run.best["steps"] == agent.evaluations[worst, 0]
    assert walker(Till, eval_metric="min:cost", stop_at=10).learn().steps == 16


def test_a_callback_sees_the_step_as_the_environment_did():
    seen, steps = [], []

    class Watched(Till):
        def step(self, action):
            before, result = self.x, super().step(action)
            seen.append([*before, *action, result[1], *result[0], result[3], result[4]["cost"]])
            return result

    agent = walker(Watched, n_envs=2, eval_freq=0, vec_env="sync", reward_scale=9)
    assert agent.last_step is None
    agent.learn(2)
    seen.clear()
    agent.learn(12, lambda agent: steps.append(agent.last_step))
    found = [
        [*x.obs[i], *x.actions[i], x.rewards[i], *x.next_obs[i], x.truncated[i], x.infos[i]["cost"]]
        for x in steps
        for i in range(2)
    ]
    np.testing.assert_allclose(found, seen, rtol=1e-6)


@pytest.mark.parametrize("returns", [[], [0], [5, 5], [1e-9, 3e-9], [-1e30, np.inf, 1e30]])
def test_a_curve_is_drawn_from_any_returns(returns):
    table = np.array([[step, x, 1, 1] for step, x in enumerate(returns)]).reshape(-1, 4)
    alone = curves.curve_png("$a\nb", {"torch": table})
    both = curves.curve_png("$a\nb", {"torch": table, curves.EVALUATIONS: table})
    assert alone.startswith(b"\x89PNG") and (alone != both) == bool(returns)


def test_predict_takes_tensors_of_either_framework():
    import tensorflow as tf
    import torch

    agent, obs = walker(), np.array([[0.5], [-2.0]])
    tensors = torch.tensor(obs, requires_grad=True), torch.tensor(obs).bfloat16(), tf.constant(obs)
    for tensor in (*tensors, tf.cast(obs, tf.bfloat16), list(tensors[0])):
        np.testing.assert_array_equal(agent.predict(tensor), agent.predict(obs))
    with pytest.raises(zoo.SpaceError, match="cannot be read"):
        agent.predict(torch.empty(1, device="meta"))
