"""TD3 (Fujimoto et al. 2018).

a' = clip(mu'(s') + clip(noise, -c, c), -1, 1)
y = r + discount min(Q1', Q2')(s', a')
critic_loss = mean(w (Q1 - y)^2) + mean(w (Q2 - y)^2)
actor_loss = -mean(Q1(s, mu(s)))        every policy_delay steps, when the targets move too
"""

from functools import lru_cache

import numpy as np

from zoo.seam import Array, Arrays, Rates, Setup, part
from zoo.settings.algorithm_options import TD3Options
from zoo.settings.options import OffPolicyOptions, Options
from zoo.specs import Differentiate, optim
from zoo.specs.layers import Layer
from zoo.specs.losses import squared_error, td_target
from zoo.specs.model import Model, Optimizer
from zoo.specs.networks import MLP, Encoder


class Actor(Layer):
    """mu(s) [B, D], in [-1, 1]."""

    def __init__(self, name: str, setup: Setup[Options]) -> None:
        options, size, scale = setup.options, setup.shapes.continuous, setup.options.head_scale
        self.encoder = Encoder(f"{name}.encoder", setup)
        inputs = self.encoder.features
        self.mlp = MLP(f"{name}.mlp", inputs, options.net_arch, size, options, head_scale=scale)
        super().__init__(self.encoder, self.mlp)

    def __call__(self, weights: Arrays, obs: Arrays) -> Array:
        return np.tanh(self.mlp(weights, self.encoder(weights, obs)))


class Critic(Layer):
    """Q(s, a) [B]."""

    def __init__(self, name: str, setup: Setup[OffPolicyOptions]) -> None:
        self.encoder = Encoder(f"{name}.encoder", setup)
        inputs = self.encoder.features + setup.shapes.continuous
        self.mlp = MLP(f"{name}.mlp", inputs, setup.options.critic_widths, 1, setup.options)
        super().__init__(self.encoder, self.mlp)

    def __call__(self, weights: Arrays, obs: Arrays, action: Array) -> Array:
        return self.mlp(weights, np.concatenate([self.encoder(weights, obs), action], axis=1))[:, 0]


class ActorAndCritics(Model):
    def __init__(self, setup: Setup[TD3Options]) -> None:
        self.actor = Actor("actor", setup)
        self.critic1, self.critic2 = Critic("critic1", setup), Critic("critic2", setup)
        layers = self.actor, self.critic1, self.critic2
        super().__init__(
            *layers,
            optimizers={
                "actor": Optimizer("actor_loss", [self.actor]),
                "critic": Optimizer("critic_loss", [self.critic1, self.critic2]),
            },
            acting=[self.actor],
            outputs=["mean"],
            targets=layers,
        )

    def least_q(self, weights: Arrays, obs: Arrays, action: Array) -> Array:
        return np.minimum(self.critic1(weights, obs, action), self.critic2(weights, obs, action))


networks = lru_cache(ActorAndCritics)


def infer(setup: Setup[TD3Options], weights: Arrays, obs: Arrays) -> Arrays:
    return {"mean": networks(setup).actor(weights, obs)}


def value(setup: Setup[TD3Options], weights: Arrays, obs: Arrays) -> Array:
    model = networks(setup)
    return model.least_q(weights, obs, model.actor(weights, obs))


def targets(setup: Setup[TD3Options], state: Arrays, batch: Arrays) -> Arrays:
    target, next_obs = part(state, "target"), part(batch, "next")
    model, limit = networks(setup), setup.options.target_noise_clip
    action = np.clip(model.actor(target, next_obs) + np.clip(batch["noise"], -limit, limit), -1, 1)
    next_value = model.least_q(target, next_obs, action)
    return {"y": td_target(batch["reward"], batch["discount"], next_value)}


def losses(
    setup: Setup[TD3Options], weights: Arrays, batch: Arrays, targets: Arrays, rates: Rates
) -> Arrays:
    obs, y, w = part(batch, "obs"), targets["y"], batch["weight"]
    model, action = networks(setup), batch["continuous"]
    q1, q2 = model.critic1(weights, obs, action), model.critic2(weights, obs, action)
    return {
        "critic_loss": squared_error(q1, y, w) + squared_error(q2, y, w),
        "actor_loss": -np.mean(model.critic1(weights, obs, model.actor(weights, obs))),
        "q": np.mean(q1),
        "td_error": np.maximum(np.abs(q1 - y), np.abs(q2 - y)),
    }


def step(
    setup: Setup[TD3Options],
    state: Arrays,
    batch: Arrays,
    rates: Rates,
    differentiate: Differentiate,
) -> Arrays:
    def descend(state: Arrays, optimizer: str) -> Arrays:
        gradients = networks(setup).grouped(differentiate(state), optimizer)
        return optim.descend(setup.options, state, gradients, rates)

    state = descend(state, "critic")
    if state["adam.count.critic"] % setup.options.policy_delay == 0:
        state = optim.polyak(descend(state, "actor"), setup.options.tau)
    return state
