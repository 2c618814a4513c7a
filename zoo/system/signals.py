"""Ctrl-C and SIGTERM, held back until the run is at a point where it can be saved."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

ECHO_SECONDS = 1.0  # `timeout`, `make` and job schedulers may pass one signal on twice


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yields a list that a signal fills. It is delivered on leaving; a second one, at once."""
    caught: list[int] = []
    first = 0.0
    in_main = threading.current_thread() is threading.main_thread()
    previous = {
        number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if in_main
    }
    previous = {
        number: old for number, old in previous.items() if old not in (None, signal.SIG_IGN)
    }

    def restore() -> None:
        for number, old in previous.items():
            signal.signal(number, old)

    def catch(number: int, frame: FrameType | None) -> None:
        nonlocal first
        if not caught:
            caught.append(number)
            first = time.monotonic()
        elif time.monotonic() - first >= ECHO_SECONDS:
            restore()
            signal.raise_signal(number)

    for number in previous:
        signal.signal(number, catch)
    try:
        yield caught
    finally:
        restore()
    if caught:
        signal.raise_signal(caught[0])
