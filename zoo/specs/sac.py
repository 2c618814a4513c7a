"""Soft actor-critic (Haarnoja et al. 2018), with a learned temperature alpha.

a = tanh(u),  u = mean(s) + std(s) noise,  log pi = sum(log N(u) - log(1 - tanh(u)^2))
y = r + discount (min(Q1', Q2')(s', a') - alpha log pi(a'|s')),  a' from the current actor
critic_loss = mean(w (Q1 - y)^2) + mean(w (Q2 - y)^2)
actor_loss = mean(alpha log pi(a|s) - min(Q1, Q2)(s, a))
alpha_loss = -log alpha mean(log pi(a|s) + target_entropy)
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from zoo.seam import Array, Arrays, Rates, Setup, part
from zoo.settings.algorithm_options import SACOptions, SoftOptions
from zoo.specs import Differentiate, optim
from zoo.specs.distributions import squashed_sample
from zoo.specs.layers import Layer, Parameter
from zoo.specs.losses import squared_error, td_target
from zoo.specs.model import Model, Optimizer
from zoo.specs.networks import MLP, Encoder
from zoo.specs.td3 import Critic

LOG_STD_MIN, LOG_STD_MAX = -20.0, 2.0


class Actor(Layer):
    """The mean and std [B, D] of the Gaussian that tanh squashes."""

    body: Callable[..., Any] = MLP

    def __init__(self, name: str, setup: Setup[SoftOptions]) -> None:
        options, self.size = setup.options, setup.shapes.continuous
        self.encoder = Encoder(f"{name}.encoder", setup)
        sizes = self.encoder.features, options.net_arch, 2 * self.size
        self.mlp = type(self).body(f"{name}.mlp", *sizes, options, head_scale=options.head_scale)
        super().__init__(self.encoder, self.mlp)

    def __call__(self, weights: Arrays, obs: Arrays) -> Arrays:
        return self.gaussian(self.mlp(weights, self.encoder(weights, obs)))

    def gaussian(self, head: Array) -> Arrays:
        log_std = np.minimum(np.maximum(head[:, self.size :], LOG_STD_MIN), LOG_STD_MAX)
        return {"mean": head[:, : self.size], "std": np.exp(log_std)}


class ActorAndCritics(Model):
    actor_type: Callable[..., Any] = Actor
    critic_type: Callable[..., Any] = Critic
    has_targets = True

    def __init__(self, setup: Setup[SoftOptions]) -> None:
        self.setup, options, kind = setup, setup.options, type(self)
        self.actor = kind.actor_type("actor", setup)
        critics = kind.critic_type("critic1", setup), kind.critic_type("critic2", setup)
        self.critic1, self.critic2 = critics
        optimizers = {
            "actor": Optimizer("actor_loss", [self.actor]),
            "critic": Optimizer("critic_loss", critics),
        }
        self.log_alpha = None
        if options.ent_coef == "auto":
            self.log_alpha = Parameter("log_alpha", 1, np.log(options.first_alpha()))
            optimizers["alpha"] = Optimizer("alpha_loss", [self.log_alpha])
        super().__init__(
            self.actor,
            *critics,
            self.log_alpha,
            optimizers=optimizers,
            acting=[self.actor],
            outputs=["mean", "std"],
            targets=critics if self.has_targets else (),
        )

    def least_q(self, weights: Arrays, obs: Arrays, action: Array) -> Array:
        return np.minimum(self.critic1(weights, obs, action), self.critic2(weights, obs, action))

    def value(self, weights: Arrays, obs: Arrays) -> Array:
        return self.least_q(weights, obs, np.tanh(self.actor(weights, obs)["mean"]))

    def alpha(self, weights: Arrays, batch: Arrays) -> Array:
        """The temperature. A fixed one comes from the batch, in the same units as its rewards."""
        return np.exp(self.log_alpha(weights)[0]) if self.log_alpha else batch["bonus_weight"]

    def next_action(self, weights: Arrays, batch: Arrays) -> tuple[Array, Array]:
        return squashed_sample(self.actor(weights, part(batch, "next")), batch["next_noise"])

    def soft_target(self, weights: Arrays, batch: Arrays, next_q: Array, log_prob: Array) -> Array:
        soft_value = next_q - self.alpha(weights, batch) * log_prob
        return td_target(batch["reward"], batch["discount"], soft_value)

    def critic_losses(self, batch: Arrays, q1: Array, q2: Array, y: Array) -> Arrays:
        w = batch["weight"]
        return {
            "critic_loss": squared_error(q1, y, w) + squared_error(q2, y, w),
            "q": np.mean(q1),
            "td_error": np.maximum(np.abs(q1 - y), np.abs(q2 - y)),
        }

    def actor_losses(self, weights: Arrays, batch: Arrays, policy: Arrays) -> Arrays:
        action, log_prob = squashed_sample(policy, batch["noise"])
        alpha, entropy = self.alpha(weights, batch), -np.mean(log_prob)
        q = self.least_q(weights, part(batch, "obs"), action)
        metrics = {"actor_loss": np.mean(alpha * log_prob - q), "alpha": alpha, "entropy": entropy}
        if self.log_alpha:
            wanted = self.setup.options.wanted_entropy(self.setup.shapes.continuous)
            metrics["alpha_loss"] = self.log_alpha(weights)[0] * (entropy - wanted)
        return metrics

    def descend(self, name: str, state: Arrays, gradients: Arrays, rates: Rates) -> Arrays:
        options = self.setup.options.for_alpha() if name == "alpha" else self.setup.options
        own = self.grouped(gradients, name)
        return optim.descend(options, state, own, rates, options.adam_beta1)

    def actor_step(self, state: Arrays, gradients: Arrays, rates: Rates) -> Arrays:
        """Update the actor and alpha, with gradients computed at the same state."""
        state = self.descend("actor", state, gradients, rates)
        return self.descend("alpha", state, gradients, rates) if self.log_alpha else state


networks = lru_cache(ActorAndCritics)


def infer(setup: Setup[SACOptions], weights: Arrays, obs: Arrays) -> Arrays:
    return networks(setup).actor(weights, obs)


def value(setup: Setup[SACOptions], weights: Arrays, obs: Arrays) -> Array:
    return networks(setup).value(weights, obs)


def targets(setup: Setup[SACOptions], state: Arrays, batch: Arrays) -> Arrays:
    model = networks(setup)
    action, log_prob = model.next_action(state, batch)
    next_q = model.least_q(part(state, "target"), part(batch, "next"), action)
    return {"y": model.soft_target(state, batch, next_q, log_prob)}


def losses(
    setup: Setup[SACOptions], weights: Arrays, batch: Arrays, targets: Arrays, rates: Rates
) -> Arrays:
    model, obs, action = networks(setup), part(batch, "obs"), batch["continuous"]
    q1, q2 = model.critic1(weights, obs, action), model.critic2(weights, obs, action)
    critics = model.critic_losses(batch, q1, q2, targets["y"])
    return critics | model.actor_losses(weights, batch, model.actor(weights, obs))


def step(
    setup: Setup[SACOptions],
    state: Arrays,
    batch: Arrays,
    rates: Rates,
    differentiate: Differentiate,
) -> Arrays:
    model = networks(setup)
    state = model.descend("critic", state, differentiate(state), rates)
    state = model.actor_step(state, differentiate(state), rates)
    return optim.polyak(state, setup.options.tau)
