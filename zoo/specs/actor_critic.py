"""The networks of VPG and PPO: an actor and a critic over one shared encoder and memory."""

from functools import lru_cache

import numpy as np

from zoo.seam import Array, Arrays, Rates, Setup, part
from zoo.settings.options import OnPolicyOptions
from zoo.specs import optim, returns
from zoo.specs.distributions import forbid
from zoo.specs.layers import Parameter
from zoo.specs.memory import CELLS
from zoo.specs.model import Model, Optimizer, Output
from zoo.specs.networks import MLP, Encoder


class ActorCritic(Model):
    def __init__(self, setup: Setup[OnPolicyOptions]) -> None:
        options, shapes = setup.options, setup.shapes
        size = sum(shapes.branches) + shapes.continuous * (1 + options.state_dependent_std)
        self.encoder = Encoder("encoder", setup)
        features, scale = self.encoder.features, options.head_scale
        self.memory = None
        if options.memory:
            self.memory = CELLS[options.memory]("memory", features, options.memory_size)
            features = options.memory_size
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
        policy = [self.encoder, self.memory, self.actor, self.log_std]  # includes the shared layers
        super().__init__(
            self.encoder,
            self.memory,
            self.actor,
            self.critic,
            self.log_std,
            optimizers={
                "actor": Optimizer("loss", policy),
                "critic": Optimizer("loss", [self.critic]),
            },
            acting=policy,
            outputs=outputs,
            state_size=self.memory.state_size if self.memory else 0,
        )

    def trunk(
        self, weights: Arrays, obs: Arrays, ended: Array | None = None
    ) -> tuple[Array, Arrays]:
        """The input to both heads, and the next recurrent state if there is memory."""
        features = self.encoder(weights, obs)
        if self.memory is None:
            return features, {}
        state = self.memory(weights, features, obs["memory"], ended)
        return state[:, : self.memory.size], {"memory": state}


networks = lru_cache(ActorCritic)


def distribution(
    setup: Setup[OnPolicyOptions], weights: Arrays, features: Array, obs: Arrays
) -> Arrays:
    """The actor's output columns are the logits, then the mean, then any state-dependent std."""
    options, shapes, model = setup.options, setup.shapes, networks(setup)
    head = model.actor(weights, features)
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


def infer(setup: Setup[OnPolicyOptions], weights: Arrays, obs: Arrays) -> Arrays:
    features, state = networks(setup).trunk(weights, obs)
    return distribution(setup, weights, features, obs) | state


def value(setup: Setup[OnPolicyOptions], weights: Arrays, obs: Arrays) -> Array:
    model = networks(setup)
    return model.critic(weights, model.trunk(weights, obs)[0])[:, 0]


def both(
    setup: Setup[OnPolicyOptions], weights: Arrays, obs: Arrays, ended: Array | None
) -> tuple[Arrays, Array]:
    """The action distribution and the value for a loss, with memory unrolled along sequences."""
    model = networks(setup)
    features, _ = model.trunk(weights, obs, ended)
    return distribution(setup, weights, features, obs), model.critic(weights, features)[:, 0]


def estimate(setup: Setup[OnPolicyOptions], weights: Arrays, rollout: Arrays) -> Arrays:
    """Value, advantage and return of a [T, N] rollout, each [T * N].

    With memory, every observation (the tail's too) comes with the recurrent state from acting.
    """
    values = value(setup, weights, returns.flatten_time(part(rollout, "obs")))
    tail = value(setup, weights, part(rollout, "tail"))
    return returns.estimate(values, tail, rollout, setup.options.gamma, setup.options.gae_lambda)


def descend(
    setup: Setup[OnPolicyOptions], state: Arrays, gradients: Arrays, rates: Rates
) -> Arrays:
    return optim.descend(setup.options, state, networks(setup).grouped(gradients), rates)
