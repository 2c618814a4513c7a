"""SAC's exploration noise over time."""

import numpy as np
import pytest

from zoo.algorithms.exploration import SquashedGaussian

UNIT = {"mean": np.zeros((4000, 1)), "std": np.ones((4000, 1))}


def draw(explorer):
    return np.arctanh(explorer.around(UNIT, {}, None)["continuous"])[:, 0]


@pytest.mark.parametrize("correlation", [0.0, 0.9])
def test_draws_stay_standard_and_are_correlated_only_within_an_episode(correlation):
    explorer = SquashedGaussian(np.random.default_rng(0), correlation)
    first, second = draw(explorer), draw(explorer)
    for index in range(4000):
        explorer.end_episode(index, None)
    third = draw(explorer)
    assert [x.std() for x in (first, second, third)] == pytest.approx([1, 1, 1], abs=0.05)
    assert np.corrcoef(first, second)[0, 1] == pytest.approx(correlation, abs=0.05)
    assert np.corrcoef(second, third)[0, 1] == pytest.approx(0, abs=0.05)
