"""All the results of one parity run, as a table, JSON and a picture."""

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from zoo.parity.results import Result
from zoo.system import tables

UNITS = {"functions": "cases", "update": "cases", "shadow": "steps", "free": "env steps"}


@dataclass
class Report:
    results: list[Result]
    directory: Path | None = None

    @property
    def passed(self) -> bool:
        return all(result.passed for result in self.results)

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if not result.passed]

    def __bool__(self) -> bool:
        return self.passed

    def to_json(self) -> dict[str, Any]:
        return {
            "passed": self.passed,
            "directory": self.directory and str(self.directory),
            "results": [result.to_json() for result in self.results],
        }

    def plot(self, path: str | Path) -> None:
        """Draw the gaps of the shadow and free runs."""
        from zoo.parity.plot import draw

        draw(self.results, path)

    def __str__(self) -> str:
        lines = []
        for (algorithm, env), group in groupby(self.results, lambda r: (r.algorithm, r.env)):
            results = list(group)
            compiled = f" (compiled: {', '.join(results[0].compiled)})" * bool(results[0].compiled)
            lines += [f"{algorithm} on {env}{compiled}", _table(results), ""]
        for result in self.results:
            if result.rounding:
                lines.append(
                    f"{_title(result)}: in {result.rounding:,} trials rounding alone decides some "
                    f"quantity, in both backends; its gap reached {result.rounding_gap:.1e}."
                )
        for result in self.failures:
            lines.append(f"{_title(result)} differs by {result.gap:.1e} at {result.where}")
            if result.replay:
                lines.append(f"  Replay it: {result.replay}")
        lines.append("The backends agree." if self.passed else "The backends DISAGREE.")
        return "\n".join(lines)


def _title(result: Result) -> str:
    return f"{result.algorithm} {result.check} ({result.detail})"


def _table(results: list[Result]) -> str:
    rows = []
    for r in results:
        unit = "calls" if "call" in r.detail else UNITS.get(r.check, "cases")
        limit = "" if r.limit is None else f"{r.limit:.0e}"
        over = f"{r.count:,} {unit[:-1] if r.count == 1 else unit}"
        rows.append((r.check, r.detail, r.dtype, over, f"{r.gap:.1e}", limit, r.verdict))
    return tables.plain(("check", "", "dtype", "over", "largest gap", "limit", ""), rows)
