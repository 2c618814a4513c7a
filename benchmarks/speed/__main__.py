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
from zoo.machine import cores

JOURNAL = Path("runs/speed.jsonl")
SBX_PYTHON = Path(".venv/sbx/bin/python")
# These pin NumPy to a slower kernel on some machines; no library is measured under them.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


class Bench:
    def __init__(self) -> None:
        JOURNAL.parent.mkdir(exist_ok=True)
        JOURNAL.touch()
        self.rows = [json.loads(line) for line in JOURNAL.read_text().splitlines()]

    def measure(
        self, name: str, workload: Workload, library: str, repeat: int, threads: int
    ) -> Any:
        """The first repeat of each kind starts with an empty compilation cache."""
        key = {"workload": name, "library": library, "repeat": repeat, "asked_threads": threads}
        if done := [row for row in self.rows if key.items() <= row.items()]:
            return done[0]
        python = str(SBX_PYTHON) if library == "sbx" else sys.executable
        arguments = [library, json.dumps(asdict(workload)), str(threads)]
        env = {k: v for k, v in os.environ.items() if k not in UNSET}
        with tempfile.TemporaryDirectory() as empty:
            if repeat == 0:
                env["TORCHINDUCTOR_CACHE_DIR"] = empty
            start = time.time()
            command = [python, "-m", "benchmarks.speed.measure", *arguments]
            done_now = subprocess.run(command, env=env, capture_output=True, text=True)
            seconds = time.time() - start
        if done_now.returncode:
            sys.exit(f"{library} failed on {name}:\n{done_now.stderr[-3000:]}")
        row = key | json.loads(done_now.stdout.splitlines()[-1]) | {"wall_seconds": seconds}
        if "ready" in row:
            row["start_up_seconds"] = row.pop("ready") - start
        self.rows.append(row)
        with JOURNAL.open("a") as file:
            file.write(json.dumps(row) + "\n")
        print(
            name,
            library,
            repeat,
            f"{row.get('steps_per_second', 0):,.0f}/s {seconds:.0f} s",
            flush=True,
        )
        return row

    def best_threads(self, name: str, library: str) -> int:
        """Peers get their best of one thread and all; ours run as a user gets them."""
        if library not in ("sb3", "sbx"):
            return 0

        def speed(threads: int) -> float:
            return self.measure(name, WORKLOADS[name], library, 0, threads)["steps_per_second"]

        return max({1, cores()}, key=speed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="*", default=list(WORKLOADS), choices=WORKLOADS)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--preset-repeats", type=int, default=1)
    found = parser.parse_args()
    bench, chosen = Bench(), []
    for repeat in range(found.repeats):
        for name in found.workloads:
            workload = WORKLOADS[name]
            libraries = ["torch", "sb3", "tensorflow", *["sbx"] * workload.sbx]
            for library in libraries + ["environment"] * (repeat == 0):
                threads = bench.best_threads(name, library)
                chosen.append(bench.measure(name, workload, library, repeat, threads))
    for repeat in range(found.preset_repeats):
        for algorithm, env in PRESETS:
            name, workload = f"preset {algorithm} {env}", preset_workload(algorithm, env)
            for library in ("torch", "sb3", "tensorflow"):
                threads = int(library == "sb3")  # its best on every small network
                chosen.append(bench.measure(name, workload, library, repeat, threads))
    print(report.write(chosen))


if __name__ == "__main__":
    main()
