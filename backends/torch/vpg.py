"""VPG: one step per rollout on a policy, entropy and value loss.

loss = -mean(log pi A) - ent_coef mean(H) + vf_coef mean((V - return)^2)
"""

from backends.torch import distributions, optim, returns
from backends.torch.actor_critic import OnPolicyLearner
from backends.torch.engine.runtime import Tensors
from backends.torch.learner import detached
from backends.torch.losses import check_per_sample, squared_error
from zoo.seam import part
from zoo.settings.options import OnPolicyOptions


class VPG(OnPolicyLearner[OnPolicyOptions]):
    def losses(self, rollout: Tensors) -> Tensors:
        options, branches = self.options, self.shapes.branches
        batch = returns.samples(rollout)
        targets = self.advantages(rollout) if self.has_modes else None  # before batch norm updates
        outputs, value = self.model.both(part(batch, "obs"), rollout["ended"])
        targets = targets or self.advantages_of(value, rollout)
        advantage = targets["advantage"]
        if options.normalize_advantage:
            advantage = returns.standardize(advantage)

        log_prob = distributions.log_prob(outputs, batch, branches)
        check_per_sample(log_prob, advantage)
        policy_loss = -(log_prob * advantage).mean()
        value_loss = squared_error(value, targets["return"])
        entropy = distributions.entropy(outputs, branches).mean()
        return {
            "loss": policy_loss - options.ent_coef * entropy + options.vf_coef * value_loss,
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
        }

    def loss_gradients(self, batch: Tensors, rates: Tensors) -> tuple[Tensors, Tensors]:
        metrics = self.losses(batch)
        return detached(metrics), optim.differentiate(metrics["loss"], self.trained)

    def train_step(self, batch: Tensors, rates: Tensors) -> Tensors:
        metrics, gradients = self.loss_gradients(batch, rates)
        optimizers = list(self.optimizers.values())
        norm = optim.descend(self.options, optimizers, metrics["loss"], gradients, rates)
        return metrics | {"grad_norm": norm}

    def train(self, batches: Tensors, rates: Tensors) -> Tensors:
        return self.train_step(batches, rates)
