"""Evaluation on a changed task, and slips that would otherwise give a wrong result."""

import gymnasium as gym
import pytest

import zoo
from tests.runs.common import Walk, walker
from zoo.cli import flags, main

NAME = "tests.runs.test_variants:Depot"


class Depot(Walk):
    def __init__(self, config=None, fee=0.0, rent=1.0):
        super().__init__(limit=2)
        self.config = {"tariff": 1, "hours": 12, "penalty": 2} | (config or {})
        self.fee, self.monthly, self.level = fee, 30 * rent, 0

    def set_tariff(self, tariff):
        self.config["tariff"] = tariff

    def state_dict(self):
        return {"level": self.level}

    def load_state_dict(self, state):
        self.level = state["level"]

    def step(self, action):
        own = {"fee": self.fee, "monthly": self.monthly, "level": self.level}
        return *super().step(action)[:4], self.config | own


class Tuned(Depot):
    def __init__(self, config={"hours": 5}):  # noqa: B006
        super().__init__(config)


def seen(agent, **env_kwargs):
    return {key: x.item() for key, x in agent.evaluate(1, env_kwargs=env_kwargs).info.items()}


def test_env_kwargs_change_only_what_they_name(tmp_path):
    agent = walker(Depot, env_kwargs={"config": {"tariff": 2, "hours": 8}})
    start = seen(agent)
    assert seen(agent, config={"tariff": 3}) == start | {"tariff": 3}
    assert seen(agent, **{"config.tariff": 3}) == start | {"tariff": 3}
    for name, value in {"fee": 5, "monthly": 7, "level": 4}.items():
        agent.envs.set_attr(name, value)
    agent.envs.call("set_tariff", 9)
    agent.save(tmp_path)
    now = start | {"fee": 5, "monthly": 7, "level": 4, "tariff": 9}
    for each in (agent, zoo.load(tmp_path, env=Depot)):
        assert seen(each, config={"hours": 3}) == now | {"hours": 3}
        assert seen(each, config={"tariff": 2}, fee=0.0) == now | {"tariff": 2, "fee": 0}
        assert seen(each, rent=2) == now | {"monthly": 60}
        assert seen(each) == now


def test_a_default_or_registered_dictionary_is_merged_too(monkeypatch):
    assert seen(walker(Tuned), config={"tariff": 3})["hours"] == 5
    spec = gym.envs.registration.EnvSpec("Depot-v0", NAME, kwargs={"config": {"hours": 6}})
    monkeypatch.setitem(gym.registry, spec.id, spec)
    assert seen(walker(spec.id), config={"tariff": 3})["hours"] == 6


def test_env_kwargs_do_not_hide_that_the_rest_is_another_task(tmp_path):
    walker(Depot({"tariff": 2, "hours": 8})).save(tmp_path)
    agent = zoo.load(tmp_path, env=Depot)
    with pytest.raises(zoo.EnvError, match="config.hours is 12, not 8"):
        seen(agent, config={"tariff": 3})
    assert seen(agent, config={"tariff": 3, "hours": 8})["tariff"] == 3


def test_dotted_flags_and_files_merge(tmp_path):
    words = ['config={"a": {"b": 1}}', "config.a.c=2", "fee=1"]
    assert flags.keyword_arguments(words) == {"config": {"a": {"b": 1, "c": 2}}, "fee": 1}
    (file := tmp_path / "task.toml").write_text("[env_kwargs.config]\nhours = 8")
    agent = walker(Depot, config=file, env_kwargs={"config": {"tariff": 3}})
    assert agent.options.env_kwargs == {"config": {"hours": 8, "tariff": 3}}


def test_a_mistyped_metric_is_refused_and_the_run_goes_on_once_it_is_corrected(tmp_path):
    with (
        pytest.warns(zoo.ZooWarning, match="no number"),
        pytest.raises(zoo.OptionError, match="Did you mean 'min:tariff'"),
    ):
        walker(Depot, eval_metric="min:tarif", out=tmp_path).learn()
    with pytest.raises(zoo.RunError, match="no best policy"):
        zoo.load(tmp_path, best=True)
    assert zoo.load(tmp_path).steps == 16
    assert main(["resume", str(tmp_path), "--env", NAME, "--eval-metric", "min:tariff"]) == 0
    assert zoo.load(tmp_path, best=True).origin.endswith("step 96")
    resumed, whole = zoo.load(tmp_path), walker(Depot, eval_metric="min:tariff").learn()
    assert all((x == whole.weights()[name]).all() for name, x in resumed.weights().items())


def test_another_metric_starts_the_search_for_the_best_again(tmp_path):
    walker(Depot, eval_metric="hours", out=tmp_path).learn(16)
    agent = zoo.load(tmp_path, env=Depot, eval_metric="min:hours").learn(16)
    assert (agent._run.best["steps"], agent._run.best["score"]) == (32, -12)


def test_slips_in_python_are_named():
    with pytest.raises(zoo.OptionError, match="For 90%, write 0.9"):
        walker(eval_metric="success_rate", stop_at=90)
    with pytest.raises(zoo.OptionError, match="progress that remains, and it returns a factor"):
        walker(learning_rate=lambda p: 1e-3 * p)
    with pytest.raises(zoo.OptionError, match=r"callback\(agent\)"):
        walker().learn(8, lambda locals, globals: True)


@pytest.mark.parametrize(
    "algorithm", ["__main__:Mine", type("Mine", (), {"__module__": "__main__"})]
)
def test_an_algorithm_from_a_cell_is_told_to_move_to_a_file(algorithm, tmp_path):
    with pytest.raises(zoo.OptionError, match="writefile mine.py.*'mine:Mine'"):
        zoo.sweep(algorithm, "CartPole-v1", out=tmp_path)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("resume DIR --learning-rate 1e-4", "--init-from DIR --learning-rate"),
        ("resume DIR --total-steps 5", "Use --steps"),
        ("parity sac --memory gru", "latest observations together with --frame-stack"),
        ("train ppo CartPole-v1 --tau 1", "ppo has no option --tau, which is for"),
        ("parity --memory gru", "Name the algorithm first"),
    ],
)
def test_a_flag_gets_the_advice_of_its_keyword(words, message, capsys):
    assert main(words.split()) == 2 and message in capsys.readouterr().err


def test_a_yaml_entry_gets_one_error_for_all_its_keys(tmp_path):
    (file := tmp_path / "ppo.yml").write_text("default:\n  use_sde: true\n  learning_rat: 0.1\n")
    with pytest.raises(zoo.OptionError, match=r"(?s)use_sde.*learning_rat: .*'learning_rate'"):
        zoo.make("ppo", "Pendulum-v1", config=file)
