"""Warnings raised in child processes."""

import warnings

import pytest

import zoo
from zoo.system.relay import each_warning_once
from zoo.system.remote import Remote


@pytest.fixture
def children():
    class Grumbler:
        def work(self, count):
            class Drift(RuntimeWarning):
                """A category that the parent cannot import."""

            warnings.warn("the sensor drifts", Drift, stacklevel=1)
            warnings.warn(f"{count} episodes were stopped", zoo.ZooWarning, stacklevel=1)
            return count

    made = [Remote("A child", Grumbler) for _ in range(2)]
    yield made
    for child in made:
        child.close()


def heard(children, action):
    with warnings.catch_warnings(record=True) as found:
        warnings.simplefilter(action)
        assert [child.call("work", n) for n, child in enumerate(children)] == [0, 1]
    return [(x.category, str(x.message)) for x in found]


def test_they_reach_the_parent_and_pass_through_its_filters(children):
    assert heard(children, "default") == [
        (RuntimeWarning, "the sensor drifts"),
        (zoo.ZooWarning, "0 episodes were stopped"),
        (zoo.ZooWarning, "1 episodes were stopped"),
    ]


def test_an_experiment_shows_each_once(children):
    with pytest.warns(Warning) as found, each_warning_once():
        for count, child in enumerate(children):
            child.call("work", count)
    assert [str(x.message) for x in found] == ["the sensor drifts", "0 episodes were stopped"]
