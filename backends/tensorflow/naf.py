"""NAF: Q(s, a) = V(s) - |L(s)^T (a - mu(s))|^2 / 2, fitted to y = r + discount V'(s')."""

import keras
import tensorflow as tf

from backends.tensorflow import optim
from backends.tensorflow.engine.runtime import Tensor, Tensors
from backends.tensorflow.layers import MLP, Encoder
from backends.tensorflow.learner import Learner
from backends.tensorflow.losses import squared_error, td_target
from zoo.seam import Setup, part
from zoo.settings.algorithm_options import NAFOptions


class Quadratic(keras.Model):
    def __init__(self, setup: Setup[NAFOptions]) -> None:
        super().__init__(dtype=setup.options.dtype)
        options, shapes = setup.options, setup.shapes
        self.size = size = shapes.continuous
        self.encoder = Encoder(setup, options.batch_norm)
        self.mlp = MLP(self.encoder.features, options.net_arch, 1 + size + size**2, options)
        self.built = True

    def heads(self, obs: Tensors, training: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        """V [B], mu [B, D], and the entries [B, D * D] whose lower triangle gives L."""
        head = self.mlp(self.encoder(obs, training=training))  # batch norm's mode is per call
        return head[:, 0], tf.tanh(head[:, 1 : 1 + self.size]), head[:, 1 + self.size :]

    def call(self, obs: Tensors) -> Tensors:
        return {"mean": self.heads(obs)[1]}

    def value(self, obs: Tensors) -> Tensor:
        return self.heads(obs)[0]


def advantage(mu: Tensor, entries: Tensor, action: Tensor) -> Tensor:
    """-|L^T (a - mu)|^2 / 2. Only the diagonal goes through exp, as masking inf gives NaN."""
    size = mu.shape[1]
    square = tf.reshape(entries, [-1, size, size])
    diagonal = tf.exp(tf.linalg.diag_part(square))
    lower = tf.linalg.set_diag(tf.linalg.band_part(square, -1, 0), diagonal)
    projected = tf.reduce_sum(lower * (action - mu)[:, :, None], axis=1)
    return -0.5 * tf.reduce_sum(tf.square(projected), axis=1)


class NAF(Learner[NAFOptions]):
    network = Quadratic
    has_target = True
    metrics = ("loss", "q", "grad_norm")

    def make_optimizers(self) -> list[optim.Adam]:
        return [optim.Adam("q", self.trained, self.options.adam_eps)]

    def losses(self, batch: Tensors) -> Tensors:
        y = td_target(batch["reward"], batch["discount"], self.target.value(part(batch, "next")))
        v, mu, entries = self.model.heads(part(batch, "obs"), training=True)
        q = v + advantage(mu, entries, batch["continuous"])
        return {
            "loss": squared_error(q, y, batch["weight"]),
            "q": tf.reduce_mean(q),
            "td_error": tf.abs(q - y),
        }

    def loss_gradients(self, batch: Tensors, rates: Tensors) -> tuple[Tensors, Tensors]:
        with tf.GradientTape() as tape:
            metrics = self.losses(batch)
        return metrics, optim.differentiate(tape, metrics["loss"], self.trained)

    def train_step(self, batch: Tensors, rates: Tensors) -> Tensors:
        metrics, gradients = self.loss_gradients(batch, rates)
        adam = self.optimizers["q"]
        norm = optim.descend(self.options, [adam], metrics["loss"], gradients, rates)
        optim.polyak(self.target_variables, self.variables, self.options.tau)
        return metrics | {"grad_norm": norm}
