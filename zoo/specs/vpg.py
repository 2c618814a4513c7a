"""VPG: the actor-critic policy gradient with GAE (Schulman et al. 2016).

One gradient step per rollout on

    -mean(log pi(a|s) A) - ent_coef mean(H) + vf_coef mean((V - return)^2)

With memory, each environment's part of the rollout is one sequence.
"""

import numpy as np

from zoo.seam import Arrays, Rates, Setup, part
from zoo.settings.options import OnPolicyOptions
from zoo.specs import Differentiate, distributions, returns
from zoo.specs.actor_critic import both, descend, estimate, infer, networks, value
from zoo.specs.losses import check_per_sample, squared_error

__all__ = ["estimate", "infer", "losses", "networks", "step", "targets", "value"]


def targets(setup: Setup[OnPolicyOptions], state: Arrays, batch: Arrays) -> Arrays:
    _, values = both(setup, state, returns.flatten_time(part(batch, "obs")), batch["ended"])
    tail = value(setup, state, part(batch, "tail"))
    return returns.estimate(values, tail, batch, setup.options.gamma, setup.options.gae_lambda)


def losses(
    setup: Setup[OnPolicyOptions], weights: Arrays, batch: Arrays, targets: Arrays, rates: Rates
) -> Arrays:
    options, branches = setup.options, setup.shapes.branches
    obs = returns.flatten_time(part(batch, "obs"))
    action = returns.flatten_time({k: batch[k] for k in ("discrete", "continuous") if k in batch})
    advantage = targets["advantage"]
    if options.normalize_advantage:
        advantage = returns.standardize(advantage)

    outputs, values = both(setup, weights, obs, batch["ended"])
    log_prob = distributions.log_prob(outputs, action, branches)
    check_per_sample(log_prob, advantage)
    policy_loss = -np.mean(log_prob * advantage)
    value_loss = squared_error(values, targets["return"])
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
