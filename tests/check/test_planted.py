"""A fault of the parity tests that has a departure's name is diagnosed as that departure."""

import sys

import pytest

from tests.check.ours import Backend, check
from tests.parity.faults import FAULTS
from tests.parity.planting import copy_with
from zoo.check.catalogue import CATALOGUE

NAMED = [fault for fault in FAULTS if fault.name.isidentifier()]
NORM = "frozen_target_statistics", "norm_momentum", "norm_eps", "biased_running_variance"
FIXED = dict.fromkeys(NORM, {"batch_norm": True}) | {"approximate_gelu": {"activation": "gelu"}}


def backends():
    return [name for name in sys.modules if name.partition(".")[0] == "backends"]


@pytest.fixture
def plant(tmp_path, monkeypatch):
    healthy = {name: sys.modules.pop(name) for name in backends()}
    monkeypatch.syspath_prepend(tmp_path)
    yield lambda fault: copy_with(fault, tmp_path)
    for name in backends():
        del sys.modules[name]
    sys.modules.update(healthy)


def test_the_names_are_the_catalogues():
    assert NAMED and all(fault.algorithm in CATALOGUE[fault.name].algorithms for fault in NAMED)


# TensorFlow traces its graphs anew for each trial, which is too slow for a test.
@pytest.mark.parametrize("fault", [x for x in NAMED if x.backend == "torch"], ids=lambda x: x.name)
def test_the_fault_is_named(fault, plant):
    plant(fault)
    given = {"fixed": FIXED.get(fault.name, {}), "options": dict(fault.options)}
    report = check(fault.algorithm, Backend, backend=fault.backend, **given)
    assert report.names == [fault.name] and not report.unexplained, str(report)
