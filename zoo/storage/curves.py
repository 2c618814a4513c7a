"""Learning curves of single runs.

Every run draws one, so it is drawn with Pillow: importing Matplotlib takes a fifth of a short run.
"""

import io
import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from zoo.seam import Array

COLOURS = {"torch": "#ee4c2c", "tensorflow": "#1f77b4"}
EVALUATIONS = "evaluation"  # the label of rows that are drawn as points with error bars
SCALE = 2  # supersampling factor, for anti-aliasing
WIDTH, HEIGHT = 770 * SCALE, 440 * SCALE
LEFT, RIGHT, TOP, BOTTOM = 92 * SCALE, WIDTH - 24 * SCALE, 60 * SCALE, HEIGHT - 54 * SCALE
MOST_POINTS = 2000


def running_mean(values: Array, window: int) -> Array:
    totals = np.concatenate([[0.0], np.cumsum(values)])
    ends = np.arange(1, len(values) + 1)
    starts = np.maximum(ends - window, 0)
    return (totals[ends] - totals[starts]) / (ends - starts)


class Axis:
    """Round ticks that span the values, and the pixel at which a value lies."""

    def __init__(self, values: Array, start: int, end: int) -> None:
        low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
        margin = 0.03 * (high - low if high - low > 1e-6 * abs(high) else abs(high) or 1.0)
        self.low, self.high, self.start, self.end = low - margin, high + margin, start, end
        least = (self.high - self.low) / 8
        unit = 10.0 ** math.floor(math.log10(least))
        step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= least)
        self.ticks = step * np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1)

    def pixel(self, value: Array) -> Array:
        return self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start)


def _short(x: float) -> str:
    unit, suffix = (1e6, "M") if abs(x) >= 1e6 else (1e3, "k") if abs(x) >= 1e3 else (1, "")
    return f"{x / unit:.8g}{suffix}"


class Chart:
    def __init__(self, title: str, steps: Array, returns: Array) -> None:
        self.image = Image.new("RGB", (WIDTH, HEIGHT), "white")
        self.pen = pen = ImageDraw.Draw(self.image, "RGBA")
        self.font = ImageFont.load_default(13 * SCALE)
        self.x, self.y = Axis(np.append(steps, 0), LEFT, RIGHT), Axis(returns, BOTTOM, TOP)
        self.legend_end: float = LEFT
        for tick, x in zip(self.x.ticks, self.x.pixel(self.x.ticks), strict=True):
            pen.line([x, TOP, x, BOTTOM], "#e4e4e4", SCALE)
            pen.text((x, BOTTOM + 6 * SCALE), _short(tick), "black", self.font, "ma")
        for tick, y in zip(self.y.ticks, self.y.pixel(self.y.ticks), strict=True):
            pen.line([LEFT, y, RIGHT, y], "#e4e4e4", SCALE)
            pen.text((LEFT - 6 * SCALE, y), _short(tick), "black", self.font, "rm")
        pen.rectangle([LEFT, TOP, RIGHT, BOTTOM], outline="black", width=SCALE)
        middle, heading = (LEFT + RIGHT) / 2, ImageFont.load_default(16 * SCALE)
        pen.text((middle, 18 * SCALE), " ".join(title.split()), "black", heading, "mm")
        pen.text((middle, HEIGHT - 16 * SCALE), "environment steps", "black", self.font, "mm")
        side = Image.new("RGB", (BOTTOM - TOP, 24 * SCALE), "white")
        centre = side.width / 2, side.height / 2
        ImageDraw.Draw(side).text(centre, "episode return", "black", self.font, "mm")
        self.image.paste(side.rotate(90, expand=True), (4 * SCALE, TOP))

    def _pixels(self, steps: Array, values: Array) -> list[tuple[float, float]]:
        return list(zip(self.x.pixel(steps).tolist(), self.y.pixel(values).tolist(), strict=True))

    def _legend(self, text: str, colour: str) -> None:
        x, y = self.legend_end, TOP - 13 * SCALE
        self.pen.line([x, y, x + 20 * SCALE, y], colour, 3 * SCALE)
        self.pen.text((x + 26 * SCALE, y), text, "black", self.font, "lm")
        self.legend_end += self.font.getlength(text) + 48 * SCALE

    def episodes(self, label: str, rows: Array) -> None:
        colour, every = COLOURS.get(label, "#2ca02c"), max(1, len(rows) // MOST_POINTS)
        steps, returns = rows[::every, 0], rows[:, 1]
        for point in self._pixels(steps, returns[::every]):
            self.pen.circle(point, 2 * SCALE, f"{colour}33")
        smooth = running_mean(returns, max(10, len(rows) // 50))[::every]
        width = 3 * SCALE if self.legend_end == LEFT else SCALE + 1  # both backends may overlap
        self.pen.line(self._pixels(steps, smooth), colour, width, "curve")
        self._legend(f"{label}: episodes and running mean", colour)

    def evaluations(self, label: str, rows: Array) -> None:
        steps, mean, std = rows[:: max(1, len(rows) // MOST_POINTS), :3].T
        points = self._pixels(steps, mean)
        self.pen.line(points, "black", SCALE)
        bars = self._pixels(steps, mean - std), self._pixels(steps, mean + std)
        for point, *bar in zip(points, *bars, strict=True):
            self.pen.line(bar, "#00000080", SCALE)
            self.pen.circle(point, 3.5 * SCALE, "black")
        self._legend(f"{label}: mean and deviation", "black")


def curve_png(title: str, episodes: dict[str, Array]) -> bytes:
    """A line for each label's rows of step and return. Rows of EVALUATIONS have a deviation too."""
    series = {label: rows[np.isfinite(rows[:, :3]).all(1)] for label, rows in episodes.items()}
    series = {label: rows for label, rows in series.items() if len(rows)}
    points = [np.empty((0, 2)), *(rows[:, :2] for rows in series.values())]
    if (rows := series.get(EVALUATIONS)) is not None:
        points += [rows[:, :2] + sign * rows[:, 2:3] * [0, 1] for sign in (-1, 1)]
    chart = Chart(title, *np.concatenate(points).T)
    for label, rows in series.items():
        draw = chart.evaluations if label == EVALUATIONS else chart.episodes
        draw(label, rows)
    stream = io.BytesIO()
    chart.image.reduce(SCALE).save(stream, "PNG", compress_level=3)
    return stream.getvalue()
