"""TD3 (Fujimoto et al. 2018).

a' = clip(mu'(s') + clip(noise, -c, c), -1, 1)
y = r + discount min(Q1', Q2')(s', a')
critic_loss = mean(w (Q1 - y)^2) + mean(w (Q2 - y)^2)
actor_loss = -mean(Q1(s, mu(s)))        every policy_delay steps, when the targets move too
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from zoo.seam import Array, Arrays, Rates, Setup, part
from zoo.specs import Differentiate, networks, optim
from zoo.specs.losses import squared_error, td_target

if TYPE_CHECKING:
    from zoo.algorithms.td3 import TD3Options


def mu(setup: Setup[TD3Options], weights: Arrays, obs: Arrays) -> Array:
    options = setup.options
    x = networks.encode(weights, "actor.encoder", obs, setup.shapes)
    return np.tanh(networks.mlp(weights, "actor.mlp", x, options.net_arch, options.activation))


def q(setup: Setup[TD3Options], weights: Arrays, critic: str, obs: Arrays, action: Array) -> Array:
    options = setup.options
    features = networks.encode(weights, critic + ".encoder", obs, setup.shapes)
    x = np.concatenate([features, action], axis=1)
    return networks.mlp(weights, critic + ".mlp", x, options.net_arch, options.activation)[:, 0]


def least_q(setup: Setup[TD3Options], weights: Arrays, obs: Arrays, action: Array) -> Array:
    q1, q2 = (q(setup, weights, critic, obs, action) for critic in ("critic1", "critic2"))
    return np.minimum(q1, q2)


def infer(setup: Setup[TD3Options], weights: Arrays, obs: Arrays) -> Arrays:
    return {"mean": mu(setup, weights, obs)}


def value(setup: Setup[TD3Options], weights: Arrays, obs: Arrays) -> Array:
    return least_q(setup, weights, obs, mu(setup, weights, obs))


def targets(setup: Setup[TD3Options], state: Arrays, batch: Arrays) -> Arrays:
    target, next_obs = part(state, "target"), part(batch, "next")
    limit = setup.options.target_noise_clip
    action = np.clip(mu(setup, target, next_obs) + np.clip(batch["noise"], -limit, limit), -1, 1)
    next_value = least_q(setup, target, next_obs, action)
    return {"y": td_target(batch["reward"], batch["discount"], next_value)}


def losses(
    setup: Setup[TD3Options], weights: Arrays, batch: Arrays, targets: Arrays, rates: Rates
) -> Arrays:
    obs, y, w = part(batch, "obs"), targets["y"], batch["weight"]
    q1, q2 = (q(setup, weights, name, obs, batch["continuous"]) for name in ("critic1", "critic2"))
    return {
        "critic_loss": squared_error(q1, y, w) + squared_error(q2, y, w),
        "actor_loss": -np.mean(q(setup, weights, "critic1", obs, mu(setup, weights, obs))),
        "q": np.mean(q1),
        "td_error": np.maximum(np.abs(q1 - y), np.abs(q2 - y)),
    }


def optimizer(name: str) -> str:
    return "actor" if name.startswith("actor.") else "critic"


def objective(setup: Setup[TD3Options], name: str) -> tuple[str, float]:
    return optimizer(name) + "_loss", 1.0


def step(
    setup: Setup[TD3Options],
    state: Arrays,
    batch: Arrays,
    rates: Rates,
    differentiate: Differentiate,
) -> Arrays:
    def descend(state: Arrays, group: str) -> Arrays:
        gradients = {
            name: g for name, g in differentiate(state).items() if optimizer(name) == group
        }
        return optim.descend(setup.options, state, {group: gradients}, rates)

    state = descend(state, "critic")
    if state["adam.count.critic"] % setup.options.policy_delay == 0:
        state = optim.polyak(descend(state, "actor"), setup.options.tau)
    return state
