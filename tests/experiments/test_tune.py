import optuna
import pytest

import zoo
from tests.experiments.test_compare import LEVER
from zoo.algorithms import registry
from zoo.algorithms.vpg import VPG
from zoo.experiments import jobs, study, tuning
from zoo.settings.options import validate

SETTINGS = {"total_steps": 128, "n_steps": 2, "net_arch": [], "log_std_init": -1, "eval_freq": 0}
SETTINGS |= {"compile": False, "seeds": 2, "final_seeds": 2, "episodes": 1, "trials": 7}


def test_a_study_prunes_resumes_and_measures_its_winner_again(tmp_path, in_process, monkeypatch):
    monkeypatch.setattr(
        VPG, "search", {"learning_rate": (1e-3, 0.1), "n_steps": [9], "gamma": [0, 1]}
    )
    monkeypatch.setattr(study, "STARTUP_TRIALS", 2)
    monkeypatch.setattr(tuning, "TRIAL_EPISODES", 1)
    advance = jobs.Trainer.advance

    def stopping(self, job):
        if job.directory.parts[-3] == "1" and job.until == 128:
            raise zoo.WorkerError("out of memory")
        return advance(self, job)

    with monkeypatch.context() as patch, pytest.raises(zoo.WorkerError):
        patch.setattr(jobs.Trainer, "advance", stopping)
        zoo.tune("vpg", LEVER, out=tmp_path, **SETTINGS)
    tuned = zoo.tune("vpg", LEVER, out=tmp_path, **SETTINGS)

    trials = optuna.load_study(
        study_name="zoo", storage=f"sqlite:///{tmp_path}/study.sqlite"
    ).trials
    states = [trial.state.name for trial in trials]
    assert len(trials) == 7 and set(states) == {"COMPLETE", "PRUNED"} and states[1] == "COMPLETE"
    assert len({trial.params["learning_rate"] for trial in trials}) == 7
    for trial in trials:
        runs = [zoo.load(run, env=LEVER) for run in tmp_path.glob(f"trials/{trial.number}/*/seed*")]
        assert [run.steps == 128 for run in runs] == [trial.state.name == "COMPLETE"] * 2
        assert trial.value == pytest.approx(sum(run.evaluate(1).mean for run in runs) / 2)
        assert min(run.options.seed for run in runs) == tuning.TUNING_SEEDS

    untuned, winner = tuned.comparison.summaries
    assert untuned.label == "vpg torch untuned" and winner.label.startswith("vpg torch winner-")
    assert set(winner.scores.keys()) == {0, 1} and winner.mean > untuned.mean
    assert [set(x.scores.keys()) for x in zoo.compare(tmp_path).summaries] == [{0, 1}] * 2
    again = zoo.make(config=tuned.config, seed=1).learn()
    assert (again.options.n_steps, again.evaluate(1).mean) == (2, winner.scores[1])
    with pytest.raises(zoo.RunError, match="holds a study whose total_steps is 128, not 64"):
        zoo.tune("vpg", LEVER, out=tmp_path, **SETTINGS | {"total_steps": 64})


def test_a_trial_with_no_gradient_step_fails_and_the_study_goes_on(
    tmp_path, in_process, monkeypatch
):
    monkeypatch.setattr(VPG, "search", {"n_steps": [2, 1000]})
    monkeypatch.setattr(tuning, "TRIAL_EPISODES", 1)
    settings = {key: x for key, x in SETTINGS.items() if key != "n_steps"} | {"seeds": 1}
    settings |= {"n_envs": 1, "total_steps": 256, "trials": 5}
    assert zoo.tune("vpg", LEVER, out=tmp_path, **settings).options == {"n_steps": 2}
    found = optuna.load_study(study_name="zoo", storage=f"sqlite:///{tmp_path}/study.sqlite")
    ends = {(trial.params["n_steps"], trial.state.name) for trial in found.trials}
    assert ends == {(2, "COMPLETE"), (1000, "FAIL")}
    with pytest.raises(zoo.OptionError, match="no gradient step"):
        zoo.tune("vpg", LEVER, out=tmp_path / "none", **settings | {"total_steps": 1})


@pytest.mark.parametrize("name", registry.ALGORITHMS)
def test_every_searched_value_is_allowed(name):
    kind = registry.algorithm(name)
    for option, values in kind.search.items():
        for value in values:
            assert getattr(validate(kind.options_type, {option: value}), option) == value
