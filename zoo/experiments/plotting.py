"""`zoo.plot`: mean learning curves with their intervals, a panel for each task."""

import io
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from zoo.errors import OptionError, RunError
from zoo.experiments import records, statistics
from zoo.experiments.groups import Group, grouped
from zoo.settings.config import PathLike, as_path
from zoo.storage.curves import COLOURS
from zoo.system.files import writing, written_whole
from zoo.system.notebooks import Picture
from zoo.training.steering import Metric

AXES = {"steps": (0, "environment steps"), "time": (1, "seconds of training")}
LEGEND_WIDTH = 50  # characters
TITLE_WIDTH = 9  # characters per inch
LEGEND_INSIDE = 4  # lines of text; a longer legend goes under its panel
FORMATS = (".png", ".svg", ".pdf")


def _colours(groups: Sequence[Group]) -> list[Any]:
    """A different colour for each group."""
    if len({group.backend for group in groups}) == len(groups):
        return [COLOURS[group.backend] for group in groups]
    if len(groups) <= 10:
        return list(colormaps["tab10"](range(len(groups))))
    return list(colormaps["turbo"].resampled(len(groups))(range(len(groups))))


def _label(group: Group) -> str:
    seeds = [record.seed for record in group.records if len(record.curve)]
    unit = "seed" if len(set(seeds)) == len(seeds) else "run"
    label = f"{group.label} ({len(seeds)} {unit}{'s' * (len(seeds) != 1)})"
    return textwrap.fill(label, LEGEND_WIDTH).replace("$", r"\$")


def _band(axes: Any, group: Group, column: int, colour: Any) -> None:
    """Draw up to the end of the shortest run, so that the mean is always over the same runs."""
    curves = [record.curve for record in group.records if len(record.curve)]
    if not curves:
        return
    end = min(rows[-1, column] for rows in curves)
    x = np.linspace(min(max(rows[0, column] for rows in curves), end), end, records.POINTS)
    y = np.array([np.interp(x, rows[:, column], rows[:, 2]) for rows in curves])
    style = "--" if group.backend == "tensorflow" else "-"  # the backends may overlap
    axes.plot(x, y.mean(axis=0), style if x[0] < end else "o", color=colour, label=_label(group))
    if len(y) > 1:
        # Fit the axes to the runs: the band of two or three seeds can be many times as wide.
        view = axes.dataLim.frozen()
        axes.fill_between(x, *statistics.interval(y), color=colour, alpha=0.2, lw=0)
        axes.dataLim.set(view)
        axes.update_datalim([(end, y.min()), (end, y.max())])


def _legend_lines(groups: Sequence[Group]) -> int:
    return sum(len(_label(group).splitlines()) for group in groups)


def draw(
    panels: Mapping[str, Sequence[Group]], by: str = "steps", metric: str = "return"
) -> Figure:
    columns = min(len(panels), 3)
    rows, (column, unit) = math.ceil(len(panels) / columns), AXES[by]
    width, height = (7, 4.2) if len(panels) == 1 else (4.2, 3.1)
    titles = [textwrap.fill(title, int(TITLE_WIDTH * width)) for title in panels]
    legend_lines = max(map(_legend_lines, panels.values()))
    below = legend_lines > LEGEND_INSIDE * (2 if len(panels) == 1 else 1)
    height += 0.2 * max(title.count("\n") for title in titles) + (
        0.18 * legend_lines if below else 0
    )
    figure = Figure(figsize=(width * columns, height * rows), dpi=100, layout="constrained")
    for place, (title, groups) in enumerate(zip(titles, panels.values(), strict=True), 1):
        axes = figure.add_subplot(rows, columns, place)
        for group, colour in zip(groups, _colours(groups), strict=True):
            _band(axes, group, column, colour)
        axes.set_title(title, parse_math=False, fontsize=11)
        axes.set_xlabel(unit)
        axes.set_ylabel(f"training {metric}", parse_math=False)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
        if axes.lines and below:
            axes.legend(fontsize=8, loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=5)
        elif axes.lines:
            axes.legend(fontsize=8)
    return figure


def _figure(folders: Sequence[PathLike], by: str, metric: Metric, allow_env_change: bool) -> Figure:
    found = records.find(folders, False, metric)
    if not any(len(record.curve) for record in found):
        if metric.key is not None:
            raise OptionError(
                f"No training episode of these runs has recorded {metric.key!r}. A run records "
                "the keys of info that its option log_info (--log-info) names, and is_success."
            )
        raise RunError("No episode had ended by these runs' last checkpoints. Try again later.")
    panels: dict[str, list[Group]] = {}
    for group in grouped(found, allow_env_change):
        panels.setdefault(group.task, []).append(group)
    return draw(panels, by, metric.name)


def plot(
    *folders: PathLike,
    out: PathLike | None = None,
    by: str = "steps",
    metric: str = "return",
    allow_env_change: bool = False,
) -> Picture:
    """Draw the runs under these folders, finished or not, by "steps" or by wall "time".

    A notebook shows the result, and `out` is a file to write it to. `metric` is return, length,
    success_rate or a key in `log_info`. Variants of an environment share a panel only with
    `allow_env_change`.
    """
    if by not in AXES:
        raise OptionError(f"by cannot be {by!r}. Choose steps or time.")
    if out is None:
        return Picture(
            _encoded(_figure(folders, by, Metric.named(metric), allow_env_change), "png")
        )
    file = as_path(out, "out")
    with written_whole(file, *FORMATS) as partial:
        figure = _figure(folders, by, Metric.named(metric), allow_env_change)
        pictures = {kind: _encoded(figure, kind) for kind in {"png", file.suffix[1:].lower()}}
        with writing(file):
            partial.write_bytes(pictures[file.suffix[1:].lower()])
    return Picture(pictures["png"])


def _encoded(figure: Figure, kind: str) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format=kind)
    return stream.getvalue()
