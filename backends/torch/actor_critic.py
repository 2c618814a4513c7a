"""What VPG and PPO share: an actor and a critic over one trunk, and an optimiser for each."""

from typing import TypeVar

import torch
from torch import Tensor, nn

from backends.torch import returns
from backends.torch.distributions import forbid
from backends.torch.engine.runtime import Tensors
from backends.torch.engine.state import trainable
from backends.torch.layers import MLP, Encoder
from backends.torch.learner import Learner
from backends.torch.memory import CELLS
from backends.torch.optim import OPTIMIZERS, Adam
from zoo.seam import Setup, part
from zoo.settings.options import OnPolicyOptions

OptionsT = TypeVar("OptionsT", bound=OnPolicyOptions)


class ActorCritic(nn.Module):
    def __init__(self, setup: Setup[OnPolicyOptions]) -> None:
        super().__init__()
        self.setup = setup
        options, shapes = setup.options, setup.shapes
        outputs = sum(shapes.branches) + shapes.continuous * (1 + options.state_dependent_std)
        self.encoder = Encoder(setup)
        features, self.memory = self.encoder.features, None
        if options.memory:
            self.memory = CELLS[options.memory](features, options.memory_size)
            features = options.memory_size
        self.actor = MLP(features, options.net_arch, outputs, options)
        self.critic = MLP(features, options.critic_widths, 1, options, options.critic_activation)
        if shapes.continuous and not options.state_dependent_std:
            self.log_std = nn.Parameter(torch.zeros(shapes.continuous))

    def trunk(self, obs: Tensors, ended: Tensor | None = None) -> tuple[Tensor, Tensors]:
        """The heads' input, and any next RNN state."""
        features = self.encoder(obs)
        if self.memory is None:
            return features, {}
        state = self.memory(features, obs["memory"], ended)
        return state[:, : self.memory.size], {"memory": state}

    def distribution(self, features: Tensor, obs: Tensors) -> Tensors:
        options, shapes = self.setup.options, self.setup.shapes
        head = self.actor(features)  # logits, then the mean, then any state-dependent std
        start = sum(shapes.branches)
        end = start + shapes.continuous
        outputs = {}
        if shapes.branches:
            outputs["logits"] = forbid(head[:, :start] / options.temperature, obs)
        if shapes.continuous:
            mean = head[:, start:end]
            outputs["mean"] = torch.tanh(mean) if options.squash_mean else mean
            if options.state_dependent_std:
                # The default threshold of 20 would be off by 2e-9 in float64.
                softplus = nn.functional.softplus(head[:, end:], threshold=40)
                outputs["std"] = softplus.clamp(options.std_min, options.std_max)
            else:
                outputs["std"] = self.log_std.exp().expand_as(mean)
        return outputs

    def forward(self, obs: Tensors) -> Tensors:
        features, state = self.trunk(obs)
        return self.distribution(features, obs) | state

    def value(self, obs: Tensors) -> Tensor:
        return self.critic(self.trunk(obs)[0])[:, 0]

    def both(self, obs: Tensors, ended: Tensor | None = None) -> tuple[Tensors, Tensor]:
        """Distribution and value in one pass. With `ended` [L, K], rows form sequences."""
        features, _ = self.trunk(obs, ended)
        return self.distribution(features, obs), self.critic(features)[:, 0]


class OnPolicyLearner(Learner[OptionsT]):
    network = ActorCritic

    @property
    def has_modes(self) -> bool:
        """Whether the network behaves differently in training and in acting."""
        return self.shapes.own is not None and self.shapes.own.has_modes

    def make_optimizers(self) -> list[Adam]:
        options = self.options
        kind = OPTIMIZERS[options.optimizer]
        eps = options.adam_eps if kind is Adam else options.rms_prop_eps
        return [
            kind("actor", trainable(self.model, "encoder", "memory", "actor", "log_std"), eps),
            kind("critic", trainable(self.model, "critic"), eps),
        ]

    @torch.no_grad()
    def advantages(self, rollout: Tensors) -> Tensors:
        return self.advantages_of(self.model.value(part(returns.samples(rollout), "obs")), rollout)

    @torch.no_grad()
    def advantages_of(self, value: Tensor, rollout: Tensors) -> Tensors:
        tail = self.model.value(part(rollout, "tail"))
        return returns.estimate(value, tail, rollout, self.options.gamma, self.options.gae_lambda)
