"""Each algorithm's targets, losses and step, on linear networks small enough for paper."""

import math

import numpy as np
import pytest
from numpy import array
from pytest import approx

from zoo.algorithms import registry
from zoo.seam import Shapes, prefixed
from zoo.specs import bdq, naf, ppo, td3, vpg

LN2, LN3, HALF = math.log(2), math.log(3), math.atanh(0.5)


def linear(name, shapes, given, **options):
    """The setup, and a state that is zero but for what is given."""
    kind = registry.algorithm(name)
    algorithm = kind(kind.options_type(net_arch=(), dtype="float64", **options), shapes)
    state = {key: np.zeros_like(x) for key, x in algorithm.initial_state().items()}
    return algorithm.setup, state | {k: np.reshape(x, state[k].shape) for k, x in given.items()}


def test_vpg():
    # Logits (0, 2 ln 3) at temperature 2 give (1/4, 3/4). V(s) = s.
    given = {"actor.head.bias": [0, 2 * LN3], "critic.head.weight": 1.0}
    options = {"temperature": 2, "gamma": 0.5, "gae_lambda": 1, "ent_coef": 0.1}
    setup, state = linear("vpg", Shapes(1, branches=(2,)), given, **options)
    batch = {
        "obs.vector": array([[[1.0]], [[2.0]]]),
        "tail.vector": array([[100.0]]),
        "discrete": array([[[0]], [[1]]]),
        "reward": array([[1.0], [4.0]]),
        "terminated": array([[False], [True]]),
        "ended": array([[False], [True]]),
        "next_index": array([[1], [2]]),
    }
    targets = vpg.targets(setup, state, batch)  # returns 3 and 4, so both advantages are 2
    assert targets["advantage"] == approx([2, 2])
    policy_loss, entropy = -math.log(3 / 16), 2 * LN2 - 0.75 * LN3
    assert vpg.losses(setup, state, batch, targets, {}) == approx(
        {
            "loss": policy_loss - 0.1 * entropy + 0.5 * 4,
            "policy_loss": policy_loss,
            "value_loss": 4,
            "entropy": entropy,
        }
    )


def ppo_case(**options):
    """Two fair branches, so the joint probability is 1/4 and the ratios are 2, 2, 1/2, 1/2."""
    given, shapes = {"critic.head.bias": 3.0}, Shapes(1, branches=(2, 2))
    setup, state = linear("ppo", shapes, given, normalize_advantage=False, **options)
    batch = {
        "obs.vector": np.zeros((4, 1)),
        "discrete": np.zeros((4, 2), int),
        "log_prob": np.log([1 / 8, 1 / 8, 1 / 2, 1 / 2]),
        "advantage": array([1.0, -1, 1, -1]),
        "value": np.ones(4),
        "return": np.zeros(4),
    }
    return setup, state, batch


@pytest.mark.parametrize(("clip_range_vf", "value_loss"), [(None, 9), (0.5, 1.5**2)])
def test_ppo_clips_only_where_the_ratio_would_profit(clip_range_vf, value_loss):
    setup, state, batch = ppo_case(clip_range_vf=clip_range_vf)
    found = ppo.losses(setup, state, batch, ppo.targets(setup, state, batch), {"clip_range": 0.2})
    assert found["policy_loss"] == approx(-(1.2 - 2 + 0.5 - 0.8) / 4)
    assert (found["kl"], found["clip_fraction"]) == approx((0.25, 1))
    assert found["value_loss"] == approx(value_loss)


@pytest.mark.parametrize(("target_kl", "steps"), [(0.16, 0), (0.17, 1)])
def test_ppo_stops_before_a_step_at_one_and_a_half_times_target_kl(target_kl, steps):
    setup, state, batch = ppo_case(target_kl=target_kl)
    rates = {"clip_range": 0.2, "actor": 1.0, "critic": 1.0}
    after = ppo.step(setup, state, batch, rates, lambda _: {"actor.head.bias": np.ones(4)})
    assert after["adam.count.actor"] == steps


def test_a_state_dependent_deviation_is_a_bounded_softplus():
    given = {"actor.head.bias": [HALF, 0, 0, -50, 0, 50]}
    options = {"state_dependent_std": True, "squash_mean": True, "std_min": 0.1, "std_max": 2}
    setup, state = linear("ppo", Shapes(1, continuous=3), given, **options)
    outputs = ppo.infer(setup, state, {"vector": np.zeros((1, 1))})
    assert outputs["mean"][0] == approx([0.5, 0, 0]) and outputs["std"][0] == approx([0.1, LN2, 2])


def transition(**fields):
    common = {"obs.vector": [1.0], "next.vector": [2.0], "reward": 1.0, "discount": 0.5}
    return {key: array([x]) for key, x in (common | {"weight": 0.5} | fields).items()}


