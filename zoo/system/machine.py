"""The computer that a run is on."""

import os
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

MOST_THREADS = 4  # that a learner takes unasked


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
