"""python -m benchmarks.check [--draw N]

It resumes from benchmarks/results/check.csv: delete that to measure again. Another --draw gives
other sets of faults, and other seeds for the trials.
"""

import argparse
import csv
import random
import resource
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.check.faults import KNOWN, UNKNOWN
from benchmarks.check.planting import INHERENT, check_here, edited, planted
from benchmarks.publishing import keep, machine, publish
from zoo.check.api import check_port
from zoo.check.catalogue import CATALOGUE
from zoo.errors import WorkerError

Row = dict[str, Any]
Case = tuple[str, str, tuple[str, ...]]  # the part of the benchmark, the port, and its faults
RESULTS = Path("benchmarks/results/check.csv")
SAME = "ppo_torch", "dqn_torch", "td3_torch", "ppo_sb3", "td3_sb3"
TIMED = "dqn_torch", "td3_keras", "ppo_sb3"
TRIPLES = {"ppo_torch": 13, "dqn_torch": 11, "td3_torch": 12, "ppo_sb3": 7, "td3_sb3": 7}
TRIPLES |= {"dqn_sb3": 4, "ppo_keras": 2, "dqn_keras": 2, "td3_keras": 2}


def drawn(
    rng: random.Random, port: str, size: int, besides: tuple[str, ...] = ()
) -> tuple[str, ...]:
    """Random faults that can be planted together: their edits apply, and none rules out another."""
    while True:
        faults = rng.sample(sorted(KNOWN[port]), size)
        groups = [CATALOGUE[name].group or name for name in faults]
        every = *besides, *faults
        if len(set(groups)) == size and edited(port, every) and edited(port, every[::-1]):
            return every


def cases(rng: random.Random) -> Iterator[Case]:
    yield from (("triple", x, drawn(rng, x, 3)) for x in TRIPLES for _ in range(TRIPLES[x]))
    unknown = [(port, (name,)) for port in UNKNOWN for name in UNKNOWN[port]]
    yield from (("unknown", port, faults) for port, faults in unknown)
    yield from (("clean", port, ()) for port in SAME for _ in range(20))
    yield from (("single", port, (name,)) for port in KNOWN for name in KNOWN[port])
    yield from (("mixed", port, drawn(rng, port, 1, faults)) for port, faults in unknown[1::2])
    yield from (("whole", port, drawn(rng, port, 3)) for port in TIMED)
    yield from (("whole", port, faults) for port, faults in unknown if port == "ppo_keras")


def processor_seconds() -> float:
    used = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(x.ru_utime + x.ru_stime for x in used)


def measure(case: Case, seed: int) -> Row:
    part, port, faults = case
    row = {"part": part, "port": port, "seed": seed, "faults": "; ".join(faults)}
    cpu, wall = processor_seconds(), time.perf_counter()
    try:
        if part == "whole":
            with planted(port, faults) as name:
                report = check_port(port.partition("_")[0], name, seed=seed)
        else:
            report = check_here(port, faults, seed)
    except WorkerError as error:
        raise SystemExit(f"{case}: {error}") from error
    row |= {"named": " ".join(report.names), "unexplained": int(bool(report.first))}
    row |= {"gap": f"{report.gap:.2g}", "not_ruled_out": " ".join(report.not_ruled_out)}
    spent = {"cpu": processor_seconds() - cpu, "wall": time.perf_counter() - wall}
    return row | {key: round(seconds, 1) for key, seconds in spent.items()}


def judge(row: Row) -> dict[str, bool]:
    inherent, named = INHERENT.get(row["port"], set()), set(row["named"].split())
    if "online_network_in_target" in row["faults"]:  # the trained network then picks the action
        inherent = inherent - {"no_double_q"}
    true, unexplained = (
        inherent | set(filter(None, row["faults"].split("; "))),
        int(row["unexplained"]),
    )
    return {
        "detected": bool(unexplained) or named != inherent,
        "exact": named == true and not unexplained,
        "unexplained": bool(unexplained),
        "misnamed": bool(named - true),
    }


def tables(rows: list[Row]) -> dict[str, str]:
    titles = {
        "clean": "No fault",
        "single": "One fault",
        "triple": "Three faults, drawn at random",
        "unknown": "One fault that is not in the catalogue",
        "mixed": "One fault outside the catalogue, and one in it",
    }
    lines = ["| Planted | Checks | Differs | Named exactly | Unexplained | A wrong name |"]
    lines.append("|---|" + "--:|" * 5)
    for part, title in titles.items():
        judged = [judge(row) for row in rows if row["part"] == part]
        counts = {key: sum(x[key] for x in judged) for key in judged[0]}
        if part not in ("single", "triple"):
            counts["exact"] = "-"
        lines.append(f"| {title} | {len(judged)} | {' | '.join(map(str, counts.values()))} |")
    missed = [
        f"- {row['port']}, with {row['faults']}: the report named "
        + (", ".join(row["named"].split()) or "nothing")
        + (", and left a gap unexplained." if int(row["unexplained"]) else ".")
        for row in rows
        if judge(row)["misnamed"] or row["part"] in ("single", "triple") and not judge(row)["exact"]
    ]
    whole = [row for row in rows if row["part"] == "whole"]
    cpu, wall = ([float(row[key]) for row in whole] for key in ("cpu", "wall"))
    gaps = [float(row["gap"]) for row in rows if row["part"] == "clean"]
    figures = (
        f"A clean port leaves a gap of {statistics.median(gaps):.0e} in the median and "
        f"{max(gaps):.0e} at worst. Over {len(whole)} whole checks of faulty ports, each in a new "
        f"process, one took {statistics.median(cpu):.0f} s of processor time in the median and "
        f"{max(cpu):.0f} s at worst ({statistics.median(wall):.0f} s and {max(wall):.0f} s by the "
        f"clock), on {machine()['hardware']}."
    )
    return {
        "accuracy": "\n".join(lines),
        "figures": figures,
        "misses": "\n".join(missed) or "None.",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draw", type=int, default=3)
    draw = parser.parse_args().draw
    rows: list[Row] = list(csv.DictReader(RESULTS.open())) if RESULTS.exists() else []
    done = {int(row["seed"]): row for row in rows}
    rows = []
    for seed, case in enumerate(cases(random.Random(draw)), 1000 * draw):
        if seed not in done:
            done[seed] = measure(case, seed)
            keep("check", list(done.values()))
        rows.append(done[seed])
    keep("check", rows)
    print(publish(Path("docs/check.md"), tables(rows)))


if __name__ == "__main__":
    main()
