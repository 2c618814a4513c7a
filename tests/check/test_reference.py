"""The check's reference is the spec, and each departure in the catalogue is a real switch in it."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.check.ours import NETWORKS, Backend, Spec, check
from zoo.check import catalogue, reference
from zoo.check.catalogue import CATALOGUE
from zoo.check.evidence import Evidence
from zoo.check.port_side import design
from zoo.check.port_side.layouts import unflatten

SMALL = {"hidden": (3,)}


@pytest.mark.parametrize(
    ("algorithm", "fixed"),
    [(name, {}) for name in NETWORKS] + [("naf", {"batch_norm": True, "activation": "gelu"})],
)
def test_with_no_departure_it_is_the_spec(algorithm, fixed):
    report = check(algorithm, Spec, fixed=SMALL | fixed)
    assert report.same and not any("never reads" in x for x in report.untried)
    assert report.gap < 1e-6  # what finite differences leave


@pytest.mark.parametrize(
    ("algorithm", "options", "name", "value"),
    [
        ("ppo", {"recompute_advantages": True}, "recomputed_advantages", None),
        ("ppo", {"clip_range_vf": 0.07}, "value_clip", 0.07),
        ("vpg", {"grad_clip": "network"}, "clip_per_network", None),
        ("vpg", {"normalize_advantage": True}, "normalized_advantages", None),
        ("bdq", {"scale_trunk_gradient": False}, "no_trunk_rescaling", None),
        ("naf", {"tau": 0.0371}, "tau", 0.0371),
    ],
)
def test_our_own_options_are_named_and_their_numbers_fitted(algorithm, options, name, value):
    report = check(algorithm, Backend, options=options)
    assert [(x.name, x.value) for x in report.departures] == [(name, value)]
    assert not report.unexplained


def test_the_catalogue_and_the_switches_are_one_list():
    source = "".join(x.read_text() for x in Path(reference.__file__).parent.glob("*.py"))
    read = set(re.findall(r"\b(?:o|options)\.(\w+)", source))
    settings = {x for name in design.SETTINGS for x in trials(name)[0].settings}
    assert read - settings <= set(CATALOGUE) <= read
    assert set(design.SETTINGS) == set(reference.REFERENCES)
    for entry in CATALOGUE.values():
        assert ("{}" in entry.explanation) == (entry.values[0] is not True), entry.name


def trials(algorithm, **fixed):
    return design.trials(algorithm, design.ACTIONS[algorithm], fixed, seed=0)


def history(trial):
    """The evidence that a port would leave if it were the reference itself."""
    port, evidence = (
        reference.REFERENCES[trial.settings["algorithm"]](trial, {}),
        Evidence(trial, [], {}),
    )
    for batch in evidence.batches:
        evidence.updates.append(port.update(port.weights, batch))
    return evidence


@pytest.mark.parametrize("algorithm", reference.REFERENCES)
@np.errstate(all="ignore")
def test_the_trials_show_each_departure_of_an_algorithm(algorithm):
    evidence = [history(x) for x in trials(algorithm, **{"batch_norm": True})]
    hidden = {
        entry.name
        for entry in catalogue.entries(algorithm)
        if all(x.fits({entry.name: entry.values[-1]}) for x in evidence)
    }
    # AMSGrad needs many steps to show. The others vary something that these trials do not have.
    expected = {"amsgrad", "tanh_activation", "approximate_gelu"}
    expected.add("epsilon_in_tanh_correction")  # it is smaller than the tolerance
    if algorithm == "vpg":
        expected |= {"no_bessel_correction", "advantages_not_centred"}
    assert hidden <= expected


def test_a_sample_on_a_kink_is_put_down_to_rounding_and_a_departure_is_not():
    [trial, *_] = trials("dqn", activation="relu")
    first, bias, *_ = unflatten(trial.weights["q"], trial.shapes["q"])
    bias[0] = -trial.batches[0]["obs"][0].astype(float) @ first[:, 0] + 1e-9
    evidence = history(trial)
    bias[0] -= 2e-9  # the reference now has this unit off where the port had it on
    assert not evidence.fits({}) and evidence.rounding_explains({})
    assert not evidence.rounding_explains({"gamma": 0.88})
