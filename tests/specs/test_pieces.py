"""The shared pieces of the spec, against small cases worked out on paper."""

import math

import numpy as np
import pytest
from numpy import array
from pytest import approx

from zoo.seam import Image, Setup, Shapes
from zoo.settings.options import Options
from zoo.specs import distributions, layers, losses, networks, optim, returns

LN2, LN3 = math.log(2), math.log(3)


def column(*values):
    return array(values)[:, None]


@pytest.mark.parametrize(
    ("terminated", "ended", "expected"),
    [
        # delta = r + V'/2 - V = 1, 2, 3 less V' / 2 where terminated; A = delta + A' / 4
        (False, False, [1 + 2.75 / 4, 2 + 3 / 4, 3]),
        (False, True, [1 + 2 / 4, 2, 3]),
        (True, True, [1 + 0 / 4, 2 - 4 / 2, 3]),
    ],
)
def test_gae_bootstraps_a_truncation_and_stops_at_either_end(terminated, ended, expected):
    reward, value, next_value = column(1.0, 2, 3), column(1.0, 2, 1), column(2.0, 4, 2)
    flags = column(False, terminated, False), column(False, ended, False)
    assert returns.gae(reward, value, next_value, *flags, 0.5, 0.5)[:, 0] == approx(expected)


def test_a_truncated_step_takes_its_next_value_from_the_tail():
    rollout = {
        "reward": column(1.0, 1.0),
        "terminated": column(False, False),
        "ended": column(True, False),
        "next_index": column(3, 2),
    }
    found = returns.estimate(array([5.0, 7.0]), array([10.0, 20.0]), rollout, 0.5, 1.0)
    assert found["advantage"] == approx([1 + 10 - 5, 1 + 5 - 7])
    assert found["return"] == approx([11, 6])


def test_advantages_are_standardised_by_the_sample_deviation():
    assert returns.standardize(array([1.0, 2, 3])) == approx([-1, 0, 1])
    assert returns.standardize(array([4.0, 4])) == approx([0, 0])
    assert returns.standardize(array([4.0])) == approx([4])


def test_branches_multiply_and_their_entropies_add():
    # (1/4, 3/4) times (1/2, 0, 1/2)
    outputs = {"logits": array([[0, LN3, 7, -np.inf, 7]])}
    action = {"discrete": array([[1, 2]])}
    assert distributions.log_prob(outputs, action, (2, 3)) == approx([math.log(3 / 8)])
    assert distributions.entropy(outputs, (2, 3)) == approx([2 * LN2 - 0.75 * LN3 + LN2])


def test_the_gaussian_sums_over_its_dimensions():
    outputs = {"mean": array([[0.0, 1]]), "std": array([[1.0, 2]])}
    log_prob = distributions.log_prob(outputs, {"continuous": array([[1.0, 5]])}, ())
    assert log_prob == approx([-0.5 - 2 - LN2 - math.log(2 * math.pi)])
    assert distributions.entropy(outputs, ()) == approx([1 + LN2 + math.log(2 * math.pi)])


def test_a_column_cannot_broadcast_against_a_vector():
    with pytest.raises(ValueError, match=r"shape \[B\]"):
        losses.squared_error(np.zeros((3, 1)), np.zeros(3))


def test_an_mlp():
    weights = {
        "f.hidden.0.weight": array([[1.0, -1], [2, 0]]),
        "f.hidden.0.bias": array([0.0, 0.5]),
        "f.head.weight": column(3.0, 100),
        "f.head.bias": array([1.0]),
    }
    mlp = networks.MLP("f", 2, [2], 1, Options(activation="relu"))
    assert mlp(weights, array([[1.0, 2]])).item() == 3 * 5 + 0 + 1


def test_gelu_is_the_exact_one():
    assert networks.gelu(array([1.0])) == approx([0.8413447460685429], abs=1e-15)  # Phi(1)


@pytest.mark.filterwarnings("error")
def test_silu_and_elu_do_not_overflow():
    x = array([-1e4, -LN2, 0.0, LN3, 1e4])
    assert networks.silu(x) == approx([0, -LN2 / 3, 0, 0.75 * LN3, 1e4])
    assert networks.elu(x) == approx([-1, -0.5, 0, LN3, 1e4])


