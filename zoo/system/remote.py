"""An object in a child process, called through a pipe.

The child starts afresh, so it inherits no framework and needs no `__main__` guard. It ends when
its pipe closes or, if it is stuck in a call, when its parent has gone. Its warnings are
raised again in the parent.
"""

import os
import pickle
import signal
import subprocess
import sys
import time
import traceback
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from threading import Thread
from typing import Any, BinaryIO

import cloudpickle
import psutil

from zoo.errors import WorkerError, ZooError, describe
from zoo.system import signals
from zoo.system.output import fill_closed_descriptors, tolerant_output
from zoo.system.relay import RelayedWarning, warnings_sent_to

START = "import sys; sys.path[:] = sys.argv[1:]; from zoo.system.remote import serve; serve()"
GRACE = 3.0  # seconds that a child has to close its object


class Remote:
    """`send` starts a call and `receive` waits for it, so several children can work at once."""

    def __init__(
        self,
        name: str,
        factory: Callable[..., Any],
        *arguments: Any,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        """`variables` are added to the child's environment variables."""
        self.name = name
        recipe = cloudpickle.dumps((factory, arguments))
        self.process = subprocess.Popen(
            [sys.executable, "-c", START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **variables} if variables else None,
        )
        self.close = weakref.finalize(self, _stop, self.process)
        self._write((os.getpid(), recipe))

    def _write(self, message: Any) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):  # `receive` says why
            pickle.dump(message, self.process.stdin, pickle.HIGHEST_PROTOCOL)
            self.process.stdin.flush()

    def send(self, method: str, *arguments: Any) -> None:
        self._write((method, arguments))

    def receive(self) -> Any:
        assert self.process.stdout
        try:
            while isinstance(reply := pickle.load(self.process.stdout), RelayedWarning):
                reply.issue()
        except (EOFError, pickle.UnpicklingError):
            self.close()
            raise WorkerError(f"{self.name} died with status {self.process.returncode}.") from None
        error, result = reply
        if isinstance(error, ZooError):
            raise error
        if error is not None:
            failure = WorkerError(f"{self.name} raised {error}.")
            failure.add_note(result)
            raise failure
        return result

    def call(self, method: str, *arguments: Any) -> Any:
        self.send(method, *arguments)
        return self.receive()


def _stop(process: subprocess.Popen[bytes]) -> None:
    for pipe in (process.stdout, process.stdin):
        assert pipe
        with suppress(OSError):
            pipe.close()
    try:
        process.wait(timeout=GRACE)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _follow(parent: int) -> None:
    """A child stuck in a call never sees its pipe close, and a killed parent cannot stop it."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    signal.raise_signal(signal.SIGTERM)  # on which a run in training saves
    time.sleep(GRACE)
    os._exit(1)


def _outlive_signals() -> None:
    """A signal to the process group is the parent's to act on: it saves, then closes the pipe."""
    for number in signals.ENDING:
        only_ours = number == getattr(signal, "SIGXCPU", None)  # this process's own time is up
        if number in signals.STOP_REQUESTS or (signals.would_kill(number) and not only_ours):
            signal.signal(number, lambda *_: None)  # SIG_IGN would pass to programs that it starts


def serve() -> None:
    """The child: build the object, then answer calls until the parent goes."""
    _outlive_signals()
    fill_closed_descriptors()
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    null = os.open(os.devnull, os.O_RDWR)
    if hasattr(os, "register_at_fork"):  # a fork that held the pipe would hide this one's death
        os.register_at_fork(after_in_child=lambda: os.dup2(null, replies.fileno()))
    os.dup2(null, 0)
    os.dup2(2, 1)  # whatever the object prints must not enter the pipe

    def reply(message: Any) -> None:
        with suppress(BrokenPipeError):  # the parent has gone, as the next request will show
            replies.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))  # whole: threads may warn
            replies.flush()

    with tolerant_output(), warnings_sent_to(reply):
        _answer(requests, reply)
        sys.stdout.flush()
    os._exit(0)  # a framework's own shutdown takes seconds


def _answer(requests: BinaryIO, reply: Callable[[tuple[Any, Any]], None]) -> None:
    target = None
    with suppress(EOFError, pickle.UnpicklingError):
        parent, recipe = pickle.load(requests)
        Thread(target=_follow, args=(parent,), daemon=True).start()
        while True:
            method, arguments = pickle.load(requests)
            try:
                if target is None:
                    factory, given = pickle.loads(recipe)
                    target = factory(*given)
                reply((None, getattr(target, method)(*arguments)))
            except ZooError as error:
                reply((error, None))
            except Exception as error:
                reply((describe(error), traceback.format_exc()))
    if hasattr(target, "close"):
        target.close()  # type: ignore[union-attr]
