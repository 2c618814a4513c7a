"""The computer that a run is on."""

import ctypes
import os
import platform
import re
import subprocess
from contextlib import AbstractContextManager
from functools import cache
from itertools import takewhile
from typing import Any

import numpy  # noqa: F401  (its BLAS must be loaded to be found)
import psutil
from threadpoolctl import ThreadpoolController

from zoo.system import cgroups

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3  # glibc's malloc.h
MIB = 2**20


def cores() -> int:
    """Those that this process may use, within any container's quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(int(min(count or 1, cgroups.cpu_quota())), 1)


def free_memory() -> int:
    """The machine's, or less in a container, which would be killed at its limit."""
    return int(min(psutil.virtual_memory().available, cgroups.memory_left()))


def gpus() -> list[str]:
    """The GPUs that this process may use, as CUDA_VISIBLE_DEVICES names them."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        names = (name.strip() for name in visible.split(","))
        # CUDA stops reading at the first name that is no device, such as -1.
        return list(takewhile(lambda x: x.isdigit() or x.startswith(("GPU-", "MIG-")), names))
    try:
        listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return []
    return re.findall(r"^GPU (\d+):", listed.stdout, re.MULTILINE)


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
