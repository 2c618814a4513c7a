"""Runs jobs on a fixed number of worker processes, local or on Ray. Failures are isolated."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import cycle
from typing import Protocol, Self

from zoo.errors import RunError, WorkerError, ZooError
from zoo.experiments.display import Display
from zoo.experiments.jobs import Job, Trainer
from zoo.settings.options import whole_number
from zoo.system.machine import cores, gpus
from zoo.system.remote import Remote
from zoo.system.signals import deferred_signals

GRACE_SECONDS = 20
JOBS_PER_PROCESS = 20  # frameworks never free compiled code, so processes are recycled
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Runner(Protocol):
    """Our handle on one worker process."""

    def advance(self, job: Job) -> bool:
        """Take the job further, leaving its directory up to date. Returns whether it is done."""

    def interrupt(self, force: bool) -> None:
        """From another thread: make `advance` return soon or, by force, at once."""

    def close(self) -> None: ...


class LocalRunner:
    def __init__(self, job: Job, gpu: str | None = None) -> None:
        """Start a process for jobs of this kind, with only `gpu` visible."""
        threads = str(job.options["threads"])
        variables = {name: os.environ.get(name, threads) for name in THREAD_VARIABLES}
        if gpu is not None:
            variables["CUDA_VISIBLE_DEVICES"] = gpu
        self.remote = Remote("Its process", Trainer, variables=variables)

    def advance(self, job: Job) -> bool:
        return self.remote.call("advance", job)

    def interrupt(self, force: bool) -> None:
        (self.remote.process.kill if force else self.remote.process.terminate)()  # `learn` saves

    def close(self) -> None:
        self.remote.close()


class Slot:
    """A place for one runner at a time."""

    def __init__(self, start: Callable[[Job], Runner]) -> None:
        self.start, self.jobs = start, 0
        self.kind: tuple[str, int, bool] | None = None
        self.runner: Runner | None = None
        self.job: Job | None = None

    def ready_for(self, job: Job) -> Runner:
        if self.runner is None or job.kind != self.kind or self.jobs >= JOBS_PER_PROCESS:
            self.close()
            self.kind, self.jobs, self.runner = job.kind, 0, self.start(job)
        self.jobs += 1
        return self.runner

    def close(self) -> None:
        runner, self.runner = self.runner, None
        if runner is not None:
            runner.close()


class Scheduler:
    """Local processes or, given an address, actors on a Ray cluster."""

    def __init__(self, workers: int | None, ray: str | None, threads: int, progress: bool) -> None:
        self.cluster, self.progress = None, progress
        if workers is not None:
            workers = whole_number("workers", workers, 1)
        if ray is None:
            count, devices = workers or max(cores() // threads, 1), cycle(gpus() or [None])
            self.slots = [Slot(partial(LocalRunner, gpu=next(devices))) for _ in range(count)]
        else:
            from zoo.experiments.cluster import Cluster

            self.cluster = Cluster(ray, threads, workers)
            self.slots = [Slot(self.cluster.runner) for _ in range(self.cluster.workers)]
        self.lock, self.stopped = threading.Lock(), False
        self.caught: list[int] = []  # signals

    def run(self, jobs: Sequence[Job], title: str) -> dict[str, ZooError]:
        """Run the unfinished jobs. Returns the error of each failure, by directory."""
        self.failed: dict[str, ZooError] = {}
        self.waiting = [job for job in jobs if self._is_due(job)]
        with (
            deferred_signals() as caught,
            Display(title, jobs, self.progress) as display,
            ThreadPoolExecutor(len(self.slots)) as threads,
        ):
            self.caught = caught
            running = {threads.submit(self._work, slot) for slot in self.slots}
            try:
                while running and not caught:
                    with self.lock:
                        active = [slot.job for slot in self.slots if slot.job]
                        display.show(self.waiting, active, self.failed)
                    ended, running = wait(running, 0.25, FIRST_EXCEPTION)
                    for future in ended:
                        future.result()
                if not caught:
                    display.show([], [], self.failed)
            finally:
                if running:
                    self._stop(running)
        if caught:  # the user's handler has returned, but the results are not all there
            raise RunError(
                "A signal stopped the runs. They are saved, and the same call continues."
            )
        return self.failed

    @property
    def stopping(self) -> bool:
        return self.stopped or bool(self.caught)

    def _stop(self, running: set[Future[None]]) -> None:
        self.stopped = True
        try:
            for _ in range(GRACE_SECONDS):  # repeat: a starting worker misses the signal
                self._interrupt(force=False)
                if not wait(running, 1.0).not_done:
                    break
        finally:  # a worker that is scoring or stuck already has a checkpoint
            self._interrupt(force=True)

    def _interrupt(self, force: bool) -> None:
        for runner in filter(None, [slot.runner for slot in self.slots if slot.job]):
            runner.interrupt(force)

    def _is_due(self, job: Job) -> bool:
        try:
            return not job.is_done()
        except ZooError as error:
            self.failed[str(job.directory)] = error
            return False

    def _take(self, slot: Slot) -> Job | None:
        """The next job that suits the slot's process, else one of the kind with fewest workers."""
        with self.lock:
            slot.job = None
            if self.waiting and not self.stopping:
                busy = Counter(other.job.kind for other in self.slots if other.job)
                slot.job = min(self.waiting, key=lambda x: (x.kind != slot.kind, busy[x.kind]))
                self.waiting.remove(slot.job)
            return slot.job

    def _work(self, slot: Slot) -> None:
        while job := self._take(slot):
            try:
                runner = slot.ready_for(job)
                while not self.stopping and not runner.advance(job):
                    pass
            except ZooError as error:
                with self.lock:
                    self.failed[str(job.directory)] = error
                if isinstance(error, WorkerError):
                    slot.close()
        if self.cluster:  # a job whose node has died may be waiting for these cores
            slot.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for slot in self.slots:
            slot.close()
        if self.cluster:
            self.cluster.close()
