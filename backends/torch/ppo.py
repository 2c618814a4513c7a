"""PPO: epochs of minibatches on -mean(min(rho A, clip(rho, 1 - e, 1 + e) A)), value and entropy."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from backends.torch import distributions, optim, returns
from backends.torch.actor_critic import OnPolicyLearner
from backends.torch.engine.loops import minibatches
from backends.torch.learner import Tensors, average, detached
from backends.torch.losses import check_per_sample, squared_error
from zoo.seam import part

if TYPE_CHECKING:
    from zoo.settings.algorithm_options import PPOOptions  # noqa: F401


class PPO(OnPolicyLearner["PPOOptions"]):
    extra_keys = ("log_prob", "order")
    extra_rates = ("clip_range",)
    compiled_steps = ("train_step", "advantages")

    def evaluate(self, batch: Tensors) -> tuple[Tensors, Tensor]:
        """The distribution and the value. With memory, the rows are sequences, time first."""
        ended = None
        if self.options.memory:
            ended = batch["ended"].reshape(self.options.sequence_steps, -1)
        return self.model.both(part(batch, "obs"), ended)

    def acting_log_prob(self, batch: Tensors) -> Tensor:
        with torch.no_grad():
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
            log_prob = log_prob + (acting - log_prob).detach()
        check_per_sample(log_prob, batch["log_prob"], advantage)
        log_rho = log_prob - batch["log_prob"]
        rho = log_rho.exp()
        clipped = rho.clamp(1 - e, 1 + e)
        policy_loss = -torch.minimum(rho * advantage, clipped * advantage).mean()

        if (limit := options.clip_range_vf) is not None:
            value = batch["value"] + (value - batch["value"]).clamp(-limit, limit)
        value_loss = squared_error(value, batch["return"])
        entropy = distributions.entropy(outputs, branches).mean()
        return {
            "loss": policy_loss - options.ent_coef * entropy + options.vf_coef * value_loss,
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "kl": (rho - 1 - log_rho).mean(),
            "clip_fraction": ((rho - 1).abs() > e).to(rho.dtype).mean(),
        }

    def loss_gradients(self, batch: Tensors, rates: Tensors) -> tuple[Tensors, Tensors]:
        metrics = self.losses(batch, rates["clip_range"])
        return detached(metrics), optim.differentiate(metrics["loss"], self.trained)

    def within_kl(self, metrics: Tensors) -> Tensor | bool:
        return self.options.target_kl is None or metrics["kl"] <= 1.5 * self.options.target_kl

    def train_step(self, batch: Tensors, rates: Tensors) -> Tensors:
        metrics, gradients = self.loss_gradients(batch, rates)
        return self.descend(metrics, gradients, rates)

    def descend(self, metrics: Tensors, gradients: Tensors, rates: Tensors) -> Tensors:
        optimizers, allowed = list(self.optimizers.values()), self.within_kl(metrics)
        norm = optim.descend(self.options, optimizers, metrics["loss"], gradients, rates, allowed)
        return metrics | {"grad_norm": norm}

    def train(self, batches: Tensors, rates: Tensors) -> Tensors:
        samples = returns.samples(batches) | self.advantages(batches)
        unexplained = samples["advantage"].var(correction=0)
        explained = 1 - unexplained / (samples["return"].var(correction=0) + 1e-8)
        cuts = self.options.minibatches(len(samples["value"]))
        steps = []
        for epoch, order in enumerate(batches["order"]):
            if self.options.reestimates(epoch):
                samples |= self.advantages(batches) | {"value": samples["value"]}
            for minibatch in minibatches(samples, order, cuts):
                steps.append(self.train_step(minibatch, rates))
                if not self.within_kl(steps[-1]):
                    return average(steps) | {"explained_variance": explained}
        return average(steps) | {"explained_variance": explained}
