"""NAF: Q(s, a) = V(s) - |L(s)^T (a - mu(s))|^2 / 2, fitted to y = r + discount V'(s')."""

import torch
from torch import Tensor, nn

from backends.torch import optim
from backends.torch.engine.runtime import Tensors
from backends.torch.layers import MLP, Encoder
from backends.torch.learner import Learner, detached
from backends.torch.losses import squared_error, td_target
from zoo.seam import Setup, part
from zoo.settings.algorithm_options import NAFOptions


class Quadratic(nn.Module):
    def __init__(self, setup: Setup[NAFOptions]) -> None:
        super().__init__()
        options, shapes = setup.options, setup.shapes
        self.size = size = shapes.continuous
        self.encoder = Encoder(setup, options.batch_norm)
        self.mlp = MLP(self.encoder.features, options.net_arch, 1 + size + size**2, options)

    def heads(self, obs: Tensors) -> tuple[Tensor, Tensor, Tensor]:
        """V [B], mu [B, D], and the entries [B, D * D] whose lower triangle gives L."""
        head = self.mlp(self.encoder(obs))  # batch norm follows the module's train or eval mode
        return head[:, 0], torch.tanh(head[:, 1 : 1 + self.size]), head[:, 1 + self.size :]

    def forward(self, obs: Tensors) -> Tensors:
        return {"mean": self.heads(obs)[1]}

    def value(self, obs: Tensors) -> Tensor:
        return self.heads(obs)[0]


def advantage(mu: Tensor, entries: Tensor, action: Tensor) -> Tensor:
    """-|L^T (a - mu)|^2 / 2. Only the diagonal goes through exp, as masking inf gives NaN."""
    size = mu.shape[1]
    square = entries.reshape(-1, size, size)
    lower = square.tril(-1) + torch.diag_embed(square.diagonal(dim1=1, dim2=2).exp())
    return -0.5 * (lower * (action - mu)[:, :, None]).sum(dim=1).square().sum(dim=1)


class NAF(Learner[NAFOptions]):
    network = Quadratic
    has_target = True

    def make_optimizers(self) -> list[optim.Adam]:
        return [optim.Adam("q", self.trained, self.options.adam_eps)]

    def losses(self, batch: Tensors) -> Tensors:
        y = td_target(batch["reward"], batch["discount"], self.target.value(part(batch, "next")))
        v, mu, entries = self.model.heads(part(batch, "obs"))
        q = v + advantage(mu, entries, batch["continuous"])
        return {
            "loss": squared_error(q, y, batch["weight"]),
            "q": q.mean(),
            "td_error": (q - y).abs(),
        }

    def loss_gradients(self, batch: Tensors, rates: Tensors) -> tuple[Tensors, Tensors]:
        metrics = self.losses(batch)
        return detached(metrics), optim.differentiate(metrics["loss"], self.trained)

    def train_step(self, batch: Tensors, rates: Tensors) -> Tensors:
        metrics, gradients = self.loss_gradients(batch, rates)
        adam = self.optimizers["q"]
        norm = optim.descend(self.options, [adam], metrics["loss"], gradients, rates)
        optim.polyak(self.target_variables, self.variables, self.options.tau)
        return metrics | {"grad_norm": norm}
