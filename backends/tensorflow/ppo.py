"""PPO: epochs of minibatches on -mean(min(rho A, clip(rho, 1 - e, 1 + e) A)), value and entropy."""

from __future__ import annotations

from typing import TYPE_CHECKING

import tensorflow as tf

from backends.tensorflow import distributions, optim, returns
from backends.tensorflow.actor_critic import OnPolicyLearner
from backends.tensorflow.engine.loops import Minibatches
from backends.tensorflow.engine.own import no_gradient
from backends.tensorflow.learner import Tensor, Tensors, control_flow
from backends.tensorflow.losses import check_per_sample, squared_error
from zoo.seam import part

if TYPE_CHECKING:
    from zoo.settings.algorithm_options import PPOOptions  # noqa: F401


class PPO(OnPolicyLearner["PPOOptions"]):
    metrics = ("loss", "policy_loss", "value_loss", "entropy", "kl", "clip_fraction", "grad_norm")
    loops_over_minibatches = True
    extra_keys = ("log_prob", "order")
    extra_rates = ("clip_range",)

    def evaluate(self, batch: Tensors) -> tuple[Tensors, Tensor]:
        """The distribution and the value. With memory, the rows are sequences, time first."""
        ended = None
        if self.options.memory:
            ended = tf.reshape(batch["ended"], [self.options.sequence_steps, -1])
        return self.model.both(part(batch, "obs"), ended)

    def acting_log_prob(self, batch: Tensors) -> Tensor:
        with no_gradient():
            outputs, _ = self.evaluate(batch)
            return distributions.log_prob(outputs, batch, self.shapes.branches)

    def losses(self, batch: Tensors, e: Tensor) -> Tensors:
        options, branches = self.options, self.shapes.branches
        acting = self.acting_log_prob(batch) if self.has_modes else None
        outputs, value = self.evaluate(batch)
        advantage = batch["advantage"]
        if options.normalize_advantage:
            advantage = returns.standardize(advantage)

        log_prob = distributions.log_prob(outputs, batch, branches)
        if acting is not None:  # use the acting policy's ratio, without dropout noise
            log_prob = log_prob + tf.stop_gradient(acting - log_prob)
        check_per_sample(log_prob, batch["log_prob"], advantage)
        log_rho = log_prob - batch["log_prob"]
        rho = tf.exp(log_rho)
        clipped = tf.clip_by_value(rho, 1 - e, 1 + e)
        policy_loss = -tf.reduce_mean(tf.minimum(rho * advantage, clipped * advantage))

        if (limit := options.clip_range_vf) is not None:
            value = batch["value"] + tf.clip_by_value(value - batch["value"], -limit, limit)
        value_loss = squared_error(value, batch["return"])
        entropy = tf.reduce_mean(distributions.entropy(outputs, branches))
        return {
            "loss": policy_loss - options.ent_coef * entropy + options.vf_coef * value_loss,
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "kl": tf.reduce_mean(rho - 1 - log_rho),
            "clip_fraction": tf.reduce_mean(tf.cast(tf.abs(rho - 1) > e, rho.dtype)),
        }

    def loss_gradients(self, batch: Tensors, rates: Tensors) -> tuple[Tensors, Tensors]:
        with tf.GradientTape() as tape:
            metrics = self.losses(batch, rates["clip_range"])
        return metrics, optim.differentiate(tape, metrics["loss"], self.trained)

    def within_kl(self, metrics: Tensors) -> Tensor | bool:
        return self.options.target_kl is None or metrics["kl"] <= 1.5 * self.options.target_kl

    def train_step(self, batch: Tensors, rates: Tensors) -> Tensors:
        metrics, gradients = self.loss_gradients(batch, rates)
        return self.descend(metrics, gradients, rates)

    def descend(self, metrics: Tensors, gradients: Tensors, rates: Tensors) -> Tensors:
        optimizers, allowed = list(self.optimizers.values()), self.within_kl(metrics)
        norm = optim.descend(self.options, optimizers, metrics["loss"], gradients, rates, allowed)
        return metrics | {"grad_norm": norm}

    @control_flow
    def train(self, batches: Tensors, rates: Tensors) -> Tensors:
        samples = returns.samples(batches) | self.advantages(batches)
        unexplained = tf.math.reduce_variance(samples["advantage"])
        explained = 1 - unexplained / (tf.math.reduce_variance(samples["return"]) + 1e-8)
        epochs, rows = batches["order"].shape
        minibatches = Minibatches(batches["order"], self.options.minibatches(rows))
        total, steps, going = tf.zeros(len(self.metrics), self.runtime.dtype), 0, True
        for epoch in tf.range(epochs):
            if self.options.reestimates(epoch):
                samples = samples | self.advantages(batches) | {"value": samples["value"]}
            index = tf.constant(0)
            while (index < minibatches.count) & going:
                losses, gradients = minibatches.apply(
                    self.loss_gradients, samples, epoch, index, rates
                )
                metrics = self.descend(losses, gradients, rates)
                total, steps, index = total + self.stacked(metrics), steps + 1, index + 1
                going = self.within_kl(metrics)
        return self.average(total, steps) | {"explained_variance": explained}
