"""Signals, kills, locks and a full disk, with real processes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

import zoo
from benchmarks.resume_kills import experiment, outcome
from tests.runs.common import TOTAL
from zoo.cli import main
from zoo.storage import checkpoint
from zoo.system import signals

ZOO = [sys.executable, "-m", "zoo"]
WITHOUT_FRAMEWORKS = """
import sys
sys.modules.update(dict.fromkeys(["torch", "tensorflow", "keras"]))
import zoo
from zoo.cli import main

run, out = sys.argv[1:]
agent = zoo.load(run)
print(agent.predict([1.0, 0.0, 0.5]).tolist())
agent.save(out)
assert main(["eval", out, "--json"]) == 0
assert main(["export", out, "--out", out + "/policy.onnx"]) == 0
assert main(["resume", out]) == 2
"""


@pytest.mark.parametrize("backend, algorithm", [("torch", "td3"), ("tensorflow", "vpg")])
def test_kills_at_random_moments(backend, algorithm):
    rows = experiment(backend, [algorithm], runs=1)
    assert [(row["command"], row["identical"]) for row in rows] == [
        ("train", True),
        ("resume", True),
    ]


@pytest.fixture
def job(run):
    """A `zoo resume` that has begun to train, and would go on for a long time."""
    before = checkpoint.read_manifest(run)
    words = [*ZOO, "resume", str(run), "--steps", "1e9"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        while checkpoint.read_manifest(run) == before:
            assert process.poll() is None
            time.sleep(0.01)
        yield process
        process.kill()


def test_one_writer_at_a_time_and_no_stale_lock(run, job, capsys):
    assert main(["resume", str(run)]) == 2
    assert "Another process is writing" in capsys.readouterr().err
    assert main(["eval", str(run), "--episodes", "1"]) == 0
    job.kill()
    job.wait()
    goal = zoo.load(run).requested_steps + 20  # the killed job has saved its own, longer, length
    assert main(["resume", str(run), "--steps", str(goal)]) == 0
    assert zoo.load(run).steps == goal


def test_a_forked_child_that_outlives_the_writer_holds_no_lock(run):
    """Some simulators fork. This child lives until its standard input closes."""
    script = """if True:
        import os, sys, zoo
        from zoo.storage.directory import RunDirectory
        run = zoo.load(sys.argv[1])._run
        with RunDirectory(sys.argv[1], run.plan.id, run.ancestors).held(200):
            if os.fork() == 0:
                print(flush=True)
                sys.stdin.read()
            os._exit(0)
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, run], **pipes) as writer:
        assert writer.stdout.readline() and writer.wait() == 0
        zoo.load(run).save(run)


def test_sigterm_saves_and_says_how_to_go_on(run, job):
    while (run / "episodes.csv").read_text().count("\n") < 20:  # well past step 200
        assert job.poll() is None
        time.sleep(0.01)
    job.terminate()
    said, steps = job.communicate()[1], zoo.load(run).steps
    assert job.returncode == 128 + signal.SIGTERM and steps > TOTAL
    assert said.endswith(
        f"Stopped at step {steps:,}. Continue with: zoo resume {run} --steps {10**9}\n"
    )


def test_a_signal_to_the_whole_group_saves_a_run_with_subprocesses(tmp_path):
    train = "train vpg CartPole-v1 --backend torch --steps 1e8 --no-compile --n-envs 2"
    words = [*ZOO, *train.split(), "--vec-env", "subprocess", "--out", tmp_path]
    log = tmp_path / "episodes.csv"
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, process_group=0) as job:
        while job.poll() is None and not (log.exists() and log.stat().st_size > 99):
            time.sleep(0.05)
        os.killpg(job.pid, signal.SIGHUP)
        said = job.communicate()[1]
    steps = zoo.load(tmp_path).steps
    assert job.returncode == 128 + signal.SIGHUP and f"Stopped at step {steps:,}." in said


def interrupt_twice(agent):
    if agent.steps == 250:
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)


def test_ctrl_c_saves_and_resumes_exactly(run, unbroken):
    before = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        zoo.load(run, out=run).learn(callback=interrupt_twice)
    assert zoo.load(run).steps == 250 and signal.getsignal(signal.SIGINT) is before
    assert main(["resume", str(run)]) == 0
    assert outcome(run) == outcome(unbroken)


@pytest.mark.parametrize("echo, waits", [(1e9, True), (0.0, False)])
def test_a_second_signal_stops_at_once_unless_it_is_an_echo(monkeypatch, echo, waits):
    monkeypatch.setattr(signals, "ECHO_SECONDS", echo)
    reached = []
    with pytest.raises(KeyboardInterrupt), signals.deferred_signals():
        for count in (1, 2):
            signal.raise_signal(signal.SIGINT)
            reached.append(count)
    assert reached == [1, 2][: 1 + waits]


def test_a_disk_that_is_really_full(run, unbroken, tmp_path):
    """A tmpfs, mounted where only this shell sees it, with room for less than a second copy."""
    alone = ["unshare", "--user", "--map-root-user", "--mount"]
    probe = [*alone, "mount", "-t", "tmpfs", "none", str(tmp_path)]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("this system does not let a user mount a tmpfs")
    script = """
        mkdir disk && mount -t tmpfs -o size=1m none disk && cp -r run disk/run || exit 9
        head -c 12288 /dev/zero > disk/spare; cat /dev/zero > disk/filler; rm disk/spare
        "$@" resume disk/run; status=$?; cp -r disk/run after; exit $status
    """
    done = subprocess.run(
        [*alone, "sh", "-c", script, "sh", *ZOO],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2
    assert "No space left on device. Its last checkpoint is whole." in done.stderr
    assert outcome(tmp_path / "after") == outcome(run)
    assert main(["resume", str(tmp_path / "after")]) == 0
    assert outcome(tmp_path / "after") == outcome(unbroken)


def test_a_policy_needs_neither_framework(run, tmp_path):
    words = [sys.executable, "-c", WITHOUT_FRAMEWORKS, str(run), str(tmp_path / "copy")]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    action, scores = map(json.loads, done.stdout.splitlines()[:2])
    agent = zoo.load(run)
    assert action == agent.predict([1.0, 0.0, 0.5]).tolist()
    assert scores["returns"] == agent.evaluate().returns.tolist()
    assert "pip install 'parity-zoo[torch]'" in done.stderr
