import json
import os
import signal
import subprocess
import sys
import time

import pytest

import zoo
from benchmarks.resume_kills import outcome
from tests.runs.common import contents
from zoo.cli import main
from zoo.experiments import grid

SMALL = {"total_steps": 96, "n_envs": 2, "n_steps": 8, "net_arch": [4], "episodes": 2}
SMALL |= {"eval_freq": 0, "compile": False}


def test_each_run_is_what_train_would_give_and_a_failure_costs_no_other(tmp_path, capsys):
    words = f"sweep vpg,td3 {tmp_path}/dies:Dies,CartPole-v1 --backends torch --seeds 1".split()
    (tmp_path / "s.toml").write_text("steps = 96\nn_envs = 2\nepisodes = 2\ncompile = false")
    (tmp_path / "dies.py").write_text(
        "from tests.envs.tiny import Faulty\ndef Dies(): return Faulty('die')"
    )
    assert main([*words, "--config", str(tmp_path / "s.toml"), "--out", str(tmp_path / "a")]) == 1
    out, err = capsys.readouterr()
    assert "1 finished" in out and "3 failed" in err and "1/1 runs" in err
    assert "died with status 7" in err and "td3 cannot take discrete actions" in err

    options = {"total_steps": 96, "n_envs": 2, "compile": False}
    agent = zoo.make("vpg", "CartPole-v1", out=tmp_path / "b", **options).learn()
    swept = tmp_path / "a/vpg_CartPole-v1_torch/seed0"
    assert outcome(swept) | {"files": 0} == outcome(tmp_path / "b") | {"files": 0}
    scored = json.loads((swept / "scores.json").read_text())["steps"]["96"]
    assert scored["returns"] == agent.evaluate(2).returns.tolist() and scored["solved"] == 475


def test_an_edit_is_seen_although_this_process_has_imported_the_file(tmp_path):
    source = "import gymnasium as gym\ndef Task(): return gym.make('Pendulum-v1', g={})"
    env, settings = f"{tmp_path}/edited:Task", SMALL | {"seeds": 1, "out": tmp_path / "out"}
    (tmp_path / "edited.py").write_text(source.format(10))
    run = tmp_path / "out/earlier/seed0"
    zoo.make("vpg", env).save(run)
    (tmp_path / "edited.py").write_text(source.format(1.6))
    with pytest.raises(zoo.EnvError, match="its g is 1.6, not 10"):
        zoo.sweep("vpg", env, **settings)


def test_again_it_skips_the_finished_resumes_the_broken_and_spares_others(tmp_path, in_process):
    settings = SMALL | {"seeds": 3, "out": tmp_path}
    first, second, third = zoo.sweep("vpg", "CartPole-v1", **settings).finished
    before, expected = contents(first), outcome(second)
    options = zoo.load(second).options.model_dump()
    zoo.make("vpg", "CartPole-v1", **options).learn(50).save(second, overwrite=True)
    zoo.make("vpg", "CartPole-v1", **options | {"seed": 2, "gamma": 0.5}).save(
        third, overwrite=True
    )
    foreign = contents(third)

    again = zoo.sweep("vpg", "CartPole-v1", **settings | {"seeds": 4})
    assert contents(first) == before and outcome(second) == expected and contents(third) == foreign
    assert len(again.finished) == 3 and "gamma is 0.5, not" in again.failed[str(third)]


@pytest.mark.parametrize("send, number", [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGHUP)])
def test_a_signal_saves_the_runs_and_leaves_no_process(tmp_path, send, number):
    words = "-m zoo sweep vpg CartPole-v1 --backends torch --seeds 1 --steps 1e7 --no-compile --out"
    run = tmp_path / "vpg_CartPole-v1_torch/seed0"
    with subprocess.Popen(
        [sys.executable, *words.split(), tmp_path], stderr=subprocess.PIPE, process_group=0
    ) as job:
        while job.poll() is None and not (
            (run / "episodes.csv").exists() and os.path.getsize(run / "episodes.csv") > 99
        ):
            time.sleep(0.05)
        send(job.pid, number)
        assert b"The same command continues" in job.stderr.read()  # the workers share this pipe
    assert job.returncode == 128 + number and zoo.load(run).steps > 0


def test_a_file_and_flags_make_every_combination_once(tmp_path):
    (tmp_path / "s.toml").write_text(
        '\ufeffalgorithms = ["PPO", "vpg"]\r\nenv = "CartPole-v1"\r\nseeds = [7, 3]\r\n'
        'n_epochs = 2\r\n[vary]\r\nnet-arch = [[8], [8, 4]]\r\nmax_grad_norm = ["none", 1, 1.0]',
        newline="",
    )
    jobs = grid.plan(tmp_path, *grid.layered(tmp_path / "s.toml", {"backends": "tf,torch"})).jobs
    assert len({job.directory for job in jobs}) == len(jobs) == 2 * 2 * 2 * 2 * 2
    assert jobs[0].directory.parts[-2:] == (
        "ppo_CartPole-v1_tensorflow_net_arch=8_max_grad_norm=none",
        "seed7",
    )
    assert {job.options.get("n_epochs") for job in jobs} == {2, None}


def test_what_is_given_goes_over_the_file(tmp_path):
    (tmp_path / "s.toml").write_text("[vary]\ngamma = [0.5, 1]\n[env_kwargs]\na = 1\nb = 2")
    settings, _ = grid.layered(tmp_path / "s.toml", {"gamma": 0.9, "env_kwargs": {"b": 3}})
    assert settings == {"vary": {}, "gamma": 0.9, "env_kwargs": {"a": 1, "b": 3}}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("ppo CartPole-v1 --vary gama=1,0.9", "Did you mean 'gamma'?"),
        ("ppo CartPole-v1 --vary gamma=0.5,2", "gamma cannot be 2"),
        ("ppo CartPole-v1 --vary gamma", "--vary takes option=value"),
        ("ppo CartPole-v1 --seed 3", "Use seeds and first_seed"),
        ("ppo CartPole-v1 --seeds 1e9", "at most 100,000"),
        ("ppo CartPole-v1 --workers 0", "workers must be a whole number"),
        ("ppo CartPole-v1 --steps 99 --n-steps 64", "would take no gradient step"),
        ("td3 CartPole-v1", "td3 cannot take discrete"),
    ],
)
def test_a_mistake_is_refused_before_any_run(words, message, tmp_path, capsys):
    assert main(["sweep", *words.split(), "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())
