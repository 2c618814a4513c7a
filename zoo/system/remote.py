"""An object in a child process, called through a pipe.

The child starts afresh, so it inherits no framework and needs no `__main__` guard. It ends when
its pipe closes or, if it is stuck in a call, when its parent has gone. Its warnings are
raised again in the parent.
"""

import os
import pickle
import select
import signal
import subprocess
import sys
import time
import traceback
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from threading import Thread
from typing import Any, BinaryIO, NamedTuple

import cloudpickle
import psutil

from zoo.errors import WorkerError, ZooError, describe
from zoo.system import machine, pickling, signals
from zoo.system.output import fill_closed_descriptors, tolerant_output
from zoo.system.relay import RelayedWarning, warnings_sent_to

START = "import sys; sys.path[:] = sys.argv[1:]; from zoo.system.remote import serve; serve()"
GRACE = 3.0  # seconds that a child has to close its object
POLL_SECONDS, PIPE_BYTES = 1e-3, 2**20


class Remote:
    """`send` starts a call and `receive` waits for it, so several children can work at once."""

    def __init__(
        self,
        name: str,
        factory: Callable[..., Any],
        *arguments: Any,
        variables: Mapping[str, str] | None = None,
        stand_in: bool = False,
    ) -> None:
        """`variables` are added to the child's environment variables.

        A `stand_in` child does work on a spare core that this process could do itself. Its
        exceptions are therefore re-raised here unchanged, and both ends spin briefly before they
        block.
        """
        self.name, self.stand_in = name, stand_in
        recipe = cloudpickle.dumps((factory, arguments))
        self.process = subprocess.Popen(
            [sys.executable, "-c", START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **variables} if variables else None,
            process_group=0 if stand_in else None,  # a Ctrl-C may come while it is starting
        )
        self.close = weakref.finalize(self, _stop, self.process)
        self.kill = self.process.kill
        for pipe in (self.process.stdin, self.process.stdout):
            _widen(pipe)
        self._write((os.getpid(), recipe, stand_in))

    def _write(self, message: Any) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):  # `receive` reports the error
            pickle.dump(message, self.process.stdin, pickle.HIGHEST_PROTOCOL)
            self.process.stdin.flush()

    def send(self, method: str, *arguments: Any) -> None:
        self._write((method, arguments))

    def has_answered(self) -> bool:
        return _is_readable(self.process.stdout)

    def receive(self) -> Any:
        assert self.process.stdout
        if self.stand_in:
            _poll(self.process.stdout)
        try:
            while isinstance(reply := pickle.load(self.process.stdout), RelayedWarning):
                reply.issue()
        except (EOFError, pickle.UnpicklingError):
            self.close()
            raise WorkerError(f"{self.name} died with status {self.process.returncode}.") from None
        return result_of(self.name, reply)

    def call(self, method: str, *arguments: Any) -> Any:
        self.send(method, *arguments)
        return self.receive()


class Failure(NamedTuple):
    summary: str
    traceback: str
    pickled: bytes | None  # the exception itself, if it is wanted and can be sent


Reply = tuple[ZooError | Failure | None, Any]


def result_of(name: str, reply: Reply) -> Any:
    problem, result = reply
    if problem is None:
        return result
    if isinstance(problem, ZooError):
        raise problem
    error: BaseException = WorkerError(f"{name} raised {problem.summary}.")
    if problem.pickled:
        with suppress(Exception):  # its class may need other arguments than it keeps
            error = pickle.loads(problem.pickled)
    error.add_note(problem.traceback)
    raise error


class Served:
    """The object, which is made at its first call so that a failure can be reported."""

    def __init__(self, recipe: bytes, send_exceptions: bool = False) -> None:
        self.recipe, self.send_exceptions = recipe, send_exceptions
        self.target: Any = None

    def answer(self, method: str, arguments: tuple[Any, ...]) -> Reply:
        try:
            if self.target is None:
                factory, given = pickle.loads(self.recipe)
                self.target = factory(*given)
            return None, getattr(self.target, method)(*arguments)
        except Exception as error:
            return self.failure(error)

    def failure(self, error: Exception) -> Reply:
        if isinstance(error, ZooError):
            return error, None
        pickled = None
        if self.send_exceptions:
            with suppress(Exception):
                pickled = pickling.for_parent(error)
        return Failure(describe(error), traceback.format_exc(), pickled), None


def _widen(pipe: Any) -> None:
    """Enlarge the pipe so that a batch of images fits in one write. Only Linux allows it."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # the user's quota of pipe memory is used up
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)


def _is_readable(pipe: Any) -> bool:
    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    return bool(poller.poll(0))


def _poll(pipe: Any) -> None:
    """Spin briefly, since waking a sleeping core can take longer than the step itself."""
    deadline = time.perf_counter() + POLL_SECONDS
    while not _is_readable(pipe) and time.perf_counter() < deadline:
        os.sched_yield()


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
    """Exit when the parent dies: a child stuck in a call never sees its pipe close."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    signal.raise_signal(signal.SIGTERM)  # a run in training saves on SIGTERM
    time.sleep(GRACE)
    os._exit(1)


def _outlive_signals() -> None:
    """Leave signals to the process group to the parent, which saves and then closes the pipe."""
    for number in signals.ENDING:
        only_ours = number == getattr(signal, "SIGXCPU", None)  # this process's own time is up
        if number in signals.STOP_REQUESTS or (signals.would_kill(number) and not only_ours):
            signal.signal(number, lambda *_: None)  # child programs would inherit SIG_IGN


def serve() -> None:
    """The child: build the object, then answer calls until the parent goes."""
    _outlive_signals()
    machine.become_worker()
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


def _answer(requests: BinaryIO, reply: Callable[[Reply], None]) -> None:
    served, waited = None, 0.0
    with suppress(EOFError, pickle.UnpicklingError):
        parent, recipe, stand_in = pickle.load(requests)
        served = Served(recipe, stand_in)
        Thread(target=_follow, args=(parent,), daemon=True).start()
        while True:
            began = time.perf_counter()
            if stand_in and waited < POLL_SECONDS:  # a longer wait means the learner is busy
                _poll(requests)
            call = pickle.load(requests)
            waited = time.perf_counter() - began
            answer = served.answer(*call)
            try:
                reply(answer)
            except Exception as error:  # the result cannot be pickled
                reply(served.failure(error))
    if served and hasattr(served.target, "close"):
        served.target.close()
