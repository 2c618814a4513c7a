"""TD3: twin critics fitted to a smoothed, pessimistic target, and a delayed actor."""

import torch
from torch import Tensor, nn

from backends.torch import optim
from backends.torch.engine.runtime import Tensors
from backends.torch.engine.state import trainable
from backends.torch.layers import MLP, Encoder
from backends.torch.learner import Learner, detached
from backends.torch.losses import squared_error, td_target
from zoo.seam import Setup, part
from zoo.settings.algorithm_options import TD3Options
from zoo.settings.options import OffPolicyOptions, Options


class Actor(nn.Module):
    def __init__(self, setup: Setup[Options]) -> None:
        super().__init__()
        options, shapes = setup.options, setup.shapes
        self.encoder = Encoder(setup)
        self.mlp = MLP(self.encoder.features, options.net_arch, shapes.continuous, options)

    def forward(self, obs: Tensors) -> Tensor:
        return torch.tanh(self.mlp(self.encoder(obs)))


class Critic(nn.Module):
    def __init__(self, setup: Setup[OffPolicyOptions]) -> None:
        super().__init__()
        options, shapes = setup.options, setup.shapes
        self.encoder = Encoder(setup)
        self.mlp = MLP(self.encoder.features + shapes.continuous, options.critic_widths, 1, options)

    def forward(self, obs: Tensors, action: Tensor) -> Tensor:
        return self.mlp(torch.cat([self.encoder(obs), action], dim=1))[:, 0]


class ActorAndCritics(nn.Module):
    def __init__(self, setup: Setup[TD3Options]) -> None:
        super().__init__()
        self.actor, self.critic1, self.critic2 = Actor(setup), Critic(setup), Critic(setup)

    def least_q(self, obs: Tensors, action: Tensor) -> Tensor:
        return torch.minimum(self.critic1(obs, action), self.critic2(obs, action))

    def forward(self, obs: Tensors) -> Tensors:
        return {"mean": self.actor(obs)}

    def value(self, obs: Tensors) -> Tensor:
        return self.least_q(obs, self.actor(obs))


class TD3(Learner[TD3Options]):
    network = ActorAndCritics
    has_target = True
    compiled_steps = ("critic_step", "actor_step")

    def make_optimizers(self) -> list[optim.Adam]:
        eps = self.options.adam_eps
        return [optim.Adam(name, trainable(self.model, name), eps) for name in ("actor", "critic")]

    def critic_losses(self, batch: Tensors) -> Tensors:
        """y = r + discount min(Q1', Q2')(s', a'),  a' = clip(mu'(s') + clip(noise))."""
        obs, next_obs = part(batch, "obs"), part(batch, "next")
        limit = self.options.target_noise_clip
        noise = batch["noise"].clamp(-limit, limit)
        next_action = (self.target.actor(next_obs) + noise).clamp(-1.0, 1.0)
        next_q = self.target.least_q(next_obs, next_action)
        y = td_target(batch["reward"], batch["discount"], next_q)
        q1 = self.model.critic1(obs, batch["continuous"])
        q2 = self.model.critic2(obs, batch["continuous"])
        weight = batch["weight"]
        return {
            "critic_loss": squared_error(q1, y, weight) + squared_error(q2, y, weight),
            "q": q1.mean(),
            "td_error": torch.maximum((q1 - y).abs(), (q2 - y).abs()),
        }

    def actor_loss(self, batch: Tensors) -> Tensor:
        """-mean(Q1(s, mu(s))): the gradient reaches the actor through the action."""
        obs = part(batch, "obs")
        return -self.model.critic1(obs, self.model.actor(obs)).mean()

    def critic_gradients(self, batch: Tensors) -> tuple[Tensors, Tensors]:
        metrics = self.critic_losses(batch)
        weights = self.optimizers["critic"].weights
        return detached(metrics), optim.differentiate(metrics["critic_loss"], weights)

    def actor_gradients(self, batch: Tensors) -> tuple[Tensor, Tensors]:
        loss = self.actor_loss(batch)
        return loss.detach(), optim.differentiate(loss, self.optimizers["actor"].weights)

    def loss_gradients(self, batch: Tensors, rates: Tensors) -> tuple[Tensors, Tensors]:
        metrics, critic_gradients = self.critic_gradients(batch)
        loss, actor_gradients = self.actor_gradients(batch)
        return metrics | {"actor_loss": loss}, critic_gradients | actor_gradients

    def critic_step(self, batch: Tensors, rates: Tensors) -> Tensors:
        metrics, gradients = self.critic_gradients(batch)
        adam, loss = self.optimizers["critic"], metrics["critic_loss"]
        return metrics | {"grad_norm": optim.descend(self.options, [adam], loss, gradients, rates)}

    def actor_step(self, batch: Tensors, rates: Tensors) -> Tensors:
        loss, gradients = self.actor_gradients(batch)
        norm = optim.descend(self.options, [self.optimizers["actor"]], loss, gradients, rates)
        optim.polyak(self.target_variables, self.variables, self.options.tau)
        return {"actor_loss": loss, "actor_grad_norm": norm, "actor_steps": torch.ones_like(loss)}

    def train_step(self, batch: Tensors, rates: Tensors) -> Tensors:
        metrics = self.critic_step(batch, rates)
        if int(self.optimizers["critic"].count) % self.options.policy_delay == 0:
            return metrics | self.actor_step(batch, rates)
        zero = torch.zeros_like(metrics["q"])
        return metrics | {"actor_loss": zero, "actor_grad_norm": zero, "actor_steps": zero}
