"""Branching DQN (Tavakoli et al. 2018), with N branches d.

Q_d = V + A_d - mean(A_d)
y = r + discount mean_d Q'_d(s', argmax Q_d(s'))
loss = mean(w mean_d (Q_d(s, a_d) - y)^2)
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from zoo.seam import Array, Arrays, Rates, Setup, part, prefixed
from zoo.specs import Differentiate, networks, optim
from zoo.specs.distributions import best, forbid, pick, split
from zoo.specs.losses import squared_error, td_target

if TYPE_CHECKING:
    from zoo.algorithms.bdq import BDQOptions


def advantages(setup: Setup[BDQOptions], weights: Arrays, obs: Arrays) -> tuple[Array, list[Array]]:
    """The trunk's output, and A_d [B, size] for each branch."""
    options, activation = setup.options, setup.options.activation
    features = networks.encode(weights, "encoder", obs, setup.shapes)
    trunk = networks.hidden(weights, "trunk", features, options.net_arch, activation)
    return trunk, [
        networks.mlp(weights, f"advantages.{d}", trunk, options.advantage_widths(d), activation)
        for d in range(len(setup.shapes.branches))
    ]


def q_values(setup: Setup[BDQOptions], weights: Arrays, obs: Arrays) -> Array:
    """The branches side by side, unmasked: [B, sum(branches)]."""
    options = setup.options
    trunk, branches = advantages(setup, weights, obs)
    v = networks.mlp(weights, "state_value", trunk, options.value_arch, options.activation)
    return np.concatenate([v + a - a.mean(axis=1, keepdims=True) for a in branches], axis=1)


def chosen(q: Array, action: Array, branches: tuple[int, ...]) -> list[Array]:
    """Q_d(s, a_d) [B] for each branch."""
    return [pick(q_d, action[:, d]) for d, q_d in enumerate(split(q, branches))]


def infer(setup: Setup[BDQOptions], weights: Arrays, obs: Arrays) -> Arrays:
    return {"q": forbid(q_values(setup, weights, obs), obs)}


def value(setup: Setup[BDQOptions], weights: Arrays, obs: Arrays) -> Array:
    q = infer(setup, weights, obs)["q"]
    return np.mean([q_d.max(axis=1) for q_d in split(q, setup.shapes.branches)], axis=0)


def targets(setup: Setup[BDQOptions], state: Arrays, batch: Arrays) -> Arrays:
    next_obs, branches = part(batch, "next"), setup.shapes.branches
    greedy = best(infer(setup, state, next_obs)["q"], branches)
    next_q = chosen(q_values(setup, part(state, "target"), next_obs), greedy, branches)
    return {"y": td_target(batch["reward"], batch["discount"], np.mean(next_q, axis=0))}


def losses(
    setup: Setup[BDQOptions], weights: Arrays, batch: Arrays, targets: Arrays, rates: Rates
) -> Arrays:
    y, branches = targets["y"], setup.shapes.branches
    q = chosen(q_values(setup, weights, part(batch, "obs")), batch["discrete"], branches)
    return {
        "loss": np.mean([squared_error(q_d, y, batch["weight"]) for q_d in q]),
        "q": np.mean(q),
        "td_error": np.sum([np.abs(q_d - y) for q_d in q], axis=0),
    }


def objective(setup: Setup[BDQOptions], name: str) -> tuple[str, float]:
    """N + 1 streams send gradient into the trunk, which may take their mean."""
    scaled = setup.options.scale_trunk_gradient and name.startswith(("encoder.", "trunk."))
    return "loss", 1.0 / (len(setup.shapes.branches) + 1) if scaled else 1.0


def optimizer(name: str) -> str:
    return "q"


def step(
    setup: Setup[BDQOptions],
    state: Arrays,
    batch: Arrays,
    rates: Rates,
    differentiate: Differentiate,
) -> Arrays:
    if batch["copy_target"]:
        state = state | prefixed("target", {name: state[name] for name in part(state, "target")})
    return optim.descend(setup.options, state, {"q": differentiate(state)}, rates)
