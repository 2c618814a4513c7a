import csv
import json

import pytest
from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event

import zoo
from tests.envs.tiny import Walk, make
from zoo.cli import main

TRAIN = ["train", "vpg", "CartPole-v1", "--backend", "torch", "--steps", "1.2e3"]


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_train_writes_a_run_that_eval_reads(tmp_path, capsys):
    flags = [
        "--net-arch",
        "8,4",
        "--reward_scale",
        "0.1",
        "--normalize-obs",
        "--reward-shift",
        "-1e-1",
    ]
    flags += ["--max-grad-norm", "none", "--no-normalize-reward", "--critic-arch", "5", "6"]
    assert main([*TRAIN, *flags, "--out", str(tmp_path)]) == 0
    shown = capsys.readouterr().err
    assert "1,200/1,200  return" in shown and "steps/s" in shown and "\x1b" not in shown

    saved = json.loads((tmp_path / "options.json").read_text())
    expected = {
        "net_arch": [8, 4],
        "critic_arch": [5, 6],
        "reward_shift": -0.1,
        "max_grad_norm": None,
    }
    expected |= {"normalize_obs": True, "normalize_reward": False, "total_steps": 1200}
    assert expected.items() <= saved["options"].items() and "torch" in saved["versions"]
    episodes = rows(tmp_path / "episodes.csv")
    assert list(episodes[0]) == ["step", "return", "length"]
    assert all(float(row["return"]) == int(row["length"]) for row in episodes)  # raw returns
    metrics = rows(tmp_path / "metrics.csv")
    assert [row["step"] for row in metrics] == ["1000", "1200"]
    events = [
        Event.FromString(x) for x in RawEventFileLoader(str(next(tmp_path.glob("events.*")))).Load()
    ]
    scalars = {(e.step, v.tag): v.simple_value for e in events for v in e.summary.value}
    assert scalars[1000, "train/value_loss"] == pytest.approx(float(metrics[0]["value_loss"]))
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")

    assert main(["eval", str(tmp_path), "--backend", "tf", "--episodes", "3", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["returns"] == zoo.load(tmp_path).evaluate(3).returns.tolist()
    assert printed["mean"] == pytest.approx(sum(printed["returns"]) / 3)


def test_a_run_is_never_overwritten(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    short = [*TRAIN[:-1], "128", "--eval-freq", "0"]
    assert main(short) == main(short) == 0
    first, second = sorted((tmp_path / "runs").iterdir())
    assert second.name == first.name + "-2"
    before = {path: path.read_bytes() for path in first.rglob("*") if path.is_file()}
    assert main([*short, "--out", str(first)]) == 2
    assert "already holds a run" in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in first.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("trian ppo CartPole-v1", "Did you mean 'train'?"),
        ("train pop CartPole-v1", "Did you mean 'ppo'?"),
        ("train ppo", "Name an algorithm and an environment"),
        ("train ppo CartPole-v9", "Did you mean 'CartPole-v"),
        ("train ppo CartPole-v1 --backend jax", "Choose from torch, tensorflow"),
        ("train ppo CartPole-v1 --learning-rte 1", "Did you mean '--learning-rate'?"),
        ("train ppo CartPole-v1 --steps -5", "total_steps cannot be '-5'"),
        ("train ppo CartPole-v1 --gamma", "expected one argument"),
        ("train naf CartPole-v1", "Use vpg or ppo or bdq"),
        ("eval nowhere", "There is no run at nowhere"),
        ("list dqm", "Unknown algorithm"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(words.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_list_and_help_show_what_is_declared(capsys):
    assert main(["list"]) == main(["list", "td3"]) == main(["list", "sac"]) == 0
    with pytest.raises(SystemExit):
        main(["train", "ppo", "--help"])
    shown = capsys.readouterr().out
    for expected in ("Branching DQN", "torch (installed)", "policy_delay", "--clip-range-vf"):
        assert expected in shown
    assert "default 0.002, 0.0008 with Box actions, 0.00025 with images" in " ".join(shown.split())
    assert "[auto, a number; default auto]" in " ".join(shown.split())


def test_a_hint_repeats_the_environment_that_was_typed(tmp_path, capsys):
    make("vpg", Walk, total_steps=32).learn().save(tmp_path)
    assert main(["resume", str(tmp_path), "--env", "tests.envs.tiny:Walk"]) == 0
    assert "--env tests.envs.tiny:Walk --steps TOTAL" in capsys.readouterr().out


def test_help_leads_with_an_example_and_the_main_flags(capsys):
    with pytest.raises(SystemExit):
        main(["train", "--help"])
    first = capsys.readouterr().out.partition("options of the run:")[0]
    assert first.startswith("usage: zoo train [ALGO] [ENV] [OPTIONS]\n")
    assert all(x in first for x in ("zoo train ppo CartPole-v1", "--out", "--steps", "--seed"))
    assert "--adam-eps" not in first
