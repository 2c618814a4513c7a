"""Generalised advantage estimation. Nothing here carries a gradient."""

import tensorflow as tf

from backends.tensorflow.engine.runtime import Tensor, Tensors


def gae(
    reward: Tensor,
    value: Tensor,
    next_value: Tensor,
    terminated: Tensor,
    ended: Tensor,
    gamma: float,
    lam: float,
) -> Tensor:
    """A_t = delta_t + gamma lambda (1 - ended_t) A_(t+1), over [T, N]."""
    delta = reward + gamma * tf.where(terminated, tf.zeros_like(value), next_value) - value
    decay = gamma * lam * tf.cast(~ended, delta.dtype)

    def advantage(next_advantage: Tensor, now: tuple[Tensor, Tensor]) -> Tensor:
        delta_t, decay_t = now
        return delta_t + decay_t * next_advantage

    return tf.scan(advantage, (delta, decay), initializer=tf.zeros_like(delta[0]), reverse=True)


def estimate(
    value: Tensor, tail_value: Tensor, rollout: Tensors, gamma: float, lam: float
) -> Tensors:
    """Value, advantage and return, each [T * N]."""
    value, tail_value = tf.stop_gradient(value), tf.stop_gradient(tail_value)
    reward, terminated, ended = rollout["reward"], rollout["terminated"], rollout["ended"]
    next_value = tf.gather(tf.concat([value, tail_value], axis=0), rollout["next_index"])
    by_time = tf.reshape(value, reward.shape)
    advantage = tf.reshape(gae(reward, by_time, next_value, terminated, ended, gamma, lam), [-1])
    advantage = tf.stop_gradient(advantage)  # stops the tape differentiating the loop
    return {"value": value, "advantage": advantage, "return": advantage + value}


def standardize(advantage: Tensor) -> Tensor:
    n = advantage.shape[0]
    if n < 2:
        return advantage
    centred = advantage - tf.reduce_mean(advantage)
    std = tf.sqrt(tf.reduce_sum(tf.square(centred)) / (n - 1))  # reduce_std divides by n
    return centred / (std + 1e-8)


def samples(rollout: Tensors) -> Tensors:
    """Observations, actions and log-probabilities: [T, N, ...] -> [T * N, ...]."""
    per_sample: tuple[str, ...] = ("obs.", "discrete", "continuous", "log_prob")
    if "obs.memory" in rollout:
        per_sample += ("ended",)
    return {
        key: tf.reshape(x, [-1, *x.shape[2:]])
        for key, x in rollout.items()
        if key.startswith(per_sample)
    }
