"""An object in a child process, called through a pipe.

The child starts afresh, so it inherits no framework and needs no `__main__` guard. It ends when
its pipe closes, so it cannot outlive its parent.
"""

import os
import pickle
import signal
import subprocess
import sys
import traceback
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import cloudpickle

from zoo.errors import WorkerError, ZooError

START = "import sys; sys.path[:] = sys.argv[1:]; from zoo.remote import serve; serve()"


class Remote:
    """`send` starts a call and `receive` waits for it, so several children can work at once."""

    def __init__(self, name: str, factory: Callable[..., Any], *arguments: Any) -> None:
        self.name = name
        recipe = cloudpickle.dumps((factory, arguments))
        self.process = subprocess.Popen(
            [sys.executable, "-c", START, *sys.path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.close = weakref.finalize(self, _stop, self.process)
        self._write(recipe)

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
            error, result = pickle.load(self.process.stdout)
        except (EOFError, pickle.UnpicklingError):
            self.close()
            raise WorkerError(f"{self.name} died with status {self.process.returncode}.") from None
        if isinstance(error, ZooError):
            raise error
        if error is not None:
            failure = WorkerError(f"{self.name} raised {error}")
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
        process.wait(timeout=3)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def serve() -> None:
    """The child: build the object, then answer calls until the parent goes."""
    for stop in (signal.SIGINT, signal.SIGTERM):  # the parent first saves, then closes the pipe
        signal.signal(stop, signal.SIG_IGN)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # whatever the object prints must not enter the pipe
    target = None
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        recipe = pickle.load(requests)
        while True:
            method, arguments = pickle.load(requests)
            try:
                if target is None:
                    factory, given = pickle.loads(recipe)
                    target = factory(*given)
                reply: tuple[Any, Any] = None, getattr(target, method)(*arguments)
            except ZooError as error:
                reply = error, None
            except Exception as error:
                reply = f"{type(error).__name__}: {error}", traceback.format_exc()
            pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
    if hasattr(target, "close"):
        target.close()  # type: ignore[union-attr]
    sys.stdout.flush()
    os._exit(0)  # a framework's own shutdown takes seconds
