"""Summaries of scores by seed, and the test of equivalence."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import stats

from zoo.seam import Array

FEWEST_SEEDS = {"different": 5, "equivalent": 10}  # fewer too easily miss a rare collapse
MOST_SEEDS = 100_000
TRIM = 0.25
BySeed = Mapping[int, float]


def interquartile_mean(values: Array) -> Array:
    """The mean of the middle half, along the first axis."""
    return stats.trim_mean(values, TRIM, axis=0)


def interval(values: Array, trim: float = 0.0) -> Array:
    """The ends of the 95% t interval of the mean along the first axis; infinite for one value.

    With `trim` it is the trimmed mean's, from the values clipped to the range of the h that are
    kept. Yuen's standard error divides their sum of squares by h (h - 1), and covers only 93% at
    five seeds, so this divides it by (h - 1)^2.
    """
    cut, ordered = int(trim * len(values)), np.sort(values, axis=0)
    kept = ordered[cut : len(values) - cut]
    count, reach = len(kept), np.inf
    if count > 1:
        squares = len(values) * ordered.clip(kept[0], kept[-1]).var(axis=0)
        divisor = (count - 1) * (count - 1 if cut else count)
        reach = stats.t.ppf(0.975, count - 1) * np.sqrt(squares / divisor)
    return np.array([kept.mean(axis=0) - reach, kept.mean(axis=0) + reach])


def unseen_rate(seeds: int) -> float:
    """The highest event rate that this many seeds would all miss with at least 5% probability."""
    return float(1 - 0.05 ** (1 / seeds))


def improvement(a: BySeed, b: BySeed) -> float:
    """The probability that b beats a, ties counting half. Paired by seed if the seeds match."""
    x, y = (np.array([scores[seed] for seed in sorted(scores)]) for scores in (a, b))
    signs = np.sign(y - x if a.keys() == b.keys() else y[:, None] - x)
    return float((1 + signs.mean()) / 2)


@dataclass(frozen=True)
class Equivalence:
    difference: float  # of the means, b - a
    low: float  # its 90% interval; infinite with one seed
    high: float
    margin: float
    pairs: int
    verdict: str  # equivalent, different or undecided
    seeds_needed: int | None = None  # per group, if undecided; None if no number would do
    missed_collapse_rate: float | None = None  # if equivalent: the share of runs that may collapse


def _uncertainty(a: BySeed, b: BySeed) -> tuple[float, float]:
    """The variance of the difference of the means, and its degrees of freedom.

    With every seed shared this is the paired t test, with none Welch's, and between them
    Var = s_a^2 / n_a + s_b^2 / n_b - 2 pairs r s_a s_b / (n_a n_b), r being the pairs' correlation.
    """
    shared, sides = sorted(a.keys() & b.keys()), (a, b)
    pairs, sizes = len(shared), np.array([len(a), len(b)])
    x, y = (np.array([scores[seed] for seed in shared]) for scores in sides)
    if pairs == len(a) == len(b):
        return float((y - x).var(ddof=1)) / pairs, pairs - 1
    variances = np.array([np.var(list(scores.values()), ddof=1) for scores in sides])
    terms, alone = variances / sizes, sizes.sum() - 2 * pairs
    if not terms.any():
        return 0.0, 1.0
    welch = terms.sum() ** 2 / (terms**2 / (sizes - 1)).sum()
    if pairs < 3 or not x.std() or not y.std():  # two points always lie on a line
        return float(terms.sum()), float(welch)
    covariance = np.corrcoef(x, y)[0, 1] * np.sqrt(variances.prod())
    variance = max(terms.sum() - 2 * pairs * covariance / sizes.prod(), 0.0)
    return float(variance), float(pairs - 1 + (welch - pairs + 1) * alone / sizes.sum())


def equivalence(a: BySeed, b: BySeed, margin: float) -> Equivalence:
    """Two one-sided tests at 5%: where does the 90% interval lie, against [-margin, margin]?"""
    difference = float(np.mean(list(b.values())) - np.mean(list(a.values())))
    pairs, seeds = len(a.keys() & b.keys()), min(len(a), len(b))
    leaning = "equivalent" if abs(difference) < margin else "different"
    fewest = FEWEST_SEEDS[leaning]
    if seeds < 2:
        return Equivalence(difference, -math.inf, math.inf, margin, pairs, "undecided", fewest)
    variance, freedom = _uncertainty(a, b)
    reach = float(stats.t.ppf(0.95, freedom)) * math.sqrt(variance)
    found = difference, difference - reach, difference + reach, margin, pairs
    room = abs(margin - abs(difference))
    if seeds >= fewest and reach < room:
        missed = unseen_rate(seeds) if leaning == "equivalent" else None
        return Equivalence(*found, leaning, missed_collapse_rate=missed)
    # The fewest seeds that would decide it, if the difference and the spread stayed as they are.
    counts = np.unique(np.geomspace(max(seeds + 1, fewest), MOST_SEEDS, 500).round())
    reaches = stats.t.ppf(0.95, (counts - 1) * freedom / (seeds - 1)) * np.sqrt(
        variance * seeds / counts
    )
    enough = counts[reaches < room]
    return Equivalence(*found, "undecided", int(enough[0]) if len(enough) else None)
