"""The libraries side by side, each in a process of its own."""

import json
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from typing import Any, TypeVar

from benchmarks.speed.workloads import Workload
from zoo.algorithms.registry import BACKENDS

PEERS_PYTHON = ".venv/peers/bin/python"  # `make bench` puts SBX and RLtools there
Row = dict[str, Any]
Key = TypeVar("Key")


class Contender:
    def __init__(self, library: str, workload: Workload) -> None:
        python = PEERS_PYTHON if library in ("sbx", "rltools") else sys.executable
        self.library, self.log = library, tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [python, "-m", "benchmarks.speed.measure", library, json.dumps(asdict(workload))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
        )

    def ask(self, order: str | None = None) -> Row:
        assert self.process.stdin and self.process.stdout
        if order:
            print(order, file=self.process.stdin, flush=True)
        if not (answer := self.process.stdout.readline()):
            self.log.seek(0)
            sys.exit(f"{self.library} failed:\n{self.log.read()[-3000:]}")
        return json.loads(answer)


def alternate(contenders: dict[Key, Contender], turns: int) -> dict[Key, Row]:
    """A machine's speed drifts from second to second, so the libraries take short turns."""
    for order in [None, *["turn"] * turns]:
        for contender in contenders.values():
            contender.ask(order)
    return {key: contender.ask("finish") for key, contender in contenders.items()}


def contest(workload: Workload, libraries: list[str], turns: int) -> dict[str, Row]:
    return alternate({library: Contender(library, workload) for library in libraries}, turns)


def start_up(workload: Workload, turns: int) -> dict[str, list[float]]:
    """Seconds from the start of a process to the end of its first update, in a run seen before."""
    contest(workload, list(BACKENDS), 0)
    seconds: dict[str, list[float]] = {library: [] for library in [*BACKENDS, "sb3"]}
    for _ in range(turns):
        for library, taken in seconds.items():
            start, contender = time.perf_counter(), Contender(library, workload)
            contender.ask()
            taken.append(time.perf_counter() - start)
            contender.ask("finish")
    return seconds
