"""Clipping, Adam, RMSprop and Polyak averaging, over the canonical state."""

from collections.abc import Iterable

import numpy as np

from zoo.seam import Array, Arrays
from zoo.settings.options import OnPolicyOptions, Options

BETA1, BETA2 = 0.9, 0.999
RMS_ALPHA = 0.99


def norm(gradients: Iterable[Array]) -> Array:
    return np.sqrt(sum(np.sum(gradient**2) for gradient in gradients))


def clip(gradients: Arrays, max_norm: float) -> Arrays:
    """Scale all by min(1, c / (norm + 1e-6))."""
    scale = min(1.0, max_norm / (float(norm(gradients.values())) + 1e-6))
    return {name: gradient * scale for name, gradient in gradients.items()}


def adam(
    w: Array,
    g: Array,
    m: Array,
    v: Array,
    t: int,
    rate: float,
    eps: float,
    decay: float = 0.0,
    beta1: float = BETA1,
) -> list[Array]:
    """Kingma and Ba 2015, algorithm 1, at step t >= 1. Returns the new w, m and v.

    Weight decay is decoupled (Loshchilov and Hutter 2019): it never enters m or v.
    """
    w = w * (1.0 - rate * decay)
    m = beta1 * m + (1.0 - beta1) * g
    v = BETA2 * v + (1.0 - BETA2) * g**2
    m_hat, v_hat = m / (1.0 - beta1**t), v / (1.0 - BETA2**t)
    return [w - rate * m_hat / (np.sqrt(v_hat) + eps), m, v]


def rmsprop(
    w: Array, g: Array, m: Array, v: Array, t: int, rate: float, options: OnPolicyOptions
) -> list[Array]:
    """RMSprop. TensorFlow 1's variant has eps inside the root, and starts v at 1.

    The stored v starts at 0 in both, so alpha^t is added for what remains of that initial 1.
    """
    v, eps = RMS_ALPHA * v + (1.0 - RMS_ALPHA) * g**2, options.rms_prop_eps
    as_in_tf = options.optimizer == "rmsprop_tf"
    divisor = np.sqrt(v + RMS_ALPHA**t + eps) if as_in_tf else np.sqrt(v) + eps
    return [w * (1.0 - rate * options.weight_decay) - rate * g / divisor, m, v]


def descend(
    options: Options,
    state: Arrays,
    groups: dict[str, Arrays],
    rates: dict[str, float],
    beta1: float = BETA1,
) -> Arrays:
    """Clip one loss's gradients, grouped by optimiser, and take a step with each."""
    gradients = {name: g for group in groups.values() for name, g in group.items()}
    if options.max_grad_norm is not None:
        together = {
            "global": [gradients],
            "network": list(groups.values()),
            "tensor": [{name: g} for name, g in gradients.items()],
        }[options.grad_clip]
        gradients = {
            k: g for some in together for k, g in clip(some, options.max_grad_norm).items()
        }
    new, eps, decay = dict(state), options.adam_eps, options.weight_decay
    for optimizer, group in groups.items():
        t = int(state[f"adam.count.{optimizer}"]) + 1
        new[f"adam.count.{optimizer}"] = np.array(t)
        for name in group:
            keys = name, f"adam.m.{name}", f"adam.v.{name}"
            w, m, v = (state[key] for key in keys)
            if isinstance(options, OnPolicyOptions) and options.optimizer != "adam":
                moved = rmsprop(w, gradients[name], m, v, t, rates[optimizer], options)
            else:
                moved = adam(w, gradients[name], m, v, t, rates[optimizer], eps, decay, beta1)
            new.update(zip(keys, moved, strict=True))
    return new


def polyak(state: Arrays, tau: float) -> Arrays:
    """target += tau (online - target), for weights and batch-norm statistics alike."""
    moved = {
        key: target + tau * (state[key.removeprefix("target.")] - target)
        for key, target in state.items()
        if key.startswith("target.")
    }
    return state | moved
