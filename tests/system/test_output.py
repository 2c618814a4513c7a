"""A closed or full output stops no work, and gives no traceback."""

import os
import pty
import subprocess
import sys

import pytest

import zoo

SHOWING = """
import sys
from zoo.system import progress
from zoo.system.remote import Remote

class Talker:
    def talk(self):
        print("in a child", flush=True)
        return 7

progress.SECONDS_BETWEEN_LINES = 0
streams = sys.stdout, sys.stderr
with progress.ProgressDisplay("run", 0, 9) as display:
    for step in range(9):
        display.show(step, "news")
        print("an environment's own line", flush=True)
    child = Remote("The child", Talker)
    status = child.call("talk")
sys.exit(status if streams == (sys.stdout, sys.stderr) else 1)
"""


def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    return writing


def closed_terminal():
    terminal, line = pty.openpty()
    os.close(terminal)
    return line


def full_disk():
    if not os.path.exists("/dev/full"):
        pytest.skip("this system has no /dev/full")
    return os.open("/dev/full", os.O_WRONLY)


@pytest.mark.parametrize("bar", ["0", "1"])
@pytest.mark.parametrize("output", [closed_pipe, closed_terminal, full_disk, None])
def test_the_work_goes_on(output, bar):
    command = [sys.executable, "-c", SHOWING]
    if output is None:
        command, output = ["sh", "-c", '"$@" >&- 2>&-', "sh", *command], closed_pipe
    with open(output(), "wb") as broken:
        variables = os.environ | {"TTY_COMPATIBLE": bar}
        assert subprocess.run(command, stdout=broken, stderr=broken, env=variables).returncode == 7


def run(words, **streams):
    return subprocess.run([sys.executable, "-m", "zoo", *words], text=True, **streams)


def test_a_result_that_could_not_be_printed_is_an_error():
    with open(full_disk(), "wb") as full:
        done = run(["list"], stdout=full, stderr=subprocess.PIPE)
        assert done.returncode == 2 and "Cannot write to standard output" in done.stderr
        assert "Traceback" not in done.stderr
        assert run(["nonsense"], stderr=full).returncode == 2
        assert not run(["--help"], stdout=full, stderr=subprocess.PIPE).stderr


def test_training_into_a_closed_pipe_finishes(tmp_path):
    words = "train vpg CartPole-v1 --backend torch --steps 128 --compile false --out"
    with open(closed_pipe(), "wb") as broken:
        assert run([*words.split(), tmp_path], stdout=broken, stderr=broken).returncode == 0
    assert zoo.load(tmp_path).steps == 128
