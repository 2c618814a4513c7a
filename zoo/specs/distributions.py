"""The policy's distribution: independent categorical branches times a diagonal Gaussian.

Outputs hold logits [B, sum(branches)], in which a forbidden action is -inf, and mean, std [B, D].
"""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from zoo.seam import Array, Arrays

LOG_SQRT_2PI = 0.5 * math.log(2.0 * math.pi)


def split(scores: Array, branches: Sequence[int]) -> list[Array]:
    """[B, sum(branches)] -> one [B, size] per branch. Branches are never padded."""
    ends = accumulate(branches)
    return [scores[:, end - size : end] for size, end in zip(branches, ends, strict=True)]


def forbid(scores: Array, obs: Arrays) -> Array:
    """Set the scores of masked actions to -inf."""
    return np.where(obs["mask"], scores, -np.inf) if "mask" in obs else scores


def best(scores: Array, branches: Sequence[int]) -> Array:
    """Each branch's first argmax: [B, len(branches)]."""
    if len(branches) == 1:
        return scores.argmax(axis=1)[:, None]
    return np.stack([branch.argmax(axis=1) for branch in split(scores, branches)], axis=1)


def pick(scores: Array, index: Array) -> Array:
    """scores[b, index[b]]."""
    return np.take_along_axis(scores, index[:, None], axis=1)[:, 0]


def log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def log_prob(outputs: Arrays, action: Arrays, branches: Sequence[int]) -> Array:
    """The joint log-probability [B]: one per sample, summed over action dimensions."""
    terms = []
    if "logits" in outputs:
        for index, logits in enumerate(split(outputs["logits"], branches)):
            terms.append(pick(log_softmax(logits), action["discrete"][:, index]))
    if "mean" in outputs:
        z = (action["continuous"] - outputs["mean"]) / outputs["std"]
        terms.append((-0.5 * z**2 - np.log(outputs["std"]) - LOG_SQRT_2PI).sum(axis=1))
    return np.sum(terms, axis=0)


def entropy(outputs: Arrays, branches: Sequence[int]) -> Array:
    """The joint entropy [B], with 0 log 0 = 0."""
    terms = []
    if "logits" in outputs:
        for logits in split(outputs["logits"], branches):
            log_p = log_softmax(logits)
            terms.append(-(np.exp(log_p) * np.where(np.isneginf(log_p), 0.0, log_p)).sum(axis=1))
    if "mean" in outputs:
        terms.append((0.5 + LOG_SQRT_2PI + np.log(outputs["std"])).sum(axis=1))
    return np.sum(terms, axis=0)


def squashed_sample(outputs: Arrays, noise: Array) -> tuple[Array, Array]:
    """a = tanh(mean + std noise) [B, D], and the log-density [B] of a, which is in [-1, 1].

    log(1 - tanh(u)^2) = 2 (log 2 - u - softplus(-2u)), which stays finite where tanh is 1.
    """
    u = outputs["mean"] + outputs["std"] * noise
    gaussian = -0.5 * noise**2 - np.log(outputs["std"]) - LOG_SQRT_2PI
    squashing = 2.0 * (math.log(2.0) - u - np.logaddexp(0.0, -2.0 * u))
    return np.tanh(u), (gaussian - squashing).sum(axis=1)