def test_naf():
    # V = 10, mu = (1/2, 0), L = [[2, 0], [3, 1]]. The upper entry would overflow exp.
    given = {"mlp.head.bias": [10, HALF, 0, LN2, 1e4, 3, 0], "target.mlp.head.weight": np.eye(1, 7)}
    setup, state = linear("naf", Shapes(1, continuous=2), given, batch_norm=False)
    batch = transition(continuous=[1.0, -1.0])  # L^T (1/2, -1) = (-2, -1), so Q = 10 - 5/2
    targets = naf.targets(setup, state, batch)
    assert targets["y"] == approx([1 + 0.5 * 2])
    found = naf.losses(setup, state, batch, targets, {})
    assert (found["q"], found["loss"]) == approx((7.5, 0.5 * 5.5**2))


def test_naf_target_statistics_follow_the_online_ones():
    setup, state = linear("naf", Shapes(1, continuous=1), {}, tau=0.5)
    batch = {"obs.vector": array([[1.0], [3.0]])}
    after = naf.step(setup, state, batch, {"q": 1.0}, lambda _: {"mlp.head.bias": np.ones(3)})
    assert after["encoder.norm.running_mean"] == approx([0.2])
    assert after["target.encoder.norm.running_mean"] == approx([0.1])


TD3_WEIGHTS = {
    "actor.mlp.head.bias": -HALF,
    "critic1.mlp.head.weight": [1.0, 4],  # Q = s + 4 a
    "critic2.mlp.head.weight": [-2.0, 0],
} | prefixed(
    "target",
    {
        "actor.mlp.head.bias": math.atanh(0.75),
        "critic1.mlp.head.weight": [1.0, 4],
        "critic2.mlp.head.weight": [2.5, 0],
    },
)


@pytest.mark.parametrize(("noise", "next_q"), [(-0.25, 4), (-3.0, 3), (0.4, 5)])
def test_td3_takes_the_lesser_target_critic_at_a_smoothed_action(noise, next_q):
    setup, state = linear("td3", Shapes(1, continuous=1), TD3_WEIGHTS)
    batch = transition(continuous=[0.5], noise=[noise])
    y = 1 + 0.5 * next_q
    assert td3.targets(setup, state, batch)["y"] == approx([y])
    found = td3.losses(setup, state, batch, {"y": array([y])}, {})
    assert found["critic_loss"] == approx(0.5 * (3 - y) ** 2 + 0.5 * (-2 - y) ** 2)
    assert (found["td_error"].item(), found["actor_loss"]) == approx((y + 2, 1))


def test_td3_moves_its_actor_and_targets_on_every_second_step():
    setup, state = linear("td3", Shapes(1, continuous=1), {}, tau=0.5)
    gradients = {"actor.mlp.head.bias": np.ones(1), "critic1.mlp.head.bias": np.ones(1)}
    seen = []
    for _ in range(2):
        state = td3.step(setup, state, {}, {"actor": 1.0, "critic": 1.0}, lambda _: gradients)
        names = "critic1", "actor", "target.critic1", "target.actor"
        seen += [state[f"{name}.mlp.head.bias"].item() for name in names]
    assert seen == approx([-1, 0, 0, 0, -2, -1, -1, -0.5])


@pytest.mark.parametrize(("mask", "next_q"), [([1, 1, 1, 1, 1], 17), ([1, 0, 1, 1, 1], 19)])
def test_bdq_lets_the_online_network_choose_and_the_target_score(mask, next_q):
    given = {
        "state_value.head.bias": 10.0,
        "advantages.0.head.bias": [0.0, 2],  # Q = 9, 11
        "advantages.1.head.bias": [0.0, 6, 3],  # Q = 7, 13, 10
        "target.state_value.head.bias": 20.0,
        "target.advantages.0.head.bias": [4.0, 0],  # Q' = 22, 18
        "target.advantages.1.head.bias": [9.0, 0, 3],  # Q' = 25, 16, 19
    }
    shapes = Shapes(1, branches=(2, 3), masked=True)
    setup, state = linear("bdq", shapes, given, value_arch=(), advantage_arch=())
    batch = transition(discrete=[0, 1]) | {"next.mask": array([mask], bool)}
    y = 1 + 0.5 * next_q
    assert bdq.targets(setup, state, batch)["y"] == approx([y])
    found = bdq.losses(setup, state, batch, {"y": array([y])}, {})
    assert found["loss"] == approx(0.5 * ((9 - y) ** 2 + (13 - y) ** 2) / 2)
    assert found["td_error"] == approx([4])
    assert bdq.value(setup, state, {"vector": np.zeros((1, 1))}) == approx([12])


def test_bdq_gives_its_trunk_the_mean_of_the_streams_gradients():
    kind = registry.algorithm("bdq")
    model = kind(kind.options_type(), Shapes(1, branches=(2, 3))).model
    assert model.objective("trunk.hidden.0.weight") == ("loss", 1 / 3)
    assert model.objective("state_value.hidden.0.weight") == ("loss", 1)


def test_recomputed_advantages_keep_the_anchor_of_the_value_clip():
    setup, _ = linear("ppo", Shapes(1, (), (2,), 0, False), {}, recompute_advantages=True)
    estimates = (dict.fromkeys(["value", "advantage", "return"], array([x])) for x in (1, 2, 3))
    seen = list(ppo.minibatches(setup, {"order": np.zeros((3, 1), int)}, estimates.__next__))
    assert [(x["value"][0], x["return"][0]) for x in seen] == [(1, 1), (1, 2), (1, 3)]
