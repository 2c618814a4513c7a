"""SAC: twin soft Q critics, a squashed Gaussian actor and a learned temperature."""

from typing import Any

import torch
from torch import Tensor, nn

from backends.torch import optim
from backends.torch.distributions import squashed_sample
from backends.torch.engine.runtime import Tensors
from backends.torch.engine.state import trainable
from backends.torch.layers import MLP, Encoder
from backends.torch.learner import Learner, detached
from backends.torch.losses import squared_error, td_target
from backends.torch.td3 import Critic
from zoo.seam import Setup, part
from zoo.settings.algorithm_options import SoftOptions

LOG_STD_MIN, LOG_STD_MAX = -20.0, 2.0


class Actor(nn.Module):
    body: type[nn.Module] = MLP

    def __init__(self, setup: Setup[SoftOptions]) -> None:
        super().__init__()
        options, outputs = setup.options, 2 * setup.shapes.continuous
        self.encoder = Encoder(setup)
        self.mlp = self.body(self.encoder.features, options.net_arch, outputs, options)

    def forward(self, obs: Tensors) -> Tensors:
        return self.gaussian(self.mlp(self.encoder(obs)))

    def gaussian(self, head: Tensor) -> Tensors:
        mean, log_std = head.chunk(2, dim=1)
        return {"mean": mean, "std": log_std.clamp(LOG_STD_MIN, LOG_STD_MAX).exp()}


class Critics(nn.Module):
    critic_type: type[nn.Module] = Critic

    def __init__(self, setup: Setup[SoftOptions]) -> None:
        super().__init__()
        self.critic1, self.critic2 = self.critic_type(setup), self.critic_type(setup)

    def least_q(self, obs: Tensors, action: Tensor) -> Tensor:
        return torch.minimum(self.critic1(obs, action), self.critic2(obs, action))


class ActorAndCritics(Critics):
    actor_type = Actor

    def __init__(self, setup: Setup[SoftOptions]) -> None:
        super().__init__(setup)
        self.actor = self.actor_type(setup)
        if setup.options.ent_coef == "auto":
            self.log_alpha = nn.Parameter(torch.zeros(1))

    def forward(self, obs: Tensors) -> Tensors:
        return self.actor(obs)

    def value(self, obs: Tensors) -> Tensor:
        return self.least_q(obs, torch.tanh(self.actor(obs)["mean"]))


