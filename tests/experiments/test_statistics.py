import numpy as np
import pytest
from pytest import approx
from scipy import stats

from benchmarks import error_rates
from zoo.experiments import statistics
from zoo.experiments.statistics import equivalence

A = dict(enumerate([10.0, 14, 9, 30, 21, 17] * 2))


def shifted(by, first=0):
    noise = [0.3, -0.2, 0.1, -0.4, 0.2, 0.0] * 2
    return {first + seed: A[seed] + by + noise[seed] for seed in A}


def test_the_interquartile_mean_ignores_both_tails():
    values = np.array([-1000.0, 1, 2, 3, 4, 5, 6, 1000])
    assert statistics.interquartile_mean(values) == 3.5


def test_the_interval_of_a_mean_is_scipys_t_interval():
    values = np.random.default_rng(0).normal(size=(5, 3))
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert statistics.interval(values) == approx(np.array(expected))
    assert statistics.interval(values[:1, 0]).tolist() == [-np.inf, np.inf]


@pytest.mark.parametrize("seeds", [3, 5, 8, 10])
def test_the_intervals_cover_95_percent(seeds):
    covered = error_rates.coverage("Normal", seeds, 4000)  # a standard error of 0.0035
    assert covered["Mean"] == approx(0.95, abs=0.01) and covered["IQM"] == approx(0.955, abs=0.015)


def test_improvement_is_by_seed_for_pairs_and_over_all_combinations_otherwise():
    assert statistics.improvement({0: 1, 1: 5}, {0: 2, 1: 5}) == 0.75
    assert statistics.improvement({0: 1, 1: 5}, {2: 2, 3: 5}) == 2.5 / 4


@pytest.mark.parametrize("first", [0, 100])
def test_the_interval_is_scipys_paired_or_welch_one(first):
    b = {seed: 2 * x for seed, x in shifted(1, first).items()}
    samples = list(b.values()), list(A.values())
    theirs = stats.ttest_ind(*samples, equal_var=False) if first else stats.ttest_rel(*samples)
    test = equivalence(A, b, 1.0)
    assert (test.low, test.high) == approx(tuple(theirs.confidence_interval(0.9)))


@pytest.mark.parametrize(
    ("b", "verdict"),
    [
        (shifted(0.5), "equivalent"),
        (shifted(-1.5), "different"),
        (shifted(0.93), "undecided"),
        (shifted(0.0, first=100), "undecided"),  # no significant difference, and no equivalence
        (A, "equivalent"),
    ],
)
def test_verdicts(b, verdict):
    assert equivalence(A, b, 1.0).verdict == verdict


@pytest.mark.parametrize("score, verdict, fewest", [(0.0, "different", 5), (9.0, "equivalent", 10)])
def test_each_verdict_needs_enough_seeds(score, verdict, fewest):
    def tested(seeds):
        return equivalence(dict.fromkeys(range(seeds), 9.0), dict.fromkeys(range(seeds), score), 1)

    for seeds in (1, fewest - 1):
        assert (tested(seeds).verdict, tested(seeds).seeds_needed) == ("undecided", fewest)
    assert tested(fewest).verdict == verdict


def test_equivalent_says_how_rare_a_collapse_it_could_miss():
    assert (1 - equivalence(A, A, 1.0).missed_collapse_rate) ** len(A) == approx(0.05)


def test_the_seeds_needed_would_just_decide_it():
    test = equivalence(A, shifted(0.93), 1.0)
    deviation = np.std([0.3, -0.2, 0.1, -0.4, 0.2, 0.0] * 2, ddof=1)
    reaches = [stats.t.ppf(0.95, n - 1) * deviation / n**0.5 for n in range(13, 99)]
    assert test.seeds_needed == 13 + np.argmax(np.array(reaches) < 0.07)
    assert equivalence(A, shifted(1.0), 1.0).seeds_needed is None


@pytest.mark.parametrize("case", list(error_rates.CASES)[:4])
def test_at_the_margin_each_verdict_is_wrong_one_time_in_twenty(case):
    # 600 experiments have a standard error of 0.009.
    for rate in error_rates.rates(error_rates.CASES[case], 10, 600).values():
        assert rate == approx(0.05, abs=0.03)
