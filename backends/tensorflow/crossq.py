"""CrossQ: SAC with batch renormalisation in place of target networks, and a delayed actor."""

import keras
import tensorflow as tf

from backends.tensorflow import optim, sac
from backends.tensorflow.engine.compiler import control_flow
from backends.tensorflow.engine.runtime import Tensor, Tensors
from backends.tensorflow.layers import Encoder
from backends.tensorflow.renorm import RenormMLP
from zoo.seam import Setup, part
from zoo.settings.algorithm_options import CrossQOptions


class Actor(sac.Actor):
    body = RenormMLP


class Critic(keras.Layer):
    def __init__(self, setup: Setup[CrossQOptions]) -> None:
        super().__init__(dtype=setup.options.dtype)
        options, self.encoder = setup.options, Encoder(setup)
        inputs = self.encoder.features + setup.shapes.continuous
        self.mlp = RenormMLP(inputs, options.critic_widths, 1, options)
        self.built = True

    def call(self, obs: Tensors, action: Tensor, training: bool = False) -> Tensor:
        return self.mlp(tf.concat([self.encoder(obs), action], axis=1), training=training)[:, 0]


class ActorAndCritics(sac.ActorAndCritics):
    actor_type, critic_type = Actor, Critic


class CrossQ(sac.SAC):
    network = ActorAndCritics
    has_target = False
    metrics = (*sac.SAC.metrics, "actor_steps")

    def q_values(self, batch: Tensors, next_action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(s, a) and (s', a') are one batch, so both halves are normalised alike."""
        obs = {k: tf.concat([x, batch[f"next.{k}"]], 0) for k, x in part(batch, "obs").items()}
        action = tf.concat([batch["continuous"], next_action], 0)
        (q1, next_q1), (q2, next_q2) = (
            tf.split(critic(obs, action, training=True), 2)
            for critic in (self.model.critic1, self.model.critic2)
        )
        return q1, q2, tf.minimum(next_q1, next_q2)

    def trained_policy(self, obs: Tensors) -> Tensors:
        actor = self.model.actor
        return actor.gaussian(actor.mlp(actor.encoder(obs), training=True))

    def loss_gradients(self, batch: Tensors, rates: Tensors) -> tuple[Tensors, Tensors]:
        """Restore running statistics after the critic pass, so both losses use one state."""
        statistics = {key: x for key, x in self.variables.items() if "running_" in key}
        before = {key: tf.identity(x) for key, x in statistics.items()}
        critic_metrics, critic_gradients = self.critic_gradients(batch)
        optim.copy(statistics, before)
        actor_metrics, actor_gradients = self.actor_gradients(batch)
        return critic_metrics | actor_metrics, critic_gradients | actor_gradients

    @control_flow
    def train_step(self, batch: Tensors, rates: Tensors) -> Tensors:
        metrics = self.critic_step(batch, rates)
        zero = tf.zeros_like(metrics["q"])
        if self.optimizers["critic"].count % self.options.policy_delay == 0:
            return metrics | self.actor_step(batch, rates) | {"actor_steps": zero + 1}
        return metrics | dict.fromkeys([*self.actor_metrics, "actor_steps"], zero)
