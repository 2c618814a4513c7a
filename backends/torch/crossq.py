"""CrossQ: SAC with batch renormalisation in place of target networks, and a delayed actor."""

import torch
from torch import Tensor, nn

from backends.torch import optim, sac
from backends.torch.engine.runtime import Tensors
from backends.torch.layers import Encoder
from backends.torch.renorm import RenormMLP
from zoo.seam import Setup, part
from zoo.settings.algorithm_options import CrossQOptions


class Actor(sac.Actor):
    body = RenormMLP


class Critic(nn.Module):
    def __init__(self, setup: Setup[CrossQOptions]) -> None:
        super().__init__()
        options, self.encoder = setup.options, Encoder(setup)
        inputs = self.encoder.features + setup.shapes.continuous
        self.mlp = RenormMLP(inputs, options.critic_widths, 1, options)

    def forward(self, obs: Tensors, action: Tensor, training: bool = False) -> Tensor:
        return self.mlp(torch.cat([self.encoder(obs), action], dim=1), training)[:, 0]


class ActorAndCritics(sac.ActorAndCritics):
    actor_type, critic_type = Actor, Critic


class CrossQ(sac.SAC):
    network = ActorAndCritics
    has_target = False

    def q_values(self, batch: Tensors, next_action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(s, a) and (s', a') are one batch, so both halves are normalised alike."""
        obs = {key: torch.cat([x, batch[f"next.{key}"]]) for key, x in part(batch, "obs").items()}
        action = torch.cat([batch["continuous"], next_action])
        (q1, next_q1), (q2, next_q2) = (
            critic(obs, action, training=True).chunk(2)
            for critic in (self.model.critic1, self.model.critic2)
        )
        return q1, q2, torch.minimum(next_q1, next_q2)

    def trained_policy(self, obs: Tensors) -> Tensors:
        actor = self.model.actor
        return actor.gaussian(actor.mlp(actor.encoder(obs), training=True))

    def loss_gradients(self, batch: Tensors, rates: Tensors) -> tuple[Tensors, Tensors]:
        """Restore running statistics after the critic pass, so both losses use one state."""
        statistics = {key: x for key, x in self.variables.items() if "running_" in key}
        before = {key: x.clone() for key, x in statistics.items()}
        critic_metrics, critic_gradients = self.critic_gradients(batch)
        optim.copy(statistics, before)
        actor_metrics, actor_gradients = self.actor_gradients(batch)
        return critic_metrics | actor_metrics, critic_gradients | actor_gradients

    def train_step(self, batch: Tensors, rates: Tensors) -> Tensors:
        metrics = self.critic_step(batch, rates)
        zero = torch.zeros_like(metrics["q"])
        if int(self.optimizers["critic"].count) % self.options.policy_delay == 0:
            return metrics | self.actor_step(batch, rates) | {"actor_steps": zero + 1}
        return metrics | dict.fromkeys([*self.actor_metrics, "actor_steps"], zero)
