"""Numbers that change over a run.

A schedule multiplies an option's value by a factor that depends on the progress of the run. It is
always held as text, so that it can be saved: a name, or points such as "0:1 0.5:1 1:0.1".
"""

import inspect
import json
import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import Annotated, Any, Protocol

from pydantic import BeforeValidator

from zoo.errors import describe, suggest

# steps / total_steps. It is None in a run that is too short for a schedule, and in an open-ended
# run, one that is repeatedly extended a little. Each schedule then stays at its mean value.
Progress = float | None
Point = tuple[float, float]  # progress, factor

NAMES = ("constant", "linear", "cosine", "warmup", "warmup_linear", "warmup_cosine")
FORMS = f"{', '.join(NAMES)}, or progress:factor points such as '0:1 0.5:1 1:0.1'"
SAMPLES = 4096  # evenly spaced samples of a function; more are taken where it jumps or bends
TOLERANCE = 1e-4  # relative error allowed when a function is approximated by points
NARROWEST = 2.0**-32  # a jump is located to within this share of the run
MOST_POINTS = 20_000
# A function is assumed to return values, not factors, if its peak is below the first of these, or
# if it rises to a final peak below the second.
LEAST_PEAK, LEAST_RISING_PEAK = 0.02, 0.5


class Shaping(Protocol):
    """The options that shape the named schedules."""

    @property
    def final_fraction(self) -> float: ...

    @property
    def warmup_fraction(self) -> float: ...


def linear(start: float, end: float, progress: Progress, over: float = 1.0) -> float:
    """From `start` to `end` over that share of the run, and then `end`."""
    if progress is None:
        return end + (start - end) * over / 2
    return start + (end - start) * (progress / over) if progress < over else end


def cosine(start: float, end: float, progress: Progress) -> float:
    """Half a cosine wave. Its mean is that of the straight line."""
    eased = None if progress is None else (1 - math.cos(math.pi * min(progress, 1.0))) / 2
    return linear(start, end, eased)


def scheduled(options: Shaping, start: float, schedule: str, progress: Progress) -> float:
    if schedule == "constant":
        return start
    if schedule == "linear":
        return linear(start, start * options.final_fraction, progress)
    if schedule == "cosine":
        return cosine(start, start * options.final_fraction, progress)
    if not schedule.startswith("warmup"):
        return start * _piecewise(_points(schedule), progress)
    share, after = options.warmup_fraction, schedule.partition("_")[2] or "constant"
    if progress is None:
        return share * start / 2 + (1 - share) * scheduled(options, start, after, None)
    if progress < share:
        return start * progress / share
    return scheduled(options, start, after, (progress - share) / (1 - share))


def crossed(before: int, after: int, interval: int) -> bool:
    """Whether a multiple of `interval` lies in (before, after]. Steps advance n_envs at a time."""
    return interval > 0 and after // interval > before // interval


def _piecewise(points: list[Point], progress: Progress) -> float:
    """Straight lines between the points, and level before the first and after the last."""
    if progress is None:
        whole = [(0.0, points[0][1]), *points, (1.0, points[-1][1])]
        return sum((x1 - x0) * (y0 + y1) / 2 for (x0, y0), (x1, y1) in pairwise(whole))
    after = bisect_right(points, progress, key=lambda point: point[0])
    if after in (0, len(points)):
        return points[max(after - 1, 0)][1]
    (x0, y0), (x1, y1) = points[after - 1], points[after]
    return linear(y0, y1, progress - x0, x1 - x0)


@lru_cache(maxsize=16)
def _points(text: str) -> list[Point]:
    return _checked(word.split(":") for word in text.replace(",", " ").split())


def _checked(pairs: Iterable[Any]) -> list[Point]:
    try:
        points = [(float(progress), float(factor)) for progress, factor in pairs]
    except (TypeError, ValueError):
        points = []
    if not points:
        raise ValueError(f"expected {FORMS}")
    progress = [x for x, _ in points]
    if not all(0 <= x <= 1 for x in progress) or progress != sorted(progress):
        raise ValueError("each point's progress must be a share of the run, rising from 0 to 1")
    if not all(0 <= factor < math.inf for _, factor in points):
        raise ValueError("each factor must be a finite number, at least 0")
    if not any(factor for _, factor in points):
        raise ValueError("every factor is 0")
    return points


