"""Numbers that change over a run. Progress is steps / total_steps; past 1 they hold."""

from zoo.options import Options, Schedule


def linear(start: float, end: float, progress: float) -> float:
    return start + (end - start) * progress if progress < 1.0 else end


def scheduled(options: Options, start: float, schedule: Schedule, progress: float) -> float:
    if schedule == "constant":
        return start
    return linear(start, start * options.final_fraction, progress)


def crossed(before: int, after: int, interval: int) -> bool:
    """Whether a multiple of `interval` lies in (before, after]. Steps advance n_envs at a time."""
    return interval > 0 and after // interval > before // interval
