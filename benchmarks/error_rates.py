"""How often the intervals and the equivalence test err, by simulation, for docs/experiments.md.

python -m benchmarks.error_rates
"""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from benchmarks.publishing import publish
from zoo.experiments.statistics import TRIM, equivalence, interquartile_mean, interval
from zoo.seam import Array
from zoo.system import tables

MARGIN, EXPERIMENTS = 1.0, 4000
Scores = dict[int, float]
Draw = Callable[[np.random.Generator, int], tuple[Scores, Scores]]


def normal(shared: float, correlation: float, spread: float = 1.0) -> Draw:
    """That share of the seeds are pairs. B's deviation is `spread` times A's."""

    def draw(rng: np.random.Generator, n: int) -> tuple[Scores, Scores]:
        x, other = 0.4 * rng.standard_normal((2, 2 * n))
        y = MARGIN + spread * (correlation * x + (1 - correlation**2) ** 0.5 * other)
        start = n - round(shared * n)
        return dict(enumerate(x[:n])), dict(enumerate(y[start : start + n], start))

    return draw


def collapsing(rng: np.random.Generator, n: int) -> tuple[Scores, Scores]:
    x, y = 0.1 * rng.standard_normal((2, n))
    return dict(enumerate(x)), dict(enumerate(y - 10 * MARGIN * (rng.random(n) < 0.1)))


CASES = {
    "Pairs, correlation 0.8": normal(1, 0.8),
    "Pairs, uncorrelated": normal(1, 0),
    "Half in pairs, correlation 0.8": normal(0.5, 0.8),
    "No pairs, one side twice as noisy": normal(0, 0, 2),
    "One run in ten collapses by ten margins": collapsing,
}


def rates(draw: Draw, seeds: int, experiments: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    verdicts = Counter(equivalence(*draw(rng, seeds), MARGIN).verdict for _ in range(experiments))
    return {name: verdicts[name] / experiments for name in ("equivalent", "different")}


POPULATIONS: dict[str, Callable[[np.random.Generator, Any], Array]] = {
    "Normal": lambda rng, size: rng.standard_normal(size),
    "Heavy tails (t, 3 degrees of freedom)": lambda rng, size: rng.standard_t(3, size),
    "Uniform": lambda rng, size: rng.random(size),
    "Skewed (exponential)": lambda rng, size: -rng.exponential(size=size),
    "One run in ten collapses": lambda rng, size: (
        0.1 * rng.standard_normal(size) - 10 * (rng.random(size) < 0.1)
    ),
}


def coverage(population: str, seeds: int, experiments: int) -> dict[str, float]:
    """How often each 95% interval holds the true value. The bootstrap is there for contrast."""
    rng, draw = np.random.default_rng(0), POPULATIONS[population]
    everyone, samples = draw(rng, 10**6), draw(rng, (seeds, experiments))
    resampled = stats.bootstrap(
        (samples,), np.mean, n_resamples=999, batch=100, method="percentile", rng=rng
    )
    found = {
        "Mean": (everyone.mean(), interval(samples)),
        "IQM": (interquartile_mean(everyone), interval(samples, TRIM)),
        "Mean by percentile bootstrap": (everyone.mean(), resampled.confidence_interval),
    }
    return {
        name: float(np.mean((low <= truth) & (truth <= high)))
        for name, (truth, (low, high)) in found.items()
    }


def main() -> None:
    rows = [
        [name, seeds, *(f"{x:.1%}" for x in rates(draw, seeds, EXPERIMENTS).values())]
        for name, draw in CASES.items()
        for seeds in (5, 10, 30)
    ]
    table = tables.markdown(["Scores", "Seeds", "Called equivalent", "Called different"], rows)
    covered = {
        (name, seeds): coverage(name, seeds, 5 * EXPERIMENTS)
        for name in POPULATIONS
        for seeds in (5, 10)
    }
    rows = [[*case, *(f"{x:.1%}" for x in found.values())] for case, found in covered.items()]
    intervals = tables.markdown(["Scores", "Seeds", *covered["Normal", 5]], rows)
    print(publish(Path("docs/experiments.md"), {"errors": table, "coverage": intervals}))


if __name__ == "__main__":
    main()
