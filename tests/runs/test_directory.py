"""Who may write a run directory, and what it holds after things go wrong."""

import json
import resource
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event

import zoo
from benchmarks.resume_kills import outcome
from tests.runs.common import Walk, assert_same, contents, small
from zoo.cli import main
from zoo.storage import checkpoint
from zoo.training import learning


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def saved_step(run):
    return checkpoint.read_manifest(run)["steps"]


def logged_events(run):
    (path,) = run.glob("*tfevents*")
    events = map(Event.FromString, RawEventFileLoader(str(path)).Load())
    return sorted((e.step, v.tag, repr(v.simple_value)) for e in events for v in e.summary.value)


def test_what_a_run_directory_holds(unbroken):
    agent = zoo.load(unbroken)
    rows = np.loadtxt(unbroken / "episodes.csv", delimiter=",", skiprows=1)
    np.testing.assert_array_equal(rows, agent.episodes, strict=True)
    assert (unbroken / "curve.png").read_bytes().startswith(b"\x89PNG")
    shown = json.loads((unbroken / "options.json").read_text())
    assert shown["options"] == agent.options.model_dump(mode="json")
    assert shown["versions"]["numpy"] == np.__version__


def test_checkpoints_come_first_at_intervals_and_last(tmp_path):
    steps = set()
    small(out=tmp_path, checkpoint_freq=60).learn(150, lambda _: steps.add(saved_step(tmp_path)))
    assert (steps, saved_step(tmp_path)) == ({0, 60, 120}, 150)


@pytest.mark.parametrize("share, expected", [(1e9, [2, 4, 6]), (1e-9, [0, 0, 0])])
def test_by_default_they_follow_the_clock_and_their_cost(tmp_path, monkeypatch, share, expected):
    monkeypatch.setattr(learning, "SECONDS_BETWEEN_REPORTS", 0.0)
    monkeypatch.setattr(learning, "SECONDS_BETWEEN_CHECKPOINTS", 0.0)
    monkeypatch.setattr(learning, "CHECKPOINT_SHARE", share)
    steps = []
    small(out=tmp_path).learn(6, lambda _: steps.append(saved_step(tmp_path)))
    assert steps == expected


def test_logs_that_ran_ahead_of_the_checkpoint_repeat_no_row(run, unbroken):
    shutil.copytree(unbroken, run, dirs_exist_ok=True, ignore=shutil.ignore_patterns("checkpoint"))
    assert main(["resume", str(run)]) == 0
    assert outcome(run) == outcome(unbroken)
    assert logged_events(run) == logged_events(unbroken) != []


def test_a_save_replaces_only_an_earlier_state_of_its_own_run(run):
    early, late = zoo.load(run), zoo.load(run).learn(20)
    late.save(run)
    late.save(run)
    before = contents(run)
    with pytest.raises(zoo.RunError, match="at step 220, later than"):
        early.save(run)
    with pytest.raises(zoo.RunError, match="already holds a run"):
        small().save(run)
    with pytest.raises(zoo.RunError, match="already holds a run"):
        small(out=run)
    assert contents(run) == before
    small("ppo").save(run, overwrite=True)
    assert zoo.load(run).algorithm == "ppo" and not list(run.glob("checkpoint/replay*"))
    assert (run / "episodes.csv").read_text() == "step,return,length\n"


def test_other_peoples_files_are_left_alone(tmp_path):
    for name in ("notes.txt", "metrics.csv"):
        (tmp_path / name).write_text("mine")
    agent = small()
    with pytest.raises(zoo.RunError, match="already holds metrics.csv"):
        agent.save(tmp_path)
    with pytest.raises(zoo.RunError, match="is a file"):
        agent.save(tmp_path / "notes.txt")
    with pytest.raises(zoo.RunError, match="Cannot write to"):
        agent.save(tmp_path / "notes.txt" / "run")
    assert {*contents(tmp_path).values()} == {b"mine"}


def test_a_second_agent_cannot_write_a_run_in_progress(run):
    other = zoo.load(run)
    with pytest.raises(zoo.RunError, match="is writing"):
        zoo.load(run, out=run).learn(callback=lambda _: other.save(run))


def test_a_callback_may_save_to_the_runs_own_directory(run, unbroken):
    def save(agent):
        if agent.steps == 250:
            agent.save(run)
            assert saved_step(run) == 250

    zoo.load(run, out=run).learn(callback=save)
    assert outcome(run) == outcome(unbroken)


def test_a_callback_that_raises_loses_nothing(run, unbroken):
    agent = zoo.load(run, out=run)
    with pytest.raises(ZeroDivisionError):
        agent.learn(callback=lambda agent: 1 / (agent.steps - 250))
    assert saved_step(run) == 250
    assert_same(zoo.load(run).learn(), agent.learn())
    assert outcome(run) == outcome(unbroken)


