"""The picture of the gaps: a column for each task, the shadow run above and the free run below."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from zoo.parity.results import Result

COLOURS = {"float64": "#1b6ca8", "float32": "#d9730d"}
ROWS = {
    "shadow": ("Shadow run: gap after each step", "gradient steps"),
    "free": ("Free run: gap between weights", "environment steps"),
}
LOWEST, HIGHEST = 1e-17, 10.0


def draw(results: Sequence[Result], path: str | Path) -> None:
    drawn = [result for result in results if result.curve]
    tasks = list(dict.fromkeys((result.algorithm, result.env) for result in drawn))
    checks = [check for check in ROWS if any(result.check == check for result in drawn)]
    size = max(7.0, 0.8 + 2.5 * len(tasks)), 0.7 + 2.9 * max(len(checks), 1)
    figure = Figure(figsize=size, dpi=100, layout="constrained")
    grid = figure.subplots(len(checks) or 1, len(tasks) or 1, sharey=True, squeeze=False)
    handles = {}
    for result in drawn:
        axes = grid[checks.index(result.check), tasks.index((result.algorithm, result.env))]
        steps, gaps = np.array(result.curve, float).T
        shown = np.where(gaps > 0, gaps.clip(LOWEST, HIGHEST), np.nan)  # 0: no update yet
        style = ".-" if np.isfinite(shown).sum() < 5 else "-"
        (handles[result.dtype],) = axes.plot(steps, shown, style, color=COLOURS[result.dtype], lw=1)
        if result.limit is not None:
            ends = [0, result.count if result.check == "free" else steps[-1]]
            (handles["limit"],) = axes.plot(ends, [result.limit] * 2, "k--", lw=1)
        axes.set_title(f"{result.algorithm}, {result.env}", fontsize=10, parse_math=False)
        axes.set(yscale="log", ylim=(LOWEST, HIGHEST), xlabel=ROWS[result.check][1])
        axes.set_yticks(10.0 ** np.arange(-16, 1, 4))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.grid(True, alpha=0.3)
    for check, row in zip(checks, grid, strict=False):
        row[0].set_ylabel(ROWS[check][0])
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path)
