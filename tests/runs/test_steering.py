"""Stopping early, kept checkpoints, schedules, and starting from another run."""

import json
import math
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import zoo
from tests.runs.common import Walk, assert_same, small, walker
from zoo.cli import main
from zoo.settings.options import Options, validate
from zoo.settings.schedules import NAMES, scheduled
from zoo.storage import kept, transfer
from zoo.storage.history import History
from zoo.training import steering

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize(
    ("rule", "means", "stops_after"),
    [
        ({"stop_at": 3}, [1, 2, 3, 4], 3),
        ({"stop_at": 2, "eval_metric": "min:return"}, [4, 3, 2, 1], 3),
        ({"stop_patience": 2}, [1, 0, 2, 2, 1, 5], 5),  # a tie is no improvement
        ({"stop_patience": 1, "eval_metric": "min:return"}, [3, 2, 1, 2], 4),
        ({"stop_at": 0, "stop_patience": 1, "eval_metric": "absent"}, [1, 1, 1], None),
    ],
)
def test_when_the_rules_stop(rule, means, stops_after):
    history, options, stops = History(), Options(**rule), []
    for step, mean in enumerate(means, 1):
        history.add_evaluation(step, np.array([mean]), np.array([1]), {})
        if steering.reason_to_stop(options, history, step):
            stops.append(step)
    assert next(iter(stops), None) == stops_after


def test_a_stop_survives_a_resume_and_can_be_lifted(tmp_path, capsys):
    rule = {"stop_patience": 2, "eval_metric": "length"}  # which never changes
    whole = walker(**rule).learn()
    assert (whole.steps, whole.steps_left, whole.metrics["step"]) == (48, 0, 48)
    walker(**rule, out=tmp_path).learn(40)
    resume = ["resume", str(tmp_path), "--env", "tests.runs.common:Walk"]
    assert main(resume) == 0 and "did not improve" in capsys.readouterr().out
    assert_same(zoo.load(tmp_path, env=Walk), whole)
    assert main(resume) == 0 and "--stop-patience none" in capsys.readouterr().out
    with pytest.warns(zoo.ZooWarning, match="stopped, since .* agent.learn"):
        assert whole.learn().steps == 48
    assert main([*resume, "--stop-patience", "none"]) == 0 and zoo.load(tmp_path).steps == 96


def test_stopping_needs_evaluations():
    with pytest.raises(zoo.OptionError, match="eval_freq cannot be 0"):
        walker(stop_at=1, eval_freq=0)
    assert walker(Walk(), stop_at=-1e9, eval_freq=None).learn().stopped  # an instance has none


def test_the_last_checkpoints_are_kept_and_each_resumes_exactly(tmp_path):
    run = tmp_path / "run"
    walker(out=run, keep_checkpoints=3, checkpoint_freq=16).learn(40)
    shutil.copytree(run / "kept/step-32", run / "kept/.partial")  # as a kill would leave
    (run / "kept/step-16").rename(run / "kept/favourite")
    agent = zoo.load(run, env=Walk, out=run).learn()
    names = sorted(path.name for path in (run / "kept").iterdir())
    assert names == ["favourite", "step-64", "step-80", "step-96"]
    assert_same(zoo.load(run / "kept/step-64", env=Walk).learn(), agent)
    with pytest.raises(zoo.RunError, match="Copy it elsewhere"):
        zoo.load(run / "kept/step-64", out=run / "kept/step-64")
    transfer.unpack(transfer.pack(run), tmp_path / "sent")
    assert [zoo.load(x).steps for x in kept.folders(tmp_path / "sent").values()] == [64, 80, 96]
    walker().save(run, overwrite=True)
    assert [path.name for path in (run / "kept").iterdir()] == ["favourite"]


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        ("cosine", [1, 0.1 + 0.9 * (1 + math.sqrt(0.5)) / 2, 0.55, 0.1]),
        ("warmup", [0, 0.5, 1, 1]),
        ("warmup_cosine", [0, 0.5, 1, 0.1]),
        ("0.25:1 0.5:1 0.5:0.5 1:0", [1, 1, 0.5, 0]),
        ({0: 2, 0.5: 1}, [2, 1.5, 1, 1]),
        ("[[0, 0], [1, 1]]", [0, 0.25, 0.5, 1]),
        (lambda progress: 1 if progress < 0.5 else 0.2, [1, 1, 0.2, 0.2]),
    ],
)
def test_a_schedule_gives_its_factors(schedule, factors):
    given = {"lr_schedule": schedule, "final_fraction": 0.1, "warmup_fraction": 0.5}
    options = validate(Options, validate(Options, given).model_dump(mode="json"))
    found = [scheduled(options, 1.0, options.lr_schedule, x) for x in (0, 0.25, 0.5, 1)]
    assert found == pytest.approx(factors)


