"""Signals that would end the process, held back until the run can be saved."""

import ctypes
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

ECHO_SECONDS = 1.0  # `timeout`, `make` and job schedulers may pass one signal on twice
Handler = Callable[[int, FrameType | None], Any]


def _known(names: str) -> tuple[int, ...]:
    """The named signals that this operating system has."""
    return tuple(getattr(signal, name) for name in names.split() if hasattr(signal, name))


ENDING = _known(
    "SIGINT SIGTERM SIGHUP SIGQUIT SIGUSR1 SIGUSR2 SIGALRM SIGVTALRM SIGPROF SIGXCPU SIGPIPE "
    "SIGPOLL SIGPWR SIGBREAK"
)
STOP_REQUESTS = _known("SIGINT SIGTERM")  # these end training whatever handles them
URGENT_IF_REPEATED = _known("SIGINT SIGTERM SIGQUIT SIGBREAK")  # others may repeat by themselves

_system_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(
    ("PyOS_getsig", ctypes.pythonapi)
)


def would_kill(number: int) -> bool:
    """`signal.getsignal` cannot see a handler set from C, such as faulthandler's."""
    return _system_handler(number) is None


@contextmanager
def _handling(numbers: Iterable[int], handler: Handler) -> Iterator[None]:
    """Only the main thread can handle signals. A handler that the block itself sets is kept."""
    in_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in numbers if in_main}
    try:
        yield
    finally:
        for number, old in previous.items():
            if signal.getsignal(number) is handler:
                signal.signal(number, old)


@contextmanager
def exit_on_signals() -> Iterator[None]:
    """For commands: a signal that would kill raises SystemExit, so they can say how to go on."""
    with _handling(filter(would_kill, ENDING), lambda number, frame: sys.exit(128 + number)):
        yield


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Defer terminating signals until the block exits. Yields a list that such a signal fills.

    An ignored signal stays ignored. The user's handler for anything but a stop request runs at
    once, and ends the work only if it tries to exit. A second Ctrl-C is not deferred.
    """
    before: dict[int, Any] = {number: signal.getsignal(number) for number in ENDING}
    caught: list[int] = []
    first = 0.0
    exiting: BaseException | None = None

    def catch(number: int, frame: FrameType | None) -> None:
        nonlocal first, exiting
        if caught and number in URGENT_IF_REPEATED and time.monotonic() - first >= ECHO_SECONDS:
            signal.signal(number, before[number])
            signal.raise_signal(number)
            return
        if callable(before[number]) and number not in STOP_REQUESTS:
            try:
                before[number](number, frame)
                return
            except (SystemExit, KeyboardInterrupt) as error:
                exiting = exiting or error
        if not caught:
            caught.append(number)
            first = time.monotonic()

    with _handling([x for x in ENDING if callable(before[x]) or would_kill(x)], catch):
        yield caught
    if exiting:
        raise exiting
    if caught:
        signal.raise_signal(caught[0])
