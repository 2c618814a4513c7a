"""PPO (Schulman et al. 2017): epochs of shuffled minibatches on

    -mean(min(rho A, clip(rho, 1 - e, 1 + e) A)) - ent_coef mean(H) + vf_coef mean((V - return)^2)

where rho = pi(a|s) / pi_old(a|s) is one ratio per sample, and pi_old is the policy that acted.
With memory, a minibatch's rows are whole sequences, time-major.
"""

from collections.abc import Callable, Iterator

import numpy as np

from zoo.seam import Array, Arrays, Rates, Setup, part
from zoo.settings.algorithm_options import PPOOptions
from zoo.specs import Differentiate, distributions, returns
from zoo.specs.actor_critic import both, descend, estimate, infer, networks, value
from zoo.specs.losses import check_per_sample, squared_error

__all__ = ["estimate", "infer", "losses", "networks", "step", "targets", "value"]


def minibatches(
    setup: Setup[PPOOptions], rollout: Arrays, estimate_now: Callable[[], Arrays]
) -> Iterator[Arrays]:
    """An update's minibatches in order. GAE runs on the rollout before any shuffle."""
    per_sample: tuple[str, ...] = ("obs.", "discrete", "continuous", "log_prob")
    if setup.options.memory:
        per_sample += ("ended",)
    samples = returns.flatten_time({k: v for k, v in rollout.items() if k.startswith(per_sample)})
    for epoch, order in enumerate(rollout["order"]):
        if epoch == 0:
            samples |= estimate_now()
        elif setup.options.reestimates(epoch):  # value clipping keeps using the first estimate
            samples |= {key: x for key, x in estimate_now().items() if key != "value"}
        for rows in setup.options.minibatches(len(order)):
            yield {key: array[order[rows]] for key, array in samples.items()}


def explained_variance(estimates: Arrays) -> Array:
    """1 - Var(return - V) / Var(return)."""
    return 1.0 - estimates["advantage"].var() / (estimates["return"].var() + 1e-8)


def targets(setup: Setup[PPOOptions], state: Arrays, batch: Arrays) -> Arrays:
    advantage = batch["advantage"]
    if setup.options.normalize_advantage:
        advantage = returns.standardize(advantage)
    return {"advantage": advantage, "return": batch["return"]}


def losses(
    setup: Setup[PPOOptions], weights: Arrays, batch: Arrays, targets: Arrays, rates: Rates
) -> Arrays:
    options, branches = setup.options, setup.shapes.branches
    obs, advantage, e = part(batch, "obs"), targets["advantage"], rates["clip_range"]

    ended = batch["ended"].reshape(options.sequence_steps, -1) if options.memory else None
    outputs, values = both(setup, weights, obs, ended)
    log_prob = distributions.log_prob(outputs, batch, branches)
    check_per_sample(log_prob, batch["log_prob"], advantage)
    log_rho = log_prob - batch["log_prob"]
    rho = np.exp(log_rho)
    policy_loss = -np.mean(np.minimum(rho * advantage, np.clip(rho, 1 - e, 1 + e) * advantage))

    if (limit := options.clip_range_vf) is not None:
        values = batch["value"] + np.clip(values - batch["value"], -limit, limit)
    value_loss = squared_error(values, targets["return"])
    entropy = np.mean(distributions.entropy(outputs, branches))
    return {
        "loss": policy_loss - options.ent_coef * entropy + options.vf_coef * value_loss,
        "policy_loss": policy_loss,
        "value_loss": value_loss,
        "entropy": entropy,
        "kl": np.mean(rho - 1 - log_rho),
        "clip_fraction": np.mean(np.abs(rho - 1) > e, dtype=rho.dtype),
    }


def stops(options: PPOOptions, kl: Array) -> bool:
    """Whether target_kl stops the update early, before this minibatch's gradient step."""
    return options.target_kl is not None and bool(kl > 1.5 * options.target_kl)


def step(
    setup: Setup[PPOOptions],
    state: Arrays,
    batch: Arrays,
    rates: Rates,
    differentiate: Differentiate,
) -> Arrays:
    if stops(setup.options, losses(setup, state, batch, targets(setup, state, batch), rates)["kl"]):
        return state
    return descend(setup, state, differentiate(state), rates)