def test_a_function_is_followed_closely_and_an_open_end_gives_the_mean():
    def decay(progress):
        return math.exp(-9 * progress) * (1 if progress < 0.3 else 0.1)

    options, grid = Options(lr_schedule=decay), (np.arange(2000) + 0.5) / 2000
    found = [scheduled(options, 1.0, options.lr_schedule, x) for x in grid]
    assert found == pytest.approx([*map(decay, grid)], rel=1e-4, abs=1e-8)
    for schedule in (*NAMES, "0.2:1 0.6:3"):
        mean = np.mean([scheduled(options, 2.0, schedule, x) for x in grid])
        assert scheduled(options, 2.0, schedule, None) == pytest.approx(mean, rel=1e-5)


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ("cosin", "Did you mean 'cosine'"),
        ("0:1 5000:0.1", "share of the run"),
        ([[0, 1], [1, -1]], "at least 0"),
        (3, "expected constant"),
        (lambda: 1, "must take the progress"),
        (lambda p: 1e-3 * p, "not the progress that remains, and returns a factor"),
        (lambda p: 0.2 * p, "written for Stable-Baselines3"),
        (lambda p: 3e-4, "written for Stable-Baselines3"),
        (lambda progress_remaining: progress_remaining, "written for Stable-Baselines3"),
        (lambda progress: math.nan, "factor is nan"),
        (lambda progress: np.random.default_rng().random(), "progress alone"),
    ],
)
def test_a_bad_schedule_is_refused(schedule, message):
    with pytest.raises(zoo.OptionError, match=message):
        validate(Options, {"lr_schedule": schedule})


def test_a_run_with_a_function_resumes_exactly_without_it(tmp_path):
    given = {"lr_schedule": lambda x: 0.5 ** int(4 * x), "noise_schedule": "cosine", "eval_freq": 0}
    small(out=tmp_path, **given).learn(200)
    whole = small(**given).learn()
    assert_same(zoo.load(tmp_path).learn(), whole)
    other = small(**given | {"lr_schedule": "constant"}).learn().weights()
    assert any((x != other[name]).any() for name, x in whole.weights().items())


def test_init_from_starts_a_new_run_from_the_weights_and_normalisers(tmp_path):
    old = walker(out=tmp_path / "old", activation="elu", net_arch=[5, 3], learning_rate=0.3).learn()
    given = {"init_from": tmp_path / "old", "env_kwargs": {"limit": 9}, "total_steps": 32}
    new = zoo.make("ppo", Walk, "tensorflow", **given)
    np.testing.assert_equal(new.weights(), old.weights())
    assert new.predict([0.4]) == old.predict([0.4]) and new.options.learning_rate != 0.3
    assert (new.steps, len(new.episodes), len(new.evaluations)) == (0, 0, 0)

    given |= {"n_envs": 1, "n_steps": 8, "eval_freq": 16, "eval_episodes": 1, "init_best": True}
    whole = zoo.make("vpg", Walk, "torch", **given)
    np.testing.assert_equal(whole.weights(), zoo.load(tmp_path / "old", best=True).weights())
    zoo.make("vpg", Walk, "torch", out=tmp_path / "new", **given).learn(12)
    shutil.rmtree(tmp_path / "old")
    resumed = zoo.load(tmp_path / "new", env=Walk, out=tmp_path / "new").learn()
    assert_same(resumed, whole.learn())
    shown = json.loads((tmp_path / "new/options.json").read_text())
    assert shown["origin"].startswith(f"the best policy of {tmp_path / 'old'}, at step ")
    resumed.save(tmp_path / "shared", policy_only=True)
    assert str(tmp_path) not in (tmp_path / "shared/checkpoint/manifest.json").read_text()
    assert walker(init_from=tmp_path / "shared", net_arch=[5, 3]).learn(8).steps == 8


def test_init_from_brings_the_statistics_of_normalising_wrappers(tmp_path):
    def normalised():
        return gym.wrappers.NormalizeObservation(Walk())

    old = walker(normalised, out=tmp_path).learn()
    new = walker(normalised, init_from=tmp_path)
    assert new.evaluate(1).mean == old.evaluate(1).mean
    assert new.learn(1)._run.environment_state()["NormalizeObservation-0"]["count"] > 96


def test_init_from_says_what_does_not_fit(run):
    with pytest.raises(zoo.OptionError, match=r"Its net_arch is \[.*\], not \[7\]"):
        small(init_from=run, net_arch=[7])
    with pytest.raises(zoo.OptionError, match="algorithm is td3, not sac"):
        zoo.make("sac", "Pendulum-v1", init_from=run)
    with pytest.raises(zoo.SpaceError, match="same spaces"):
        zoo.make("td3", Walk, init_from=run)
    with pytest.raises(zoo.RunError, match="no run at"):
        small(init_from=run / "typo")
    with pytest.warns(zoo.ZooWarning, match="normalize_obs is True, not False"):
        small(init_from=run, normalize_obs=False)


@pytest.mark.parametrize("old", sorted(FIXTURES.glob("format-*/*/checkpoint")))
def test_every_saved_algorithm_can_be_started_from_under_any_preset(old):
    saved = zoo.load(old.parent)
    preset = "sb3" if saved.algorithm in ("ppo", "td3", "sac") else "none"
    new = zoo.make(saved.algorithm, saved.env_name, init_from=old.parent, preset=preset)
    saved.observation_space.seed(0)
    obs = np.stack([saved.observation_space.sample() for _ in range(4)])
    np.testing.assert_allclose(new.value(obs), saved.value(obs), rtol=1e-4)
    np.testing.assert_allclose(new.predict(obs), saved.predict(obs), rtol=1e-4)


def test_init_from_needs_the_encoder_again(tmp_path):
    import torch

    class Net(torch.nn.Linear):
        def __init__(self, space, width):
            super().__init__(1, width)

    old = walker(encoder=Net, encoder_kwargs={"width": 3}, seed=5)
    old.save(tmp_path)
    with pytest.raises(zoo.OptionError, match="pass encoder"):
        walker(init_from=tmp_path)
    np.testing.assert_equal(walker(init_from=tmp_path, encoder=Net).weights(), old.weights())
