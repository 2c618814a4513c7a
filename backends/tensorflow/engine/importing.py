"""Makes importing Keras quicker and quieter, without changing what it can do."""

import importlib
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

NOTICES = (b"oneDNN custom operations are on", b"before absl::InitializeLog()")


class _Deferred(ModuleType):
    """A placeholder that imports the real module on first attribute access."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # `inspect` asks every module for its file
            raise AttributeError(name)
        self.withdraw()
        return getattr(importlib.import_module(self.__name__), name)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


@contextmanager
def deferred(*names: str) -> Iterator[None]:
    """Inside this block, importing one of these modules is lazy: it loads on first use."""
    with ExitStack() as held:
        for name in names:
            if name not in sys.modules:
                sys.modules[name] = module = _Deferred(name)
                module.__spec__ = ModuleSpec(name, None)
                held.callback(module.withdraw)
        yield


@contextmanager
def without_notices() -> Iterator[None]:
    """Filter out the oneDNN notices that TensorFlow prints at any log level. Keep other output."""
    with ExitStack() as held:
        with suppress(OSError):  # standard error is closed, or there is no room for a file
            original = held.enter_context(open(os.dup(2), "wb", buffering=0))
            caught = held.enter_context(tempfile.TemporaryFile())
            held.callback(_pass_on, caught, original)
            os.dup2(caught.fileno(), 2)
        yield


def _pass_on(caught: Any, original: Any) -> None:
    os.dup2(original.fileno(), 2)
    caught.seek(0)
    with suppress(OSError):
        original.writelines(line for line in caught if not any(x in line for x in NOTICES))
