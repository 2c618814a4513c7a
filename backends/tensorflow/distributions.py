"""Independent categorical branches times a diagonal Gaussian."""

import math
from collections.abc import Sequence

import tensorflow as tf

from backends.tensorflow.engine.runtime import Tensor, Tensors

LOG_SQRT_2PI = 0.5 * math.log(2.0 * math.pi)


def split(scores: Tensor, branches: Sequence[int]) -> Sequence[Tensor]:
    """[B, sum(branches)] -> one [B, size] per branch."""
    return [scores] if len(branches) == 1 else tf.split(scores, list(branches), axis=1)


def forbid(scores: Tensor, obs: Tensors) -> Tensor:
    """Set the scores of masked actions to -inf."""
    if "mask" not in obs:
        return scores
    return tf.where(obs["mask"], scores, tf.constant(-math.inf, scores.dtype))


def pick(scores: Tensor, index: Tensor) -> Tensor:
    """scores[b, index[b]]. The gradient of tf.gather would be a scatter, which is slow."""
    chosen = index[:, None] == tf.range(scores.shape[1], dtype=index.dtype)
    return tf.reduce_sum(tf.where(chosen, scores, tf.zeros_like(scores)), axis=1)


def log_prob(outputs: Tensors, action: Tensors, branches: Sequence[int]) -> Tensor:
    """The joint log-probability [B]."""
    terms = []
    if "logits" in outputs:
        for d, logits in enumerate(split(outputs["logits"], branches)):
            terms.append(pick(tf.nn.log_softmax(logits, axis=1), action["discrete"][:, d]))
    if "mean" in outputs:
        z = (action["continuous"] - outputs["mean"]) / outputs["std"]
        density = -0.5 * tf.square(z) - tf.math.log(outputs["std"]) - LOG_SQRT_2PI
        terms.append(tf.reduce_sum(density, axis=1))
    return tf.add_n(terms)


def entropy(outputs: Tensors, branches: Sequence[int]) -> Tensor:
    """The joint entropy [B], with 0 log 0 = 0."""
    terms = []
    if "logits" in outputs:
        for logits in split(outputs["logits"], branches):
            log_p = tf.nn.log_softmax(logits, axis=1)
            finite = tf.where(tf.math.is_inf(log_p), tf.zeros_like(log_p), log_p)
            terms.append(-tf.reduce_sum(tf.exp(log_p) * finite, axis=1))
    if "mean" in outputs:
        terms.append(tf.reduce_sum(0.5 + LOG_SQRT_2PI + tf.math.log(outputs["std"]), axis=1))
    return tf.add_n(terms)


def squashed_sample(outputs: Tensors, noise: Tensor) -> tuple[Tensor, Tensor]:
    """a = tanh(mean + std noise), and its log-density [B]. Both carry a gradient."""
    u = outputs["mean"] + outputs["std"] * noise
    gaussian = -0.5 * tf.square(noise) - tf.math.log(outputs["std"]) - LOG_SQRT_2PI
    squashing = 2.0 * (math.log(2.0) - u - tf.nn.softplus(-2.0 * u))
    return tf.tanh(u), tf.reduce_sum(gaussian - squashing, axis=1)
