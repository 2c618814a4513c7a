"""The compiled float32 updates, at widths that reach the kernels for large products."""

import math

import pytest

from backends.torch.engine import products
from tests.parity.faults import Fault
from tests.parity.planting import planted
from zoo.algorithms import registry
from zoo.parity import compiled, tasks

pytestmark = pytest.mark.xdist_group("parity")
# Compiling is slow, and these two share most operations with PPO, TD3 and CrossQ.
LEFT_TO_MAKE_PARITY = {"vpg", "sac"}


@pytest.mark.parametrize("name", [x for x in registry.ALGORITHMS if x not in LEFT_TO_MAKE_PARITY])
def test_the_compiled_updates_agree(pair, name):
    (result,) = compiled.check(pair, tasks.short(name))
    assert result.passed and 0 < result.gap < result.limit and not result.rounding, result
    assert result.detail == "torch and tensorflow"
    rows, widths = pair.algorithm.minibatch_size(), pair.algorithm.options.net_arch
    assert rows * math.prod(widths) > products.LARGEST_SMALL_PRODUCT
    assert widths[0] % products.COLUMNS == 0


def test_a_kernel_that_is_wrong_by_too_little_for_the_first_step_check_is_found(pair):
    call = "return torch.mm(a, b)"  # every processor's dense layers pass through this rewrite
    fault = Fault("a wrong product", "naf", "compiled", "engine/products", call, f"{call} * 1.0005")
    with planted(pair, fault):
        (result,) = compiled.check(pair, tasks.short("naf"))
    assert not result.passed and result.gap < 1
