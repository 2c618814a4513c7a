"""The computer that a run is on."""

import os
import re
import subprocess
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import cache
from itertools import takewhile
from typing import Any

import numpy  # noqa: F401  (its BLAS must be loaded to be found)
import psutil
from threadpoolctl import ThreadpoolController

from zoo.system import cgroups

MOST_THREADS = 4  # that a learner uses by default
_is_worker = False


def cores() -> int:
    """The number of cores that this process may use, within any container's quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(int(min(count or 1, cgroups.cpu_quota())), 1)


def become_worker() -> None:
    """Mark this process as one of several that share the machine, so it takes no extra cores."""
    global _is_worker
    _is_worker = True


def is_worker() -> bool:
    return _is_worker


class Load:
    """How many cores other programs leave free."""

    def __init__(self) -> None:
        self.last = self._reading(())

    @staticmethod
    def _allowed() -> list[Any]:
        times = psutil.cpu_times(percpu=True)
        allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(len(times))
        return [times[i] for i in allowed if i < len(times)] or times

    def _reading(self, ours: Iterable[int]) -> tuple[float, float]:
        """The time, and the processor seconds that others have used."""
        busy = sum(x.user + x.system + getattr(x, "nice", 0.0) for x in self._allowed())
        children = sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in ours)
        return time.monotonic(), busy - time.process_time() - children

    def spare_cores(self, ours: Iterable[int] = ()) -> int:
        """Cores free since the last call, less one for this process. `ours` are pids to ignore."""
        (then, before), self.last = self.last, self._reading(ours)
        taken = max(self.last[1] - before, 0.0) / max(self.last[0] - then, 1e-9)
        return max(min(cores(), round(len(self._allowed()) - taken)) - 1, 0)


def free_memory() -> int:
    """The machine's free memory, or less in a container, which would be killed at its limit."""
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
    """Cached, since scanning the loaded libraries takes longer than a short `learn`."""
    return ThreadpoolController().select(internal_api="openblas")


def one_numpy_thread() -> AbstractContextManager[Any]:
    return _blas().limit(limits=1)
