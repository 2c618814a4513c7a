"""The computer that a run is on."""

import ctypes
import os
import platform
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any

import numpy  # noqa: F401  (its BLAS must be loaded to be found)
import psutil
from threadpoolctl import ThreadpoolController

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3  # glibc's malloc.h
MIB = 2**20
CONTAINER_LIMITS = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def free_memory() -> int:
    """The machine's, or less in a container, which would be killed at its limit."""
    limits = [path.read_text().strip() for path in CONTAINER_LIMITS if path.exists()]
    used = psutil.Process().memory_info().rss
    rooms = [max(int(limit) - used, 0) for limit in limits if limit != "max"]
    return min([int(psutil.virtual_memory().available), *rooms])


@cache
def _blas() -> ThreadpoolController:
    """Kept, since looking through the loaded libraries takes longer than a short `learn`."""
    return ThreadpoolController().select(internal_api="openblas")


def one_numpy_thread() -> AbstractContextManager[Any]:
    return _blas().limit(limits=1)


def reuse_freed_memory() -> None:
    """By default glibc hands each step's large tensors back, and the next step faults them in."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 * MIB)
        mallopt(M_TOP_PAD, 64 * MIB)  # a thread's whole heap, which would otherwise be unmapped
        mallopt(M_TRIM_THRESHOLD, 512 * MIB)
