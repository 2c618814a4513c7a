"""Learning curves of single runs."""

import io

import numpy as np

from zoo.seam import Array

COLOURS = {"torch": "#ee4c2c", "tensorflow": "#1f77b4"}


def running_mean(values: Array, window: int) -> Array:
    totals = np.concatenate([[0.0], np.cumsum(values)])
    ends = np.arange(1, len(values) + 1)
    starts = np.maximum(ends - window, 0)
    return (totals[ends] - totals[starts]) / (ends - starts)


def curve_png(title: str, episodes: dict[str, Array]) -> bytes:
    """One line for each label's rows of step, return, length."""
    from matplotlib.figure import Figure  # slow to import; needs no display
    from matplotlib.ticker import EngFormatter

    figure = Figure(figsize=(7, 4), dpi=110)
    figure.subplots_adjust(left=0.12, right=0.97, top=0.92, bottom=0.13)
    axes = figure.subplots()
    for index, (label, rows) in enumerate(episodes.items()):
        steps, returns = rows[:, 0], rows[:, 1]
        colour, every = COLOURS.get(label), max(1, len(rows) // 2000)
        axes.plot(steps[::every], returns[::every], ".", markersize=3, alpha=0.2, color=colour)
        smooth = running_mean(returns, max(10, len(rows) // 50))
        style = "--" if index % 2 else "-"  # curves from one seed may lie on each other
        axes.plot(steps[::every], smooth[::every], style, linewidth=2, color=colour, label=label)
    axes.set_title(title, parse_math=False)
    axes.set(xlabel="environment steps", ylabel="episode return (line: running mean)")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    stream = io.BytesIO()
    figure.savefig(stream, format="png")
    return stream.getvalue()