def test_layer_norm_standardises_each_row_before_the_activation():
    mlp = networks.MLP("f", 2, [2], None, Options(activation="relu", layer_norm=True))
    weights = {
        "f.hidden.0.weight": np.eye(2),
        "f.hidden.0.bias": np.zeros(2),
        "f.norms.0.weight": array([2.0, 3]),
        "f.norms.0.bias": array([0.5, 0]),
    }
    assert list(mlp.weights) == list(weights)
    found = mlp(weights, array([[1.0, 3], [50, 10]]))  # standardised: -1, 1 and 1, -1
    assert found == approx(array([[0, 3], [2.5, 0]]), abs=2e-5)


def test_a_convolution_is_an_unflipped_strided_correlation():
    pixels = np.arange(8.0).reshape(1, 2, 4, 1)  # rows 0 1 2 3 and 4 5 6 7
    kernel = array([[1.0, 10], [100, 1000]]).reshape(2, 2, 1, 1)
    weights = {"c.weight": kernel, "c.bias": np.zeros(1)}
    assert layers.Conv("c", 1, 1, 2, 2)(weights, pixels).ravel().tolist() == [5410, 7632]


def test_an_image_is_scaled_flattened_channels_last_and_put_after_the_vector():
    weights = {
        "e.images.0.convs.0.weight": array([1.0, 10]).reshape(1, 1, 1, 2),
        "e.images.0.convs.0.bias": np.zeros(2),
        "e.images.0.dense.weight": np.eye(4),
        "e.images.0.dense.bias": np.zeros(4),
    }
    shapes = Shapes(1, (Image((1, 2, 1), ((2, 1, 1),), 4),))
    obs = {"vector": array([[7.0]]), "image0": np.uint8([51, 255]).reshape(1, 1, 2, 1)}
    encoder = networks.Encoder("e", Setup(Options(), shapes))
    assert encoder(weights, obs)[0] == approx([7, 0.2, 2, 1, 10])


def test_batch_norm_divides_by_n_and_remembers_n_minus_one():
    given = {"weight": 2.0, "bias": 1.0, "running_mean": 0.0, "running_var": 4.0}
    weights, x = {f"n.{key}": array([v]) for key, v in given.items()}, column(1.0, 3)
    norm = layers.BatchNorm("n", 1)
    assert norm(weights, x, True)[:, 0] == approx([-1, 3], abs=2e-5)
    assert norm(weights, x, False)[:, 0] == approx([2, 4], abs=2e-5)
    after = norm.statistics_after(weights, x)
    assert (after["n.running_mean"], after["n.running_var"]) == approx((0.2, 3.6 + 0.2))


def test_adam_adds_epsilon_after_bias_correction():
    zero = np.zeros(1)
    assert optim.adam(zero, array([1e-5]), zero, zero, 1, 1.0, 1e-5)[0] == approx(-0.5)
    # Gradients 1 then 3: m = 0.09 + 0.3, v = 0.000999 + 0.009
    w, m, v = optim.adam(zero, array([3.0]), array([0.1]), array([0.001]), 2, 0.1, 0.0)
    assert (m, v) == approx((0.39, 0.009999))
    assert w == approx(-0.1 * (0.39 / 0.19) / math.sqrt(0.009999 / 0.001999))


@pytest.mark.parametrize(
    ("kind", "bound", "expected"),
    [
        ("global", 1.3, [0.3, 0.4, 1.2]),
        ("network", 1.0, [0.6, 0.8, 1]),
        ("tensor", 3.5, [3, 3.5, 3.5]),
        ("global", 14.0, [3, 4, 12]),
    ],
)
def test_each_kind_of_clipping(kind, bound, expected):
    groups = {"x": {"a": array([3.0]), "b": array([4.0])}, "y": {"c": array([12.0])}}
    state = {part + name: np.zeros(1) for name in "abc" for part in ("", "adam.m.", "adam.v.")}
    state |= {"adam.count.x": 0, "adam.count.y": 0}
    options = Options(max_grad_norm=bound, grad_clip=kind)
    after = optim.descend(options, state, groups, {"x": 1.0, "y": 2.0})
    assert [10 * after[f"adam.m.{name}"].item() for name in "abc"] == approx(expected, rel=1e-6)
    assert [after[name].item() for name in "abc"] == approx([-1, -1, -2])


def test_polyak():
    after = optim.polyak({"w": array([5.0]), "target.w": array([1.0])}, 0.25)
    assert (after["w"], after["target.w"]) == (5, 2)
