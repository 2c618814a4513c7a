"""CrossQ (Bhatt et al. 2024): SAC with batch renormalisation in place of target networks.

Q(s, a), Q(s', a') = the two halves of one training pass over the joined batch
y = r + discount (min(Q1, Q2)(s', a') - alpha log pi(a'|s')),  a constant
The losses are SAC's. The actor and alpha move every policy_delay steps.
"""

from functools import lru_cache

import numpy as np

from zoo.seam import Array, Arrays, Rates, Setup, part
from zoo.settings.algorithm_options import CrossQOptions
from zoo.specs import Differentiate, sac
from zoo.specs.layers import Layer
from zoo.specs.networks import Encoder
from zoo.specs.renorm import RenormMLP


class Actor(sac.Actor):
    body = RenormMLP


class Critic(Layer):
    """Q(s, a) [B], normalised with the running statistics."""

    def __init__(self, name: str, setup: Setup[CrossQOptions]) -> None:
        options, self.encoder = setup.options, Encoder(f"{name}.encoder", setup)
        inputs = self.encoder.features + setup.shapes.continuous
        self.mlp = RenormMLP(f"{name}.mlp", inputs, options.critic_widths, 1, options)
        super().__init__(self.encoder, self.mlp)

    def inputs(self, weights: Arrays, obs: Arrays, action: Array) -> Array:
        return np.concatenate([self.encoder(weights, obs), action], axis=1)

    def __call__(self, weights: Arrays, obs: Arrays, action: Array) -> Array:
        return self.mlp(weights, self.inputs(weights, obs, action))[:, 0]


class ActorAndCritics(sac.ActorAndCritics):
    actor_type, critic_type, has_targets = Actor, Critic, False

    def joined(self, weights: Arrays, batch: Arrays, next_action: Array) -> dict[RenormMLP, Array]:
        """The input to each critic's MLP: the rows of (s, a), then those of (s', a')."""
        obs = {k: np.concatenate([x, batch[f"next.{k}"]]) for k, x in part(batch, "obs").items()}
        action = np.concatenate([batch["continuous"], next_action])
        return {x.mlp: x.inputs(weights, obs, action) for x in (self.critic1, self.critic2)}

    def q_values(self, weights: Arrays, batch: Arrays, constants: Arrays) -> Array:
        """Q [2, 2, B]. The axes are the critic, (s, a) or (s', a'), and the sample."""
        inputs = self.joined(weights, batch, constants["next_action"])
        q = [mlp.training(weights, x, constants) for mlp, x in inputs.items()]
        return np.reshape(q, (2, 2, -1))

    def features(self, weights: Arrays, batch: Arrays) -> Array:
        return self.actor.encoder(weights, part(batch, "obs"))


networks = lru_cache(ActorAndCritics)


def infer(setup: Setup[CrossQOptions], weights: Arrays, obs: Arrays) -> Arrays:
    return networks(setup).actor(weights, obs)


def value(setup: Setup[CrossQOptions], weights: Arrays, obs: Arrays) -> Array:
    return networks(setup).value(weights, obs)


def targets(setup: Setup[CrossQOptions], state: Arrays, batch: Arrays) -> Arrays:
    """y, a', and every renormalisation's r and d."""
    model = networks(setup)
    action, log_prob = model.next_action(state, batch)
    inputs = model.joined(state, batch, action) | {model.actor.mlp: model.features(state, batch)}
    constants = {"next_action": action}
    for mlp, x in inputs.items():
        constants |= mlp.constants(state, x)[0]
    next_q = model.q_values(state, batch, constants)[:, 1].min(axis=0)
    return constants | {"y": model.soft_target(state, batch, next_q, log_prob)}


def losses(
    setup: Setup[CrossQOptions], weights: Arrays, batch: Arrays, targets: Arrays, rates: Rates
) -> Arrays:
    model = networks(setup)
    q1, q2 = model.q_values(weights, batch, targets)[:, 0]
    head = model.actor.mlp.training(weights, model.features(weights, batch), targets)
    critics = model.critic_losses(batch, q1, q2, targets["y"])
    return critics | model.actor_losses(weights, batch, model.actor.gaussian(head))


def step(
    setup: Setup[CrossQOptions],
    state: Arrays,
    batch: Arrays,
    rates: Rates,
    differentiate: Differentiate,
) -> Arrays:
    """Each network's running statistics are updated only in that network's own gradient step."""
    model = networks(setup)
    after: Arrays = {}
    for mlp, x in model.joined(state, batch, model.next_action(state, batch)[0]).items():
        after |= mlp.constants(state, x)[1]
    state = model.descend("critic", state, differentiate(state), rates) | after
    if state["adam.count.critic"] % setup.options.policy_delay == 0:
        _, after = model.actor.mlp.constants(state, model.features(state, batch))
        state = model.actor_step(state, differentiate(state), rates) | after
    return state
