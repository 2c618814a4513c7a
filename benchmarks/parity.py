"""The tables and picture of docs/parity.md: `make parity`, or name some of its parts.

python -m benchmarks.parity [quick] [shadow] [growth] [faults]
"""

import sys
import time
from pathlib import Path
from typing import Any

import zoo
from benchmarks.publishing import keep, publish
from tests.parity.faults import FAULTS, Fault
from tests.parity.planting import Plantable, planted
from zoo.algorithms import registry
from zoo.parity import api, tasks
from zoo.parity.pair import Pair
from zoo.parity.report import Report
from zoo.system import tables

PAGE, PICTURE = Path("docs/parity.md"), Path("docs/images/parity.png")
# Algorithm, environment, leader, steps (None: the whole preset).
SHADOWED = [
    ("ppo", "CartPole-v1", "torch", None),
    ("vpg", "CartPole-v1", "tensorflow", None),
    ("bdq", "CartPole-v1", "torch", None),
    ("td3", "Pendulum-v1", "tensorflow", None),
    ("naf", "Pendulum-v1", "torch", None),
    ("ppo", "HalfCheetah-v5", "tensorflow", 100_000),
]
GROWTH = [("ppo", "CartPole-v1", 100_000), ("td3", "Pendulum-v1", 5000)]
Rows = list[dict[str, Any]]


def rows_of(report: Report) -> Rows:
    return [{k: x for k, x in row.to_json().items() if k != "curve"} for row in report.results]


def quick() -> tuple[Rows, str]:
    start = time.perf_counter()
    rows, seconds = rows_of(zoo.check_parity()), time.perf_counter() - start
    columns = {
        "Values": ("functions", "values", "float64"),
        "Finite differences": ("functions", "finite", "float64"),
        "Gradients": ("functions", "gradients", "float64"),
        "One update": ("update", "", "float64"),
        "Shadow": ("shadow", "", "float64"),
        "Free": ("free", "", "float64"),
        "Shadow, float32": ("shadow", "", "float32"),
        "Free, float32": ("free", "", "float32"),
    }

    def largest(algorithm: str, check: str, detail: str, dtype: str) -> str:
        wanted = {"algorithm": algorithm, "check": check, "dtype": dtype}.items()
        return f"{max(x['gap'] for x in rows if wanted <= x.items() and detail in x['detail']):.0e}"

    lines = [[name, *(largest(name, *x) for x in columns.values())] for name in registry.ALGORITHMS]
    return rows, f"{tables.markdown(['', *columns], lines)}\n\nIt took {seconds:.0f} seconds."


def shadow() -> tuple[Rows, str]:
    """Both backends run their compiled code: the fast path is the one that is checked."""
    rows, lines = [], []
    for algorithm, env, leader, steps in SHADOWED:
        steps = steps or zoo.make(algorithm, env).steps_left
        settings: dict[str, Any] = {"dtype": "float64", "compile": True, "total_steps": steps}
        report = zoo.check_parity(algorithm, env, leader, checks="shadow", **settings)
        print(report, flush=True)
        rows += rows_of(report)
        each, *calls = report.results
        excused = f"{each.rounding:,}" + f" (up to {each.rounding_gap:.0e})" * bool(each.rounding)
        whole = f"{calls[0].gap:.1e}" if calls else ""
        lines.append([algorithm, env, f"{steps:,}", leader, f"{each.count:,}", f"{each.gap:.1e}"])
        lines[-1] += [excused, whole]
    header = ["", "Environment", "Steps", "Leader", "Gradient steps", "Largest gap"]
    return rows, tables.markdown([*header, "Ill-conditioned steps", "Whole calls"], lines)


def growth() -> tuple[Rows, str]:
    report = Report([])
    for algorithm, env, steps in GROWTH:
        report.results += zoo.check_parity(algorithm, env, checks="free", total_steps=steps).results
    report.plot(PICTURE)
    return rows_of(report), f"![The gap between free runs](images/{PICTURE.name})"


def outcome(pair: Pair, fault: Fault, check: str) -> str:
    try:
        found = api.run(
            pair, tasks.short(fault.algorithm, **fault.options), [check], ["torch"], ["float64"]
        )
        return "" if Report(list(found)) else "caught"
    except zoo.WorkerError:
        return "crashes"


def faults() -> tuple[Rows, str]:
    rows = []
    with Pair(Plantable) as pair:
        for fault in FAULTS:
            with planted(pair, fault):
                caught = {check: outcome(pair, fault, check) for check in api.CHECKS}
            about = {"fault": fault.name, "algorithm": fault.algorithm, "backend": fault.backend}
            rows.append(about | caught | {"passed": "caught" in caught.values()})
    lines = [
        [tables.escaped(row["fault"]), row["algorithm"], row["backend"]]
        + [row[check] for check in api.CHECKS]
        for row in rows
    ]
    header = ["Fault", "In", "Backend", "Functions", "One update", "Shadow", "Free"]
    return rows, tables.markdown(header, lines)


def main(names: list[str]) -> int:
    parts, passed = {part.__name__: part for part in (quick, shadow, growth, faults)}, True
    for name in names or parts:
        rows, table = parts[name]()
        keep(f"parity_{name}", rows)
        print(publish(PAGE, {name: table}), flush=True)
        passed &= all(row["passed"] for row in rows)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
