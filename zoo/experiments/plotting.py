"""`zoo.plot`: mean learning curves with their intervals, a panel for each task."""

import io
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from zoo.errors import OptionError, RunError
from zoo.experiments import records, statistics
from zoo.experiments.records import Group
from zoo.settings.config import PathLike, as_path
from zoo.storage.curves import COLOURS
from zoo.system.files import writing, written_whole

AXES = {"steps": (0, "environment steps"), "time": (1, "seconds of training")}
LEGEND_WIDTH = 50
FORMATS = (".png", ".svg", ".pdf")


def _band(axes: Any, group: Group, column: int, colour: str) -> None:
    """Only as far as every run has gone, so that the mean is always over the same runs."""
    curves = [record.curve for record in group.records if len(record.curve)]
    if not curves:
        return
    end = min(rows[-1, column] for rows in curves)
    x = np.linspace(min(max(rows[0, column] for rows in curves), end), end, records.POINTS)
    y = np.array([np.interp(x, rows[:, column], rows[:, 2]) for rows in curves])
    style = "--" if group.backend == "tensorflow" else "-"  # twins may lie on each other
    label = f"{group.label} ({len(y)} seed{'s' * (len(y) > 1)})"
    label = textwrap.fill(label, LEGEND_WIDTH).replace("$", r"\$")
    axes.plot(x, y.mean(axis=0), style if x[0] < end else "o", color=colour, label=label)
    if len(y) > 1:
        axes.fill_between(
            x, *statistics.bootstrap(y, statistics.mean), color=colour, alpha=0.2, lw=0
        )


def draw(panels: Mapping[str, Sequence[Group]], by: str = "steps") -> Figure:
    columns = min(len(panels), 3)
    rows, (column, unit) = math.ceil(len(panels) / columns), AXES[by]
    size = (7, 4.2) if len(panels) == 1 else (4.2 * columns, 3.1 * rows)
    figure = Figure(figsize=size, dpi=100, layout="constrained")
    for place, (title, groups) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, place)
        by_backend = len({group.backend for group in groups}) == len(groups)
        for index, group in enumerate(groups):
            _band(axes, group, column, COLOURS[group.backend] if by_backend else f"C{index}")
        axes.set_title(title, parse_math=False, fontsize=11)
        axes.set(xlabel=unit, ylabel="training return")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
        if axes.lines:
            axes.legend(fontsize=8)
    return figure


def plot(*folders: PathLike, out: PathLike, by: str = "steps") -> None:
    """Draw the runs under these folders, finished or not, by "steps" or by wall "time"."""
    if by not in AXES:
        raise OptionError(f"by cannot be {by!r}. Choose steps or time.")
    file = as_path(out, "out")
    with written_whole(file, *FORMATS) as partial:
        found = records.find(folders, scored=False)
        if not any(len(record.curve) for record in found):
            raise RunError("No episode had ended by these runs' last checkpoints. Try again later.")
        panels: dict[str, list[Group]] = {}
        for group in records.grouped(found):
            panels.setdefault(group.task, []).append(group)
        picture = io.BytesIO()
        draw(panels, by).savefig(picture, format=file.suffix[1:].lower())
        with writing(file):
            partial.write_bytes(picture.getvalue())
