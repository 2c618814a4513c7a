"""VPG: the actor-critic policy gradient with GAE (Schulman et al. 2016).

One gradient step per rollout on

    -mean(log pi(a|s) A) - ent_coef mean(H) + vf_coef mean((V - return)^2)
"""

import numpy as np

from zoo.seam import Arrays, Rates, Setup, part
from zoo.settings.options import OnPolicyOptions
from zoo.specs import Differentiate, distributions, returns
from zoo.specs.actor_critic import descend, estimate, infer, networks, value
from zoo.specs.losses import check_per_sample, squared_error

__all__ = ["estimate", "infer", "losses", "networks", "step", "targets", "value"]


def targets(setup: Setup[OnPolicyOptions], state: Arrays, batch: Arrays) -> Arrays:
    return estimate(setup, state, batch)


def losses(
    setup: Setup[OnPolicyOptions], weights: Arrays, batch: Arrays, targets: Arrays, rates: Rates
) -> Arrays:
    options, branches = setup.options, setup.shapes.branches
    obs = returns.flatten_time(part(batch, "obs"))
    action = returns.flatten_time({k: batch[k] for k in ("discrete", "continuous") if k in batch})
    advantage = targets["advantage"]
    if options.normalize_advantage:
        advantage = returns.standardize(advantage)

    outputs = infer(setup, weights, obs)
    log_prob = distributions.log_prob(outputs, action, branches)
    check_per_sample(log_prob, advantage)
    policy_loss = -np.mean(log_prob * advantage)
    value_loss = squared_error(value(setup, weights, obs), targets["return"])
    entropy = np.mean(distributions.entropy(outputs, branches))
    return {
        "loss": policy_loss - options.ent_coef * entropy + options.vf_coef * value_loss,
        "policy_loss": policy_loss,
        "value_loss": value_loss,
        "entropy": entropy,
    }


def step(
    setup: Setup[OnPolicyOptions],
    state: Arrays,
    batch: Arrays,
    rates: Rates,
    differentiate: Differentiate,
) -> Arrays:
    return descend(setup, state, differentiate(state), rates)
