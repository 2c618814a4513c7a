"""The networks of VPG and PPO: an actor and a critic over one shared encoder."""

import numpy as np

from zoo.seam import Array, Arrays, Rates, Setup, part
from zoo.settings.options import OnPolicyOptions
from zoo.specs import networks, optim, returns
from zoo.specs.distributions import forbid


def infer(setup: Setup[OnPolicyOptions], weights: Arrays, obs: Arrays) -> Arrays:
    """The actor's head is the logits, then the mean, then any state-dependent deviation."""
    options, shapes = setup.options, setup.shapes
    features = networks.encode(weights, "encoder", obs, shapes)
    head = networks.mlp(weights, "actor", features, options.net_arch, options.activation)
    start = sum(shapes.branches)
    end = start + shapes.continuous
    outputs = {}
    if shapes.branches:
        outputs["logits"] = forbid(head[:, :start] / options.temperature, obs)
    if shapes.continuous:
        mean = head[:, start:end]
        outputs["mean"] = np.tanh(mean) if options.squash_mean else mean
        if options.state_dependent_std:
            softplus = np.logaddexp(head[:, end:], 0.0)
            outputs["std"] = np.clip(softplus, options.std_min, options.std_max)
        else:
            outputs["std"] = np.exp(weights["log_std"])[None].repeat(len(mean), axis=0)
    return outputs


def value(setup: Setup[OnPolicyOptions], weights: Arrays, obs: Arrays) -> Array:
    options = setup.options
    features = networks.encode(weights, "encoder", obs, setup.shapes)
    activation = options.critic_activation or options.activation
    return networks.mlp(weights, "critic", features, options.critic_widths, activation)[:, 0]


def estimate(setup: Setup[OnPolicyOptions], weights: Arrays, rollout: Arrays) -> Arrays:
    """Value, advantage and return of a [T, N] rollout, each [T * N]."""
    values = value(setup, weights, returns.flatten_time(part(rollout, "obs")))
    tail = value(setup, weights, part(rollout, "tail"))
    return returns.estimate(values, tail, rollout, setup.options.gamma, setup.options.gae_lambda)


def objective(setup: Setup[OnPolicyOptions], name: str) -> tuple[str, float]:
    return "loss", 1.0


def optimizer(name: str) -> str:
    """The shared encoder moves with the actor."""
    return "critic" if name.startswith("critic.") else "actor"


def descend(options: OnPolicyOptions, state: Arrays, gradients: Arrays, rates: Rates) -> Arrays:
    groups = {
        group: {name: g for name, g in gradients.items() if optimizer(name) == group}
        for group in ("actor", "critic")
    }
    return optim.descend(options, state, groups, rates)