def test_an_environment_that_raises_leaves_the_last_checkpoint(tmp_path):
    class Fragile(Walk):
        def step(self, action):
            if agent and agent.steps == 130:
                raise OSError("the robot is unplugged")
            return super().step(action)

    agent = None
    agent = small(env=Fragile, out=tmp_path, checkpoint_freq=100, eval_freq=0)
    with pytest.raises(OSError, match="unplugged"):
        agent.learn()
    assert saved_step(tmp_path) == 100
    assert_same(zoo.load(tmp_path, env=Walk).learn(), small(env=Walk).learn())


@pytest.mark.parametrize("name", ["latest", "training", "manifest"])
def test_a_save_that_does_not_fit_leaves_the_previous_checkpoint(run, unbroken, name):
    agent, before = zoo.load(run).learn(20), contents(run)
    size = next(run.glob(f"checkpoint/{name}.*")).stat().st_size
    with (
        files_limited_to(size // 2),
        pytest.raises(zoo.RunError, match="checkpoint is whole. Free"),
    ):
        agent.save(run)
    assert contents(run) == before and not list(run.rglob("*.partial"))
    assert main(["resume", str(run)]) == 0
    assert outcome(run) == outcome(unbroken)


def test_a_log_that_does_not_fit_holds_no_half_row(run, unbroken, monkeypatch):
    monkeypatch.setattr(learning, "SECONDS_BETWEEN_REPORTS", 0.0)
    agent, log = zoo.load(run, out=run), run / "episodes.csv"
    before = log.read_bytes()

    def fill_the_disk(agent):
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 7, hard))

    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    with files_limited_to(soft), pytest.raises(zoo.RunError, match="Cannot write to"):
        agent.learn(callback=fill_the_disk)
    assert log.read_bytes() == before
    agent.learn()
    assert outcome(run) == outcome(unbroken)


def test_a_log_deleted_in_mid_run_comes_back_whole(run, unbroken):
    def tidy(agent):
        if agent.steps == 250:
            (run / "episodes.csv").unlink()

    zoo.load(run, out=run).learn(callback=tidy)
    assert outcome(run) == outcome(unbroken)


def test_resuming_a_finished_run_only_rebuilds_its_logs(unbroken, tmp_path, capsys):
    run = shutil.copytree(unbroken, tmp_path / "run")
    before = contents(run / "checkpoint")
    (run / "episodes.csv").write_text("step,return,length\n46,-1")
    (run / "curve.png").rename(run / ".curve.png.partial")
    (run / "checkpoint/.manifest.json.partial").touch()
    assert main(["resume", str(run), "--backend", "tf"]) == 0
    assert "already taken its 400 steps" in capsys.readouterr().out
    assert contents(run / "checkpoint") == before and outcome(run) == outcome(unbroken)
    assert json.loads((run / "options.json").read_text())["backend"] == "torch"


def test_a_kill_at_the_end_of_the_last_save_leaves_nothing_behind(run, unbroken):
    earlier = {path: path.read_bytes() for path in run.glob("checkpoint/*.safetensors")}
    zoo.load(run, out=run).learn()
    for path, data in earlier.items():
        path.write_bytes(data)
    assert main(["resume", str(run)]) == 0
    assert not any(path.exists() for path in earlier)


def test_steps_is_the_total(run, capsys):
    assert main(["resume", str(run), "--steps", "100"]) == 2
    assert "already at 200" in capsys.readouterr().err
    assert main(["resume", str(run), "--steps", "450", "--backend", "tf"]) == 0
    agent = zoo.load(run)
    assert (agent.steps, agent.options.total_steps, agent.backend) == (450, 450, "tensorflow")


def test_a_run_killed_before_its_first_checkpoint_starts_again(tmp_path, unbroken, capsys):
    assert main(["resume", str(tmp_path)]) == 2
    assert "not a run directory" in capsys.readouterr().err
    (tmp_path / "checkpoint").mkdir()
    (tmp_path / "checkpoint/latest.0123abcd.safetensors").write_bytes(b"half")
    assert main(["resume", str(tmp_path)]) == 2
    assert "start it again" in capsys.readouterr().err
    small(out=tmp_path).learn()
    assert outcome(tmp_path) == outcome(unbroken)


def test_eval_prints_json_and_writes_nothing(run, capsys):
    before = contents(run)
    assert main(["eval", str(run), "--episodes", "3", "--seed", "5", "--best", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["returns"] == zoo.load(run, best=True).evaluate(3, seed=5).returns.tolist()
    assert printed["mean"] == np.mean(printed["returns"]) and contents(run) == before
