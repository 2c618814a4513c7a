"""NAF: normalised advantage functions (Gu et al. 2016).

Q(s, a) = V(s) - |L(s)^T (a - mu(s))|^2 / 2      L lower triangular, its diagonal exponentiated
loss = mean(w (Q - y)^2),  y = r + discount V'(s')
"""

from functools import lru_cache

import numpy as np

from zoo.seam import Array, Arrays, Rates, Setup, part
from zoo.settings.algorithm_options import NAFOptions
from zoo.specs import Differentiate, optim
from zoo.specs.losses import squared_error, td_target
from zoo.specs.model import Model, Optimizer
from zoo.specs.networks import MLP, Encoder


class Quadratic(Model):
    def __init__(self, setup: Setup[NAFOptions]) -> None:
        options, size = setup.options, setup.shapes.continuous
        self.encoder = Encoder("encoder", setup, options.batch_norm)
        features, outputs, scale = self.encoder.features, 1 + size + size**2, options.head_scale
        self.mlp = MLP("mlp", features, options.net_arch, outputs, options, head_scale=scale)
        layers = self.encoder, self.mlp
        super().__init__(
            *layers,
            optimizers={"q": Optimizer("loss", layers)},
            acting=layers,
            outputs=["mean"],
            targets=layers,
        )


networks = lru_cache(Quadratic)


def heads(
    setup: Setup[NAFOptions], weights: Arrays, obs: Arrays, training: bool = False
) -> tuple[Array, Array, Array]:
    """V [B], mu [B, D], and the entries [B, D * D] whose lower triangle gives L."""
    model, size = networks(setup), setup.shapes.continuous
    head = model.mlp(weights, model.encoder(weights, obs, training))
    return head[:, 0], np.tanh(head[:, 1 : 1 + size]), head[:, 1 + size :]


def advantage(mu: Array, entries: Array, action: Array) -> Array:
    """-|L^T (a - mu)|^2 / 2. exp is applied only to the diagonal: masking an inf would give NaN."""
    size = mu.shape[1]
    square = entries.reshape(-1, size, size)
    diagonal = np.exp(np.diagonal(square, axis1=1, axis2=2))
    lower = np.tril(square, -1) + diagonal[:, :, None] * np.eye(size, dtype=mu.dtype)
    return -0.5 * np.sum(np.einsum("bij,bi->bj", lower, action - mu) ** 2, axis=1)


def infer(setup: Setup[NAFOptions], weights: Arrays, obs: Arrays) -> Arrays:
    return {"mean": heads(setup, weights, obs)[1]}


def value(setup: Setup[NAFOptions], weights: Arrays, obs: Arrays) -> Array:
    return heads(setup, weights, obs)[0]


def targets(setup: Setup[NAFOptions], state: Arrays, batch: Arrays) -> Arrays:
    next_value = value(setup, part(state, "target"), part(batch, "next"))
    return {"y": td_target(batch["reward"], batch["discount"], next_value)}


def losses(
    setup: Setup[NAFOptions], weights: Arrays, batch: Arrays, targets: Arrays, rates: Rates
) -> Arrays:
    v, mu, entries = heads(setup, weights, part(batch, "obs"), training=True)
    q = v + advantage(mu, entries, batch["continuous"])
    return {
        "loss": squared_error(q, targets["y"], batch["weight"]),
        "q": np.mean(q),
        "td_error": np.abs(q - targets["y"]),
    }


def step(
    setup: Setup[NAFOptions],
    state: Arrays,
    batch: Arrays,
    rates: Rates,
    differentiate: Differentiate,
) -> Arrays:
    state = optim.descend(setup.options, state, {"q": differentiate(state)}, rates)
    state |= networks(setup).encoder.statistics_after(state, part(batch, "obs"))
    return optim.polyak(state, setup.options.tau)
