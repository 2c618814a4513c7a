"""Warnings from other processes, shown to the user as if they had been raised in this one."""

import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from zoo.errors import ZooWarning

_registry: dict[Any, Any] = {}  # where Python's filters note what they have already shown


@dataclass(frozen=True)
class RelayedWarning:
    """Plain text, so that receiving one imports nothing: a framework may define its category."""

    message: str
    categories: list[tuple[str, str]]  # the module and name of its class, then of each base
    filename: str
    line: int

    def issue(self) -> None:
        known = (getattr(sys.modules.get(module), name, None) for module, name in self.categories)
        category = next(x for x in known if isinstance(x, type) and issubclass(x, Warning))
        warning = category.__new__(category, self.message)  # its __init__ may want more than text
        warnings.warn_explicit(warning, category, self.filename, self.line, registry=_registry)


@contextmanager
def _shown_by(show: Callable[..., None]) -> Iterator[None]:
    previous, warnings.showwarning = warnings.showwarning, show
    try:
        yield
    finally:
        warnings.showwarning = previous


@contextmanager
def warnings_sent_to(send: Callable[[RelayedWarning], None]) -> Iterator[None]:
    def show(message: Any, category: type[Warning], filename: str, line: int, *rest: Any) -> None:
        categories = [(kind.__module__, kind.__name__) for kind in category.__mro__]
        send(RelayedWarning(str(message), categories, filename, line))

    with _shown_by(show):
        yield


@contextmanager
def each_warning_once() -> Iterator[None]:
    """Show each warning once across seeds. Ours count as one if only their numbers differ."""
    first: dict[str, object] = {}
    usual = warnings.showwarning

    def show(message: Any, category: type[Warning], *where: Any) -> None:
        text, mark = str(message), object()
        key = re.sub(r"(?<![\w-])\d[\d,.]*", "#", text) if category is ZooWarning else text
        if first.setdefault(key, mark) is mark:  # atomic, since several threads may warn
            usual(message, category, *where)

    with _shown_by(show):
        yield
