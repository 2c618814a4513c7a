"""The networks of VPG and PPO: an actor and a critic over one shared encoder."""

from functools import lru_cache

import numpy as np

from zoo.seam import Array, Arrays, Rates, Setup, part
from zoo.settings.options import OnPolicyOptions
from zoo.specs import optim, returns
from zoo.specs.distributions import forbid
from zoo.specs.layers import Parameter
from zoo.specs.model import Model, Optimizer, Output
from zoo.specs.networks import MLP, Encoder


class ActorCritic(Model):
    def __init__(self, setup: Setup[OnPolicyOptions]) -> None:
        options, shapes = setup.options, setup.shapes
        size = sum(shapes.branches) + shapes.continuous * (1 + options.state_dependent_std)
        self.encoder = Encoder("encoder", setup)
        features, scale = self.encoder.features, options.head_scale
        self.actor = MLP("actor", features, options.net_arch, size, options, head_scale=scale)
        self.critic = MLP(
            "critic", features, options.critic_widths, 1, options, options.critic_activation
        )
        self.log_std = None
        if shapes.continuous and not options.state_dependent_std:
            self.log_std = Parameter("log_std", shapes.continuous, options.log_std_init)
        outputs: list[Output] = ["logits"] if shapes.branches else []
        if shapes.continuous:
            outputs += ["mean", "std"]
        policy = [self.encoder, self.actor, self.log_std]  # the shared encoder moves with the actor
        super().__init__(
            self.encoder,
            self.actor,
            self.critic,
            self.log_std,
            optimizers={
                "actor": Optimizer("loss", policy),
                "critic": Optimizer("loss", [self.critic]),
            },
            acting=policy,
            outputs=outputs,
        )


networks = lru_cache(ActorCritic)


def infer(setup: Setup[OnPolicyOptions], weights: Arrays, obs: Arrays) -> Arrays:
    """The actor's head is the logits, then the mean, then any state-dependent deviation."""
    options, shapes, model = setup.options, setup.shapes, networks(setup)
    head = model.actor(weights, model.encoder(weights, obs))
    start = sum(shapes.branches)
    end = start + shapes.continuous
    outputs = {}
    if shapes.branches:
        outputs["logits"] = forbid(head[:, :start] / options.temperature, obs)
    if shapes.continuous:
        mean = head[:, start:end]
        outputs["mean"] = np.tanh(mean) if options.squash_mean else mean
        if model.log_std is None:
            softplus = np.logaddexp(head[:, end:], 0.0)
            outputs["std"] = np.clip(softplus, options.std_min, options.std_max)
        else:
            outputs["std"] = np.exp(model.log_std(weights))[None].repeat(len(mean), axis=0)
    return outputs


def value(setup: Setup[OnPolicyOptions], weights: Arrays, obs: Arrays) -> Array:
    model = networks(setup)
    return model.critic(weights, model.encoder(weights, obs))[:, 0]


def estimate(setup: Setup[OnPolicyOptions], weights: Arrays, rollout: Arrays) -> Arrays:
    """Value, advantage and return of a [T, N] rollout, each [T * N]."""
    values = value(setup, weights, returns.flatten_time(part(rollout, "obs")))
    tail = value(setup, weights, part(rollout, "tail"))
    return returns.estimate(values, tail, rollout, setup.options.gamma, setup.options.gae_lambda)


def descend(
    setup: Setup[OnPolicyOptions], state: Arrays, gradients: Arrays, rates: Rates
) -> Arrays:
    return optim.descend(setup.options, state, networks(setup).grouped(gradients), rates)
