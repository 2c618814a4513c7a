"""The picture of the gaps: a column for each task, and a row for each check and precision.

Float32 has rows of its own, since it is held to no limit and would lie above float64's.
"""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from zoo.parity.results import Result

COLOURS = {"float64": "#1b6ca8", "float32": "#d9730d"}
CHECKS = {
    "shadow": ("Shadow run", "gap after each step", "gradient steps"),
    "free": ("Free run", "gap between weights", "environment steps"),
}
LOWEST, HIGHEST = 1e-17, 10.0


def draw(results: Sequence[Result], path: str | Path) -> None:
    drawn = [result for result in results if result.curve]
    tasks = list(dict.fromkeys((result.algorithm, result.env) for result in drawn))
    present = {(result.dtype, result.check) for result in drawn}
    rows = [row for row in product(COLOURS, CHECKS) if row in present]
    size = max(7.0, 0.8 + 2.5 * len(tasks)), 0.5 + 2.4 * max(len(rows), 1)
    figure = Figure(figsize=size, dpi=100, layout="constrained")
    grid = figure.subplots(len(rows) or 1, len(tasks) or 1, sharey=True, squeeze=False)
    for result in drawn:
        row = rows.index((result.dtype, result.check))
        axes = grid[row, tasks.index((result.algorithm, result.env))]
        steps, gaps = np.array(result.curve, float).T
        shown = np.where(gaps > 0, gaps.clip(LOWEST, HIGHEST), np.nan)  # 0: no update yet
        style = ".-" if np.isfinite(shown).sum() < 5 else "-"
        axes.plot(steps, shown, style, color=COLOURS[result.dtype], lw=1)
        if result.limit is not None:
            ends = [0, result.count if result.check == "free" else steps[-1]]
            axes.plot(ends, [result.limit] * 2, "k--", lw=1)
        if not axes.texts and result.limit is not None:
            axes.annotate("limit", (0, result.limit), (0, 3), textcoords="offset points")
        elif not axes.texts:
            axes.text(0.96, 0.04, "reported only: no limit", ha="right", transform=axes.transAxes)
        axes.set_title(f"{result.algorithm}, {result.env}", fontsize=10, parse_math=False)
        axes.set(yscale="log", ylim=(LOWEST, HIGHEST), xlabel=CHECKS[result.check][2])
        axes.set_yticks(10.0 ** np.arange(-16, 1, 4))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.grid(True, alpha=0.3)
    for (dtype, check), panels in zip(rows, grid, strict=False):
        name, quantity, _ = CHECKS[check]
        panels[0].set_ylabel(f"{name}, {dtype}:\n{quantity}")
    figure.savefig(path)
