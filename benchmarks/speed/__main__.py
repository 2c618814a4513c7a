"""Run every workload in every library, interleaved, then write the results and the chart.

Measurements are kept in runs/speed.jsonl as they come, so a stopped benchmark continues. Delete
that file to measure again.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks.speed import report
from benchmarks.speed.workloads import PRESETS, WORKLOADS, Workload, preset_workload
from zoo.system.machine import cores

JOURNAL = Path("runs/speed.jsonl")
SBX_PYTHON = ".venv/sbx/bin/python"
PEERS = ("sb3", "sbx")
Row = dict[str, Any]


class Contender:
    """One library on one workload, in a fresh process."""

    def __init__(self, library: str, workload: Workload, threads: int, cache: str | None) -> None:
        python = SBX_PYTHON if library == "sbx" else sys.executable
        arguments = [library, json.dumps(asdict(workload)), str(threads)]
        self.row: Row = {"library": library}
        self.log, self.began = tempfile.TemporaryFile("w+"), time.perf_counter()  # noqa: SIM115
        self.process = subprocess.Popen(
            [python, "-m", "benchmarks.speed.measure", *arguments],
            env=os.environ | ({"TORCHINDUCTOR_CACHE_DIR": cache} if cache else {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
        )

    def ask(self, order: str | None = None) -> None:
        assert self.process.stdin and self.process.stdout
        if order:
            print(order, file=self.process.stdin, flush=True)
        if not (answer := self.process.stdout.readline()):
            self.log.seek(0)
            sys.exit(f"{self.row['library']} failed:\n{self.log.read()[-3000:]}")
        self.row |= json.loads(answer)

    def timed_until_ready(self, name: str) -> None:
        self.ask()
        self.row[name] = time.perf_counter() - self.began


def contest(workload: Workload, entries: list[tuple[str, int]], repeat: int) -> list[Row]:
    """A machine's speed drifts from second to second, so the libraries take short turns.

    The first repeat times start-up with an empty compilation cache, and the third with a full one.
    """
    contenders = []
    with tempfile.TemporaryDirectory() as empty:
        for library, threads in entries:
            contenders.append(Contender(library, workload, threads, empty if repeat == 0 else None))
            if repeat in (0, 2):
                contenders[-1].timed_until_ready("start_up_seconds")
        for contender in contenders if repeat not in (0, 2) else ():
            contender.ask()
        for order in [*map(str, range(workload.turns)), "finish"]:
            for contender in contenders:
                contender.ask(order)
    for contender in contenders:
        contender.process.wait()
    return [contender.row for contender in contenders]


def race(workload: Workload) -> list[Row]:
    """A whole preset, from the start of the process, with an empty compilation cache."""
    rows = []
    for library, threads in (("torch", 0), ("sb3", 1), ("tensorflow", 0)):  # 1 suits small networks
        with tempfile.TemporaryDirectory() as empty:
            contender = Contender(library, workload, threads, empty)
            contender.timed_until_ready("wall_seconds")
            contender.process.wait()
        rows.append(contender.row)
    return rows


def entries_for(workload: Workload, first: list[Row]) -> list[tuple[str, int]]:
    """Ours run as a user gets them. A peer tries one thread and all, and then keeps its best."""
    entries = [("torch", 0), ("tensorflow", 0), ("environment", 1)]
    for peer in PEERS[: 1 + workload.sbx]:
        tried = {row["threads"]: row["steps_per_second"] for row in first if row["library"] == peer}
        best = [max(tried, key=tried.__getitem__)] if tried else sorted({1, cores()})
        entries += [(peer, threads) for threads in best]
    return entries


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="*", default=list(WORKLOADS), choices=WORKLOADS)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--no-presets", action="store_true")
    found = parser.parse_args()
    JOURNAL.parent.mkdir(exist_ok=True)
    JOURNAL.touch()
    done = {(name, repeat): rows for name, repeat, rows in map(json.loads, JOURNAL.open())}

    def note(name: str, repeat: int, rows: list[Row]) -> None:
        done[name, repeat] = rows
        with JOURNAL.open("a") as file:
            print(json.dumps([name, repeat, rows]), file=file)
        figures = [(x["library"], x.get("steps_per_second") or x["wall_seconds"]) for x in rows]
        print(name, *(f"{library} {figure:,.0f}" for library, figure in figures), flush=True)

    for repeat in range(found.repeats):
        for name in found.workloads:
            if (name, repeat) not in done:
                entries = entries_for(WORKLOADS[name], done.get((name, 0), []))
                note(name, repeat, contest(WORKLOADS[name], entries, repeat))
    for algorithm, env in [] if found.no_presets else PRESETS:
        if (name := f"{algorithm} on {env}", 0) not in done:
            note(name, 0, race(preset_workload(algorithm, env)))
    print(
        report.write([row | {"workload": name} for (name, _), rows in done.items() for row in rows])
    )


if __name__ == "__main__":
    main()
