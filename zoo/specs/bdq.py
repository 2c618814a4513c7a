"""Branching DQN (Tavakoli et al. 2018), with N branches d.

Q_d = V + A_d - mean(A_d)
y = r + discount mean_d Q'_d(s', argmax Q_d(s'))
loss = mean(w mean_d (Q_d(s, a_d) - y)^2)

V is the state's value, A_d the advantages of branch d, Q' the target network, and w the importance
weight of prioritised replay.
"""

from functools import lru_cache

import numpy as np

from zoo.errors import OptionError
from zoo.seam import Array, Arrays, Rates, Setup, part, prefixed
from zoo.settings.algorithm_options import BDQOptions
from zoo.specs import Differentiate, optim
from zoo.specs.distributions import best, forbid, pick, split
from zoo.specs.losses import huber_error, squared_error, td_target
from zoo.specs.model import Model, Optimizer
from zoo.specs.networks import MLP, Encoder


class Branching(Model):
    def __init__(self, setup: Setup[BDQOptions]) -> None:
        options, branches = setup.options, setup.shapes.branches
        if options.branch_archs is not None and len(options.branch_archs) != len(branches):
            raise OptionError(f"branch_archs needs one list for each of {len(branches)} branches.")
        self.encoder = Encoder("encoder", setup)
        width, scale = (self.encoder.features, *options.net_arch)[-1], options.head_scale
        self.trunk = MLP("trunk", self.encoder.features, options.net_arch, None, options)
        self.state_value = None
        if options.dueling:
            self.state_value = MLP("state_value", width, options.value_arch, 1, options)
        self.advantages = [
            MLP(f"advantages.{d}", width, options.advantage_widths(d), n, options, head_scale=scale)
            for d, n in enumerate(branches)
        ]
        layers = self.encoder, self.trunk, self.state_value, *self.advantages
        # Every stream backpropagates into the trunk; scale_trunk_gradient averages over them.
        share = 1.0 / (len(branches) + options.dueling) if options.scale_trunk_gradient else 1.0
        super().__init__(
            *layers,
            optimizers={"q": Optimizer("loss", layers)},
            acting=layers,
            outputs=["q"],
            targets=layers,
            gradient_scales={self.encoder: share, self.trunk: share},
        )


networks = lru_cache(Branching)


def advantages(setup: Setup[BDQOptions], weights: Arrays, obs: Arrays) -> tuple[Array, list[Array]]:
    """The trunk's output, and A_d [B, size] for each branch."""
    model = networks(setup)
    trunk = model.trunk(weights, model.encoder(weights, obs))
    return trunk, [stream(weights, trunk) for stream in model.advantages]


def q_values(setup: Setup[BDQOptions], weights: Arrays, obs: Arrays) -> Array:
    """The branches side by side, unmasked: [B, sum(branches)]."""
    trunk, branches = advantages(setup, weights, obs)
    if (state_value := networks(setup).state_value) is None:
        return np.concatenate(branches, axis=1)
    v = state_value(weights, trunk)
    return np.concatenate([v + a - a.mean(axis=1, keepdims=True) for a in branches], axis=1)


def chosen(q: Array, action: Array, branches: tuple[int, ...]) -> list[Array]:
    """Q_d(s, a_d) [B] for each branch."""
    return [pick(q_d, action[:, d]) for d, q_d in enumerate(split(q, branches))]


def infer(setup: Setup[BDQOptions], weights: Arrays, obs: Arrays) -> Arrays:
    return {"q": forbid(q_values(setup, weights, obs), obs)}


def value(setup: Setup[BDQOptions], weights: Arrays, obs: Arrays) -> Array:
    q = infer(setup, weights, obs)["q"]
    return np.mean([q_d.max(axis=1) for q_d in split(q, setup.shapes.branches)], axis=0)


def targets(setup: Setup[BDQOptions], state: Arrays, batch: Arrays) -> Arrays:
    next_obs, branches = part(batch, "next"), setup.shapes.branches
    target = part(state, "target")
    greedy = best(
        infer(setup, state if setup.options.double_q else target, next_obs)["q"], branches
    )
    next_q = chosen(q_values(setup, target, next_obs), greedy, branches)
    return {"y": td_target(batch["reward"], batch["discount"], np.mean(next_q, axis=0))}


def losses(
    setup: Setup[BDQOptions], weights: Arrays, batch: Arrays, targets: Arrays, rates: Rates
) -> Arrays:
    y, branches = targets["y"], setup.shapes.branches
    q = chosen(q_values(setup, weights, part(batch, "obs")), batch["discrete"], branches)
    error = huber_error if setup.options.huber else squared_error
    return {
        "loss": np.mean([error(q_d, y, batch["weight"]) for q_d in q]),
        "q": np.mean(q),
        "td_error": np.sum([np.abs(q_d - y) for q_d in q], axis=0),
    }


def step(
    setup: Setup[BDQOptions],
    state: Arrays,
    batch: Arrays,
    rates: Rates,
    differentiate: Differentiate,
) -> Arrays:
    if batch["copy_target"] and setup.options.tau < 1:
        state = optim.polyak(state, setup.options.target_step)
    elif batch["copy_target"]:
        state = state | prefixed("target", {name: state[name] for name in part(state, "target")})
    return optim.descend(setup.options, state, {"q": differentiate(state)}, rates)
