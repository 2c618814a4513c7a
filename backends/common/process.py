"""Helpers that change process-wide state temporarily and then restore it."""

import functools
import gc
import os
import platform
import random
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

PROCESSOR_FIELDS = ("model name", "flags", "Features", "CPU part")


@contextmanager
def environment(**values: str | None) -> Iterator[None]:
    """Set environment variables temporarily. None sets nothing, but still restores on exit."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update({name: value for name, value in values.items() if value is not None})
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def default_environment(**values: str) -> AbstractContextManager[None]:
    """Temporarily set the environment variables that the user has not already set."""
    return environment(**{name: x for name, x in values.items() if name not in os.environ})


@contextmanager
def generators_kept() -> Iterator[None]:
    """Undo any draws from Python's and NumPy's global generators."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


@contextmanager
def attribute(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def no_garbage_collection() -> Iterator[None]:
    """For importing and compiling, which make millions of objects and free few of them."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@functools.cache
def processor() -> list[str]:
    """The platform and CPU features, which decide what machine code can run here."""
    lines = []
    with suppress(OSError):  # only Linux has this file
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    described = {line for line in lines if line.startswith(PROCESSOR_FIELDS)}
    return [platform.system(), platform.machine(), *platform.libc_ver(), *sorted(described)]


def warm_allocator() -> None:
    """Make malloc reuse one step's large tensors in the next, without changing any setting.

    glibc returns a large block to the OS when it is freed, so every step would page-fault it in
    again. But the threshold adapts: once a block of up to 32 MiB is freed, smaller ones are kept.
    """
    np.empty(31 * 2**20, np.uint8)  # never written to, so it takes no memory
