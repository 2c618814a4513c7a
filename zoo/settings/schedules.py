"""Numbers that change over a run."""

from zoo.settings.options import Options, Schedule

# steps / total_steps. It is None in an open-ended run, which is made a little longer again and
# again: with no end to aim for, each schedule holds the mean value that it has over a whole run.
Progress = float | None


def linear(start: float, end: float, progress: Progress, over: float = 1.0) -> float:
    """From `start` to `end` over that share of the run, and then `end`."""
    if progress is None:
        return end + (start - end) * over / 2
    return start + (end - start) * (progress / over) if progress < over else end


def scheduled(options: Options, start: float, schedule: Schedule, progress: Progress) -> float:
    if schedule == "constant":
        return start
    return linear(start, start * options.final_fraction, progress)


def crossed(before: int, after: int, interval: int) -> bool:
    """Whether a multiple of `interval` lies in (before, after]. Steps advance n_envs at a time."""
    return interval > 0 and after // interval > before // interval
