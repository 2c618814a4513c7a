"""What a check found."""

import math
from dataclasses import dataclass, field
from typing import Any

from zoo.parity.gaps import Gaps, largest
from zoo.parity.pair import Pair, Trial

CURVE_POINTS = 200


@dataclass
class Result:
    """One row of the table."""

    check: str  # functions, update, shadow or free
    detail: str
    dtype: str
    limit: float | None  # None: reported, not judged
    algorithm: str = ""
    env: str = ""
    compiled: list[str] = field(default_factory=list)
    count: int = 0  # of cases, gradient steps, calls or environment steps
    gap: float = 0.0  # the largest; after a failure, that of the first quantity that differs
    where: str = ""
    passed: bool = True
    rounding: int = 0  # trials with an ill-conditioned quantity (see `Pair.differing`)
    rounding_gap: float = 0.0  # the largest gap of such a quantity; `gap` leaves them out
    curve: list[tuple[int, float]] = field(default_factory=list)
    replay: str | None = None  # the command that repeats a failure
    trial: Trial | None = field(default=None, repr=False)

    def note(self, gaps: Gaps, where: str) -> None:
        """Keep the largest gap, until one exceeds the limit: that one is then kept."""
        if not self.passed or not gaps:
            return
        limit = math.inf if self.limit is None else self.limit
        over = [(name, gap) for name, gap in gaps.items() if gap > limit or gap == math.inf]
        name, gap = over[0] if over else largest(gaps)
        if over or gap > self.gap:
            self.gap, self.where, self.passed = gap, f"{where}: {name}", not over

    def judge(self, pair: Pair, trial: Trial, where: str) -> None:
        """Note a trial's gaps, and keep the trial if it is the first to fail."""
        if not self.passed:
            return
        gaps = pair.gaps(trial)
        differing = pair.differing(trial, gaps)
        rounding = [name for name in gaps if gaps[name] > pair.limit and name not in differing]
        if rounding:
            self.rounding += 1
            self.rounding_gap = max(self.rounding_gap, *(gaps.pop(name) for name in rounding))
        self.note(gaps, where)
        self.trial = None if self.passed else trial

    def draw(self, gaps: list[float]) -> None:
        """Set the curve from one gap per step, keeping the largest in each bin."""
        width = math.ceil(len(gaps) / CURVE_POINTS) or 1
        self.curve = [(i + 1, max(gaps[i : i + width])) for i in range(0, len(gaps), width)]

    @property
    def verdict(self) -> str:
        return "DIFFERS" if not self.passed else "reported" if self.limit is None else "ok"

    def to_json(self) -> dict[str, Any]:
        """JSON has no infinity, so a gap that is not finite is null."""
        data = {key: value for key, value in vars(self).items() if key != "trial"}
        curve = [[step, _finite(gap)] for step, gap in self.curve]
        return data | {"gap": _finite(self.gap), "curve": curve}


def _finite(gap: float) -> float | None:
    return float(f"{gap:.3g}") if math.isfinite(gap) else None
