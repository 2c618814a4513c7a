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
SEEDS, EPISODES = 1, 10


def main() -> None:
    rows = list(csv.DictReader(RESULTS.open())) if RESULTS.exists() else []
    lines = ["| File | Task | Steps | First episodes | Last episodes | Worst seed |"]
    lines.append("|---|---|--:|--:|--:|--:|")
    for file in sorted(Path("examples/ports").absolute().glob("*.py")):
        train = host.load(str(file), "train")
        for seed in range(sum(row["file"] == file.name for row in rows), SEEDS):
            scores = train(seed=seed)
            first, last = (round(statistics.fmean(x)) for x in (scores[:5], scores[-EPISODES:]))
            rows.append({"file": file.name, "seed": seed, "first": first, "last": last})
            keep("check_examples", rows)
        first, last = (
            [int(x[key]) for x in rows if x["file"] == file.name] for key in ("first", "last")
        )
        task, steps, _ = (x.default for x in inspect.signature(train).parameters.values())
        figures = f"{statistics.median(first)} | {statistics.median(last)} | {min(last)}"
        lines.append(f"| `{file.name}` | {task} | {steps:,} | {figures} |")
    print(publish(Path("docs/porting.md"), {"examples": "\n".join(lines)}))


if __name__ == "__main__":
    main()