def _sampled(function: Callable[[float], Any]) -> list[Point]:
    """Points that follow the function to within TOLERANCE, its jumps included."""

    def at(progress: float) -> Point:
        try:
            factor = float(function(progress))
        except Exception as error:
            raise ValueError(
                "a function must take the progress, from 0 to 1, and return a factor; "
                f"at {progress:g} it gave {describe(error)}"
            ) from error
        if not 0 <= factor < math.inf:
            raise ValueError(f"at progress {progress:g} its factor is {factor}, not 0 or more")
        return progress, factor

    ahead = [at(index / SAMPLES) for index in range(SAMPLES, -1, -1)]
    points, slack = [ahead.pop()], TOLERANCE**2 * max(factor for _, factor in ahead)
    while ahead:
        (x0, y0), (x1, y1) = points[-1], ahead[-1]
        middle = at((x0 + x1) / 2)
        error = abs(middle[1] - (y0 + y1) / 2)
        if error > (TOLERANCE * middle[1] + slack) / 4 and x1 - x0 > NARROWEST:
            ahead.append(middle)
        else:
            points.append(ahead.pop())
        if len(points) > MOST_POINTS:
            raise ValueError("it is too irregular: a schedule must depend on the progress alone")
    return _thinned(points, slack)


def _thinned(points: list[Point], slack: float) -> list[Point]:
    """Drop points: extend each segment for as long as it stays close to the points it replaces."""
    kept, least, most = [points[0]], -math.inf, math.inf  # the slopes that it may have
    for previous, (x, y) in pairwise(points):
        if not least <= (y - kept[-1][1]) / (x - kept[-1][0]) <= most:
            kept.append(previous)
            least, most = -math.inf, math.inf
        (x0, y0), margin = kept[-1], (TOLERANCE * y + slack) / 2
        least = max(least, (y - margin - y0) / (x - x0))
        most = min(most, (y + margin - y0) / (x - x0))
    return [*kept, points[-1]]


def _check_gives_factors(function: Callable[[float], Any], points: list[Point]) -> None:
    """Refuse a function written for Stable-Baselines3: it would run backwards, at a tiny scale."""
    first, last, peak = points[0][1], points[-1][1], max(factor for _, factor in points)
    is_theirs = peak < LEAST_PEAK or first < last == peak < LEAST_RISING_PEAK
    with suppress(TypeError, ValueError):  # it has no signature
        is_theirs |= "remaining" in next(iter(inspect.signature(function).parameters), "")
    if is_theirs:
        raise ValueError(
            f"it gives {first:g} at the start and {last:g} at the end, and looks written for "
            "Stable-Baselines3. Here a function takes the progress made, from 0 to 1, not the "
            "progress that remains, and returns a factor of the option's value, not the value: "
            "their `lambda p: 1e-3 * p` is learning_rate=1e-3 with `lambda p: 1 - p`. Under the "
            "preset sb3, pass theirs as learning_rate or clip_range. If you do mean these "
            "factors, give them as points"
        )


def as_text(value: Any) -> str:
    """A schedule's text form, from a name, a function, or points as text, pairs or a mapping."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        value = json.loads(value)
    if isinstance(value, str) and ":" not in value:
        if (name := value.replace("-", "_")) not in NAMES:
            raise ValueError(f"expected {FORMS}.{suggest(name, NAMES)}".removesuffix("."))
        return name
    if isinstance(value, str):
        points = _points(value)
    elif callable(value):
        points = _checked(_sampled(value))
        _check_gives_factors(value, points)
    else:
        points = _checked(value.items() if isinstance(value, Mapping) else value)
    return " ".join(":".join(repr(x).removesuffix(".0") for x in point) for point in points)


Schedule = Annotated[str, BeforeValidator(as_text)]
