"""Shows that each file in examples/ports learns, for docs/porting.md.

python -m benchmarks.check.examples

It resumes from benchmarks/results/check_examples.csv.
"""

import csv
import inspect
import statistics
from pathlib import Path

from benchmarks.publishing import keep, publish
from zoo.check.port_side import host

RESULTS = Path("benchmarks/results/check_examples.csv")


def main() -> None:
    rows = list(csv.DictReader(RESULTS.open())) if RESULTS.exists() else []
    for file in sorted(Path("examples/ports").absolute().glob("*.py"))[len(rows) :]:
        train = host.load(str(file), "train")
        task, steps, _ = (x.default for x in inspect.signature(train).parameters.values())
        scores = train()
        first, last = (round(statistics.fmean(x)) for x in (scores[:5], scores[-10:]))
        rows.append({"file": file.name, "task": task, "steps": steps, "first": first, "last": last})
        keep("check_examples", rows)
    lines = ["| File | Task | Steps | First episodes | Last episodes |", "|---|---|--:|--:|--:|"]
    lines += [
        f"| `{x['file']}` | {x['task']} | {int(x['steps']):,} | {x['first']} | {x['last']} |"
        for x in rows
    ]
    print(publish(Path("docs/porting.md"), {"examples": "\n".join(lines)}))


if __name__ == "__main__":
    main()
