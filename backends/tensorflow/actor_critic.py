"""What VPG and PPO share: an actor and a critic over one trunk, and an optimiser for each."""

from typing import TypeVar

import keras
import tensorflow as tf

from backends.tensorflow import returns
from backends.tensorflow.distributions import forbid
from backends.tensorflow.engine.own import no_gradient
from backends.tensorflow.engine.runtime import Tensor, Tensors
from backends.tensorflow.engine.state import trainable
from backends.tensorflow.layers import MLP, Encoder
from backends.tensorflow.learner import Learner
from backends.tensorflow.memory import CELLS
from backends.tensorflow.optim import OPTIMIZERS, Adam
from zoo.seam import Setup, part
from zoo.settings.options import OnPolicyOptions

OptionsT = TypeVar("OptionsT", bound=OnPolicyOptions)


class ActorCritic(keras.Model):
    def __init__(self, setup: Setup[OnPolicyOptions]) -> None:
        super().__init__(dtype=setup.options.dtype)
        self.setup = setup
        options, shapes = setup.options, setup.shapes
        outputs = sum(shapes.branches) + shapes.continuous * (1 + options.state_dependent_std)
        self.encoder = Encoder(setup)
        features, self.memory = self.encoder.features, None
        if options.memory:
            self.memory = CELLS[options.memory](features, options.memory_size, options.dtype)
            features = options.memory_size
        self.actor = MLP(features, options.net_arch, outputs, options)
        self.critic = MLP(features, options.critic_widths, 1, options, options.critic_activation)
        if shapes.continuous and not options.state_dependent_std:
            self.log_std = self.add_weight(shape=[shapes.continuous], initializer="zeros")
        self.built = True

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
            outputs["mean"] = tf.tanh(mean) if options.squash_mean else mean
            if options.state_dependent_std:
                softplus = tf.nn.softplus(head[:, end:])
                outputs["std"] = tf.clip_by_value(softplus, options.std_min, options.std_max)
            else:
                outputs["std"] = tf.broadcast_to(tf.exp(self.log_std.value), tf.shape(mean))
        return outputs

    def call(self, obs: Tensors) -> Tensors:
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

    @no_gradient()
    def advantages(self, rollout: Tensors) -> Tensors:
        return self.advantages_of(self.model.value(part(returns.samples(rollout), "obs")), rollout)

    def advantages_of(self, value: Tensor, rollout: Tensors) -> Tensors:
        tail = self.model.value(part(rollout, "tail"))
        return returns.estimate(value, tail, rollout, self.options.gamma, self.options.gae_lambda)