class SAC(Learner[Any]):
    network = ActorAndCritics
    has_target, target_network = True, Critics
    extra_keys = ("noise", "next_noise")
    actor_metrics: tuple[str, ...] = ("actor_loss", "alpha", "entropy", "actor_grad_norm")
    compiled_steps = ("critic_step", "actor_step")

    def make_optimizers(self) -> list[optim.Adam]:
        eps, self.alpha_options = self.options.adam_eps, self.options.for_alpha()
        optimizers = [
            optim.Adam(name, trainable(self.model, name), eps, self.options.adam_beta1)
            for name in ("actor", "critic")
        ]
        if self.options.ent_coef == "auto":
            optimizers.append(optim.Adam("alpha", trainable(self.model, "log_alpha"), eps))
            self.actor_metrics += ("alpha_loss",)
        return optimizers

    def alpha(self, batch: Tensors) -> Tensor:
        """The temperature, with no gradient. A fixed one is in the batch."""
        if "alpha" not in self.optimizers:
            return batch["bonus_weight"]
        return self.model.log_alpha[0].detach().exp()

    @torch.no_grad()
    def next_action(self, batch: Tensors) -> tuple[Tensor, Tensor]:
        """a' and log pi(a'|s'), from the current actor."""
        return squashed_sample(self.model.actor(part(batch, "next")), batch["next_noise"])

    def q_values(self, batch: Tensors, next_action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Q1(s, a), Q2(s, a) and min(Q1', Q2')(s', a')."""
        obs, action = part(batch, "obs"), batch["continuous"]
        next_q = self.target.least_q(part(batch, "next"), next_action)
        return self.model.critic1(obs, action), self.model.critic2(obs, action), next_q

    def critic_losses(self, batch: Tensors, next_action: Tensor, log_prob: Tensor) -> Tensors:
        """y = r + discount (min(Q1', Q2')(s', a') - alpha log pi(a'|s'))."""
        q1, q2, next_q = self.q_values(batch, next_action)
        y = td_target(batch["reward"], batch["discount"], next_q - self.alpha(batch) * log_prob)
        weight = batch["weight"]
        return {
            "critic_loss": squared_error(q1, y, weight) + squared_error(q2, y, weight),
            "q": q1.mean(),
            "td_error": torch.maximum((q1 - y).abs(), (q2 - y).abs()),
        }

    def trained_policy(self, obs: Tensors) -> Tensors:
        return self.model.actor(obs)

    def actor_losses(self, batch: Tensors) -> Tensors:
        """mean(alpha log pi - min(Q1, Q2)), and log alpha (entropy - target_entropy)."""
        obs, alpha = part(batch, "obs"), self.alpha(batch)
        action, log_prob = squashed_sample(self.trained_policy(obs), batch["noise"])
        entropy = -log_prob.detach().mean()
        loss = (alpha * log_prob - self.model.least_q(obs, action)).mean()
        metrics = {"actor_loss": loss, "alpha": alpha, "entropy": entropy}
        if "alpha" in self.optimizers:
            wanted = self.options.wanted_entropy(self.shapes.continuous)
            metrics["alpha_loss"] = self.model.log_alpha[0] * (entropy - wanted)
        return metrics

    def critic_gradients(self, batch: Tensors) -> tuple[Tensors, Tensors]:
        metrics = self.critic_losses(batch, *self.next_action(batch))
        weights = self.optimizers["critic"].weights
        return detached(metrics), optim.differentiate(metrics["critic_loss"], weights)

    def actor_gradients(self, batch: Tensors) -> tuple[Tensors, Tensors]:
        """Neither loss has a gradient for the other's weights, so one backward pass gives both."""
        metrics = self.actor_losses(batch)
        loss, weights = metrics["actor_loss"], self.optimizers["actor"].weights
        if "alpha" in self.optimizers:
            loss, weights = loss + metrics["alpha_loss"], weights | self.optimizers["alpha"].weights
        return detached(metrics), optim.differentiate(loss, weights)

    def loss_gradients(self, batch: Tensors, rates: Tensors) -> tuple[Tensors, Tensors]:
        critic_metrics, critic_gradients = self.critic_gradients(batch)
        actor_metrics, actor_gradients = self.actor_gradients(batch)
        return critic_metrics | actor_metrics, critic_gradients | actor_gradients

    def critic_step(self, batch: Tensors, rates: Tensors) -> Tensors:
        metrics, gradients = self.critic_gradients(batch)
        adam, loss = self.optimizers["critic"], metrics["critic_loss"]
        norm = optim.descend(self.options, [adam], loss, gradients, rates)
        if self.has_target:
            optim.polyak(self.target_variables, self.variables, self.options.tau)
        return metrics | {"grad_norm": norm}

    def actor_step(self, batch: Tensors, rates: Tensors) -> Tensors:
        metrics, gradients = self.actor_gradients(batch)
        adam, loss = self.optimizers["actor"], metrics["actor_loss"]
        norm = optim.descend(self.options, [adam], loss, gradients, rates)
        if "alpha" in self.optimizers:
            optim.descend(self.alpha_options, [self.optimizers["alpha"]], loss, gradients, rates)
        return metrics | {"actor_grad_norm": norm}

    def train_step(self, batch: Tensors, rates: Tensors) -> Tensors:
        return self.critic_step(batch, rates) | self.actor_step(batch, rates)
