"""Standard output and error that may be closed or full without stopping the work."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TextIO


class TolerantStream:
    """Drops what cannot be written, and remembers why."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        self.failure: Exception | None = None

    def _attempt(self, action: Callable[..., Any], *arguments: Any) -> None:
        try:
            action(*arguments)
        except (OSError, ValueError) as error:
            if not isinstance(error, OSError) and not getattr(self.stream, "closed", False):
                raise
            self.failure = error

    def write(self, text: str) -> int:
        self._attempt(self.stream.write, text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self._attempt(self.stream.writelines, lines)

    def flush(self) -> None:
        self._attempt(self.stream.flush)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "stream"), name)

    def drop_unwritten(self) -> None:
        """Discard buffered output, or Python would retry at exit and fail with status 120."""
        with suppress(OSError, ValueError, AttributeError), open(os.devnull, "w") as null:
            descriptor = self.stream.fileno()
            kept = os.dup(descriptor)
            try:
                os.dup2(null.fileno(), descriptor)
                self.stream.flush()
            finally:
                os.dup2(kept, descriptor)
                os.close(kept)


def fill_closed_descriptors() -> None:
    """Reopen closed descriptors 0-2, or the next file opened would get what C code prints."""
    for descriptor in (0, 1, 2):
        try:
            os.fstat(descriptor)
        except OSError:
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)  # takes the lowest free number


@contextmanager
def _tolerant(name: str) -> Iterator[TolerantStream]:
    original = getattr(sys, name)
    if isinstance(original, TolerantStream):
        yield original
        return
    with ExitStack() as stack:
        stream = TolerantStream(original or stack.enter_context(open(os.devnull, "w")))
        setattr(sys, name, stream)
        try:
            yield stream
        finally:
            if getattr(sys, name) is stream:
                setattr(sys, name, original)
            if stream.failure:
                stream.drop_unwritten()


@contextmanager
def tolerant_output() -> Iterator[TolerantStream]:
    """No `print` fails in this block, not even an environment's. Yields standard output."""
    fill_closed_descriptors()
    with _tolerant("stdout") as stdout, _tolerant("stderr"):
        yield stdout
