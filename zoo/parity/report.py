"""All the results of one parity run, as a table, JSON and a picture."""

from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from zoo.parity.results import Result
from zoo.system import notebooks, tables

UNITS = {"functions": "cases", "update": "cases", "shadow": "steps", "free": "env steps"}


@dataclass(repr=False)
class Report:
    results: list[Result]
    directory: Path | None = None
    unjudged: list[str] = field(default_factory=list)  # sentences: what one backend cannot show

    @property
    def passed(self) -> bool:
        """Something was held to a limit, and nothing differed."""
        return self.judged and not self.failures

    @property
    def judged(self) -> bool:
        return any(map(_is_judged, self.results))

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if not result.passed]

    def __bool__(self) -> bool:
        return self.passed

    def to_json(self) -> dict[str, Any]:
        return {
            "passed": self.passed,
            "judged": self.judged,
            "unjudged": self.unjudged,
            "directory": self.directory and str(self.directory),
            "results": [x.to_json() | {"judged": _is_judged(x)} for x in self.results],
        }

    def plot(self, path: str | Path) -> None:
        """Draw the gaps of the shadow and free runs."""
        from zoo.parity.plot import draw

        draw(self.results, path)

    def _repr_html_(self) -> str:
        picture = self.directory and self.directory / "gaps.png"
        shown = notebooks.image(picture.read_bytes()) if picture and picture.exists() else ""
        return notebooks.element("pre", self) + shown

    def __repr__(self) -> str:
        lines = []
        for (algorithm, env), group in groupby(self.results, lambda r: (r.algorithm, r.env)):
            results = list(group)
            compiled = f" (compiled: {', '.join(results[0].compiled)})" * bool(results[0].compiled)
            lines += [f"{algorithm} on {env}{compiled}", _table(results), ""]
        for result in self.results:
            if result.rounding:
                lines.append(
                    f"{_title(result)}: in {result.rounding:,} trials some quantity is dominated "
                    f"by rounding in both backends; its gap reached {result.rounding_gap:.1e}."
                )
        for result in self.failures:
            lines.append(f"{_title(result)} differs by {result.gap:.1e} at {result.where}")
            if result.replay:
                lines.append(f"  Replay it: {result.replay}")
        return "\n".join([*lines, *self.unjudged, *self._conclusion()])

    def _conclusion(self) -> list[str]:
        if self.failures:
            alone = "The backend DISAGREES with the spec."
            return [alone if self.unjudged else "The backends DISAGREE."]
        if not self.judged:
            return [
                "NOTHING WAS JUDGED, so this is no pass. The free run is held to a limit only on a "
                "built-in task, and the shadow run needs a gradient step. Run the other checks too."
            ]
        if self.unjudged:
            return ["The backend agrees with the spec."]
        judged: dict[str, set[str]] = {result.algorithm: set() for result in self.results}
        for result in filter(_is_judged, self.results):
            judged[result.algorithm].add(result.check)
        lines = []
        if all(result.check != "replay" for result in self.results):
            for algorithm, checks in judged.items():
                if left_out := [check for check in UNITS if check not in checks]:
                    lines.append(f"Not judged for {algorithm}: {', '.join(left_out)}.")
        if all(judged.values()):
            return [*lines, "The backends agree."]
        some = ", ".join(algorithm for algorithm, checks in judged.items() if checks)
        return [*lines, f"Only some algorithms were judged. The backends agree on {some}."]


def _is_judged(result: Result) -> bool:
    """Whether anything was compared against a limit."""
    return not result.passed or (result.limit is not None and result.count > 0)


def _title(result: Result) -> str:
    return f"{result.algorithm} {result.check} ({result.detail})"


def _table(results: list[Result]) -> str:
    rows = []
    for r in results:
        unit = "calls" if "call" in r.detail else UNITS.get(r.check, "cases")
        limit = "" if r.limit is None else f"{r.limit:.0e}"
        over = f"{r.count:,} {unit[:-1] if r.count == 1 else unit}"
        verdict = r.verdict if _is_judged(r) or r.limit is None else "not judged"
        rows.append((r.check, r.detail, r.dtype, over, f"{r.gap:.1e}", limit, verdict))
    return tables.plain(("check", "", "dtype", "over", "largest gap", "limit", ""), rows)
