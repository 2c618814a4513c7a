"""TD3: twin critics fitted to a smoothed, pessimistic target, and a delayed actor."""

import keras
import tensorflow as tf

from backends.tensorflow import optim
from backends.tensorflow.engine.compiler import control_flow
from backends.tensorflow.engine.runtime import Tensor, Tensors
from backends.tensorflow.engine.state import trainable
from backends.tensorflow.layers import MLP, Encoder
from backends.tensorflow.learner import Learner
from backends.tensorflow.losses import squared_error, td_target
from zoo.seam import Setup, part
from zoo.settings.algorithm_options import TD3Options
from zoo.settings.options import OffPolicyOptions, Options


class Actor(keras.Layer):
    def __init__(self, setup: Setup[Options]) -> None:
        super().__init__(dtype=setup.options.dtype)
        options, shapes = setup.options, setup.shapes
        self.encoder = Encoder(setup)
        self.mlp = MLP(self.encoder.features, options.net_arch, shapes.continuous, options)
        self.built = True

    def call(self, obs: Tensors) -> Tensor:
        return tf.tanh(self.mlp(self.encoder(obs)))


class Critic(keras.Layer):
    def __init__(self, setup: Setup[OffPolicyOptions]) -> None:
        super().__init__(dtype=setup.options.dtype)
        options, shapes = setup.options, setup.shapes
        self.encoder = Encoder(setup)
        self.mlp = MLP(self.encoder.features + shapes.continuous, options.critic_widths, 1, options)
        self.built = True

    def call(self, obs: Tensors, action: Tensor) -> Tensor:
        return self.mlp(tf.concat([self.encoder(obs), action], axis=1))[:, 0]


class ActorAndCritics(keras.Model):
    def __init__(self, setup: Setup[TD3Options]) -> None:
        super().__init__(dtype=setup.options.dtype)
        self.actor, self.critic1, self.critic2 = Actor(setup), Critic(setup), Critic(setup)
        self.built = True

    def least_q(self, obs: Tensors, action: Tensor) -> Tensor:
        return tf.minimum(self.critic1(obs, action), self.critic2(obs, action))

    def call(self, obs: Tensors) -> Tensors:
        return {"mean": self.actor(obs)}

    def value(self, obs: Tensors) -> Tensor:
        return self.least_q(obs, self.actor(obs))


class TD3(Learner[TD3Options]):
    network = ActorAndCritics
    has_target = True
    metrics = ("critic_loss", "q", "grad_norm", "actor_loss", "actor_grad_norm", "actor_steps")

    def make_optimizers(self) -> list[optim.Adam]:
        eps = self.options.adam_eps
        return [optim.Adam(name, trainable(self.model, name), eps) for name in ("actor", "critic")]

    def critic_losses(self, batch: Tensors) -> Tensors:
        """y = r + discount min(Q1', Q2')(s', a'),  a' = clip(mu'(s') + clip(noise))."""
        obs, next_obs = part(batch, "obs"), part(batch, "next")
        limit = self.options.target_noise_clip
        noise = tf.clip_by_value(batch["noise"], -limit, limit)
        next_action = tf.clip_by_value(self.target.actor(next_obs) + noise, -1.0, 1.0)
        next_q = self.target.least_q(next_obs, next_action)
        y = td_target(batch["reward"], batch["discount"], next_q)
        q1 = self.model.critic1(obs, batch["continuous"])
        q2 = self.model.critic2(obs, batch["continuous"])
        weight = batch["weight"]
        return {
            "critic_loss": squared_error(q1, y, weight) + squared_error(q2, y, weight),
            "q": tf.reduce_mean(q1),
            "td_error": tf.maximum(tf.abs(q1 - y), tf.abs(q2 - y)),
        }

    def actor_loss(self, batch: Tensors) -> Tensor:
        """-mean(Q1(s, mu(s))): the gradient reaches the actor through the action."""
        obs = part(batch, "obs")
        return -tf.reduce_mean(self.model.critic1(obs, self.model.actor(obs)))

    def critic_gradients(self, batch: Tensors) -> tuple[Tensors, Tensors]:
        with tf.GradientTape() as tape:
            metrics = self.critic_losses(batch)
        weights = self.optimizers["critic"].weights
        return metrics, optim.differentiate(tape, metrics["critic_loss"], weights)

    def actor_gradients(self, batch: Tensors) -> tuple[Tensor, Tensors]:
        with tf.GradientTape() as tape:
            loss = self.actor_loss(batch)
        return loss, optim.differentiate(tape, loss, self.optimizers["actor"].weights)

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
        return {"actor_loss": loss, "actor_grad_norm": norm, "actor_steps": tf.ones_like(loss)}

    @control_flow
    def train_step(self, batch: Tensors, rates: Tensors) -> Tensors:
        metrics = self.critic_step(batch, rates)
        if self.optimizers["critic"].count % self.options.policy_delay == 0:
            return metrics | self.actor_step(batch, rates)
        zero = tf.zeros_like(metrics["q"])
        return metrics | {"actor_loss": zero, "actor_grad_norm": zero, "actor_steps": zero}
