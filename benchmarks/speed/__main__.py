"""Time us against the peers, and write the tables of docs/speed.md. It needs an idle machine.

Each row is saved in benchmarks/results/speed.json as soon as it is measured. With no names, the
rows that are not there yet are measured, so a stopped benchmark continues. Named rows, which may be
patterns such as "ppo-*" or "train *", are measured again.
"""

import argparse
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from typing import Any

from benchmarks.speed import report, whole_runs, workloads
from benchmarks.speed.contest import contest, start_up
from zoo.algorithms.registry import BACKENDS

RANDOM = [f"random-{seed}" for seed in range(8)]
START_UP = ["ppo-cartpole", "td3-cheetah"]


def in_turns(name: str, turns: int) -> dict[str, Any]:
    workload = workloads.named(name)
    return contest(workload, [*BACKENDS, "sb3", *workload.peers, "limit"], turns)


def measurements(turns: int) -> dict[str, Callable[[], dict[str, Any]]]:
    found = {name: partial(in_turns, name, turns) for name in [*workloads.GRID, *RANDOM]}
    for name in START_UP:
        found[f"start {name}"] = partial(start_up, workloads.GRID[name], turns)
    found["sweep {} {}".format(*whole_runs.SWEEP)] = partial(whole_runs.sweep)
    for algorithm, env in whole_runs.presets_with_a_peer():
        found[f"train {algorithm} {env}"] = partial(whole_runs.preset, algorithm, env)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="ROW")
    parser.add_argument("--turns", type=int, default=3, help="of each library, for each row")
    parser.add_argument("--page", action="store_true", help="measure nothing; write the page")
    asked = parser.parse_args()
    results, known = report.load(), measurements(asked.turns)
    names = [name for pattern in asked.names for name in known if fnmatch(name, pattern)]
    if asked.names and not names:
        parser.error(f"the rows are: {', '.join(known)}")
    for name in [] if asked.page else names or [name for name in known if name not in results]:
        results[name] = known[name]()
        report.save(results)
        print(*report.line(name, results[name]), sep=" | ", flush=True)
    report.write(results, list(known))


if __name__ == "__main__":
    main()
