"""Workers on a Ray cluster. They share no disk, so a run's files are sent for each time slice."""

import math
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from zoo.errors import (
    BackendError,
    OptionError,
    WorkerError,
    ZooError,
    ZooWarning,
    describe,
)
from zoo.experiments.jobs import Job, Trainer
from zoo.storage import transfer
from zoo.system import machine
from zoo.system.actors import connect, live_nodes
from zoo.system.files import locked
from zoo.system.relay import RelayedWarning, warnings_sent_to

STRETCH_SECONDS = 30.0  # one time slice: the training that is lost if a node dies
ATTEMPTS = 4  # consecutive worker deaths before the job itself is blamed


class NodeTrainer:
    """The actor. It trains in a temporary folder on its own node."""

    def __init__(self) -> None:
        machine.become_worker()
        self.trainer, self.folder = Trainer(), tempfile.TemporaryDirectory(prefix="zoo-")

    def advance(self, job: Job, files: transfer.Files | None, seconds: float) -> Any:
        """Returns the answer of `_advance`, and the warnings that were raised meanwhile."""
        raised: list[RelayedWarning] = []
        with warnings_sent_to(raised.append):
            return self._advance(job, files, seconds), raised

    def _advance(self, job: Job, files: transfer.Files | None, seconds: float) -> Any:
        """Passing `files` starts a job. Returns (done, the current files), or an error."""
        try:
            if files is not None:
                self.trainer.close()
                self.folder.cleanup()
                self.folder = tempfile.TemporaryDirectory(prefix="zoo-")
                transfer.unpack(files, Path(self.folder.name))
            done = self.trainer.advance(replace(job, directory=Path(self.folder.name)), seconds)
            files = transfer.pack(Path(self.folder.name))
        except Exception as error:
            return error if isinstance(error, ZooError) else WorkerError(describe(error))
        if done:
            self.folder.cleanup()
        return done, files


def _room(ray: Any, threads: int, gpus: float = 0) -> int:
    """How many runs fit on the cores of the live nodes that have at least `gpus` GPUs."""
    return sum(int(x.get("CPU", 0)) // threads for x in live_nodes(ray) if x.get("GPU", 0) >= gpus)


class RayRunner:
    def __init__(self, ray: Any, threads: int, gpus: float) -> None:
        self.ray, self.threads, self.gpus = ray, threads, gpus
        self.kind = ray.remote(num_cpus=threads, num_gpus=gpus)(NodeTrainer)
        self.actor: Any = None
        self.holds: Job | None = None  # the job whose latest files the actor has
        self.interrupted = False

    def advance(self, job: Job) -> bool:
        ray = self.ray
        with locked(job.directory):
            for _ in range(ATTEMPTS):
                self.actor = self.actor or self.kind.remote()
                files = None if self.holds == job else transfer.pack(job.directory)
                self.holds, call = None, self.actor.advance.remote(job, files, STRETCH_SECONDS)
                try:
                    if not self._wait_for(call):
                        return False
                    answer, raised = ray.get(call)
                except ray.exceptions.RayError as error:
                    cause = str(error).strip().splitlines()[-1]
                    self.close()
                    continue
                for warning in raised:
                    warning.issue()
                if isinstance(answer, ZooError):
                    raise answer
                done, files = answer
                transfer.unpack(files, job.directory)
                self.holds = None if done else job
                return done
        raise WorkerError(f"Its Ray worker died {ATTEMPTS} times in a row: {cause}")

    def _wait_for(self, call: Any) -> bool:
        """Returns False if interrupted. A cluster may grow again, so having no room only warns."""
        warned = False
        while not self.interrupted and not self.ray.wait([call], timeout=1.0)[0]:
            if not warned and (warned := not _room(self.ray, self.threads, self.gpus)):
                message = "No live node has room for a run. Waiting for one; Ctrl-C loses nothing."
                warnings.warn(message, ZooWarning, stacklevel=1)
        return not self.interrupted

    def interrupt(self, force: bool) -> None:
        self.interrupted = True

    def close(self) -> None:
        actor, self.actor, self.holds = self.actor, None, None
        if actor is not None:
            self.ray.kill(actor)


class Cluster:
    def __init__(self, address: str, threads: int, workers: int | None) -> None:
        ray, self.own = connect(address)
        self.ray = ray
        room = _room(ray, threads)
        self.workers = workers or room
        if not room:
            self.close()
            raise OptionError(f"No node at {address} has {threads} CPU for a run. Add a worker.")

    def runner(self, job: Job) -> RayRunner:
        """A Ray actor sees a GPU only if it requests one. Jobs that can use one share evenly."""
        gpus, threads = (
            sum(node.get("GPU", 0) for node in live_nodes(self.ray)),
            job.options["threads"],
        )
        if job.options["device"] == "cuda" and not gpus:
            raise BackendError(
                "No node of the Ray cluster has a GPU. Add one, or set device to cpu."
            )
        if not (job.wants_gpu and gpus):
            return RayRunner(self.ray, threads, 0)
        sharing = math.ceil(min(self.workers, _room(self.ray, threads, 1) or 1) / gpus)
        return RayRunner(self.ray, threads, 10_000 // sharing / 10_000)  # Ray keeps four decimals

    def close(self) -> None:
        if self.own:
            self.ray.shutdown()
