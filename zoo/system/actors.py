"""A Ray cluster, and objects on its nodes that are called as a `Remote` is."""

import logging
import math
import pickle
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from zoo.errors import RunError, WorkerError
from zoo.system import pickling, remote
from zoo.system.extras import needs
from zoo.system.relay import RelayedWarning, warnings_sent_to

SECONDS_TO_BE_PLACED = 120


def connect(address: str) -> tuple[Any, bool]:
    """The `ray` module, and whether this call made the connection."""
    ray = needs("ray", "ray")
    if ray.is_initialized():
        return ray, False
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        fix = "Set RAY_ADDRESS to" if address == "auto" else "Give"
        raise RunError(
            f"Cannot reach a Ray cluster at {address!r}: {str(error).rstrip('.')}. "
            f"{fix} the address that `ray start --head` printed."
        ) from error
    if callable(on_terminate) and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_terminate)  # Ray's handler would exit without saving
    return ray, True


def live_nodes(ray: Any) -> list[dict[str, float]]:
    """The resources of each live node."""
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


class OnNode:
    def __init__(self, recipe: bytes) -> None:
        self.served = remote.Served(recipe)

    def answer(self, call: bytes) -> bytes:
        raised: list[RelayedWarning] = []
        with warnings_sent_to(raised.append):
            reply = self.served.answer(*pickle.loads(call))
        return pickle.dumps((reply, raised))


class Actors:
    """A factory for `count` actors, spread evenly over the cluster's CPUs."""

    def __init__(self, count: int) -> None:
        self.ray = ray = connect("auto")[0]
        cpus = sum(int(node.get("CPU", 0)) for node in live_nodes(ray))
        if not cpus:
            raise RunError("No node of the Ray cluster has a CPU to offer. Add a worker node.")
        share = 10_000 // math.ceil(count / cpus) / 10_000  # Ray keeps four decimals
        self.kind = ray.remote(num_cpus=share, scheduling_strategy="SPREAD")(OnNode)
        self.modules = pickling.users_modules()  # the nodes do not have their files

    def pickled(self, value: Any) -> bytes:
        return pickling.for_child(value, self.modules)

    def __call__(self, name: str, factory: Callable[..., Any], *arguments: Any) -> "Actor":
        return Actor(self.ray, name, self.kind.remote(self.pickled((factory, arguments))))


class Actor:
    def __init__(self, ray: Any, name: str, handle: Any) -> None:
        self.ray, self.name, self.handle = ray, name, handle
        self.placed: Any = handle.__ray_ready__.remote()
        self.pending: Any = None

    def send(self, method: str, *arguments: Any) -> None:
        self.pending = self.handle.answer.remote(pickle.dumps((method, arguments)))

    def receive(self) -> Any:
        ray = self.ray
        if self.placed and not ray.wait([self.placed], timeout=SECONDS_TO_BE_PLACED)[0]:
            raise WorkerError(
                f"{self.name} found no free CPU on the Ray cluster in {SECONDS_TO_BE_PLACED} "
                "seconds. Add a node, or wait for the cluster's other work to end."
            )
        self.placed = None
        try:
            reply, raised = pickle.loads(ray.get(self.pending))
        except ray.exceptions.RayError as error:
            cause = str(error).strip().partition("\n")[0].rstrip(". ")
            raise WorkerError(
                f"{self.name} was lost with its Ray node or process ({cause}). The last checkpoint "
                "is whole: resume from it on the nodes that are left."
            ) from None
        for warning in raised:
            warning.issue()
        return remote.result_of(self.name, reply)

    def close(self) -> None:
        if self.ray.is_initialized():
            self.send("close")
            with suppress(self.ray.exceptions.RayError):
                self.ray.wait([self.pending], timeout=0 if self.placed else remote.GRACE)
            self.ray.kill(self.handle)
