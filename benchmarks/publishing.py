"""What the benchmarks share: a description of the machine, and tables written into the docs."""

import csv
import platform
import re
import textwrap
from pathlib import Path
from typing import Any

from zoo.storage.directory import versions
from zoo.system.machine import cores


def machine() -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    hardware = f"{cores()} cores of {model[1] if model else platform.processor()}, no GPU used"
    return {"hardware": hardware, "versions": dict(versions())}


def publish(page: Path, tables: dict[str, str]) -> str:
    """Put each table between its <!-- name --> and <!-- /name --> in the page, and return them."""
    text = page.read_text()
    for name, table in tables.items():
        before, start, rest = text.partition(f"<!-- {name} -->\n")
        _, end, after = rest.partition(f"<!-- /{name} -->")
        if not end:
            raise SystemExit(f"{page} has no place for the table {name!r}.")
        text = f"{before}{start}{table}\n{end}{after}"
    page.write_text(text)
    return "\n\n".join(tables.values())


def kept(name: str) -> list[dict[str, Any]]:
    """The rows of benchmarks/results/NAME.csv, as text."""
    path = Path(f"benchmarks/results/{name}.csv")
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


def not_measured(names: list[str]) -> str:
    """The paragraph that follows a table with missing rows."""
    return "\n\n" + textwrap.fill(f"Not measured: {', '.join(names)}.", 100) if names else ""


def keep(name: str, rows: list[dict[str, Any]]) -> None:
    """Write benchmarks/results/NAME.csv."""
    with Path(f"benchmarks/results/{name}.csv").open("w", newline="") as file:
        columns = dict.fromkeys(key for row in rows for key in row)
        writer = csv.DictWriter(file, list(columns), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
