"""Which signals are held back, and which are left to their owners."""

import faulthandler
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from zoo.system import signals
from zoo.system.remote import Remote


@contextmanager
def handled(number, handler):
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, before)


@pytest.mark.parametrize("name", ["HUP", "QUIT", "USR1", "USR2", "ALRM", "XCPU", "PIPE", "TERM"])
def test_a_signal_kills_only_after_the_block(name, tmp_path):
    script = f"""if True:
        import resource, signal
        from zoo.system import signals
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIG{name}, signal.SIG_DFL)
        with signals.deferred_signals() as caught:
            signal.raise_signal(signal.SIG{name})
            print("saved", len(caught), flush=True)
        print("survived")
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("saved 1\n", -getattr(signal, f"SIG{name}"))


def test_nohup_and_the_users_handlers_stand():
    heard = []
    with (
        handled(signal.SIGHUP, signal.SIG_IGN),
        handled(signal.SIGUSR1, lambda *_: heard.append("status")),
        signals.deferred_signals() as caught,
    ):
        for number in (signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR1):
            signal.raise_signal(number)
        assert (heard, caught) == (["status"] * 2, [])


def test_a_handler_that_exits_waits_for_the_save_even_if_the_signal_repeats(monkeypatch):
    monkeypatch.setattr(signals, "ECHO_SECONDS", 0.0)
    with (
        pytest.raises(SystemExit) as ended,
        signals.exit_on_signals(),
        signals.deferred_signals() as caught,
    ):
        signal.raise_signal(signal.SIGXCPU)
        signal.raise_signal(signal.SIGXCPU)
        caught.append("saved")
    assert caught == [signal.SIGXCPU, "saved"] and ended.value.code == 128 + signal.SIGXCPU
    assert signal.getsignal(signal.SIGXCPU) is signal.SIG_DFL


def test_handlers_set_from_c_or_in_the_block_are_kept(tmp_path):
    with (tmp_path / "stack").open("w") as file, handled(signal.SIGUSR1, signal.SIG_DFL):
        faulthandler.register(signal.SIGUSR2, file)
        try:
            with signals.deferred_signals() as caught:
                signal.signal(signal.SIGUSR1, print)
                signal.raise_signal(signal.SIGUSR2)
                assert not caught and (tmp_path / "stack").read_text()
            assert signal.getsignal(signal.SIGUSR1) is print
        finally:
            faulthandler.unregister(signal.SIGUSR2)


def test_a_child_outlives_the_signals_of_its_group():
    child = Remote("The child", dict, {"a": 1})
    assert child.call("get", "a") == 1
    for number in set(signals.ENDING) - {signal.SIGXCPU}:
        os.kill(child.process.pid, number)
    assert child.call("get", "a") == 1
    child.close()
