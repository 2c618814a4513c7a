"""Branching DQN: Q_d = V + A_d - mean(A_d), fitted to a double-Q target averaged over branches."""

import torch
from torch import Tensor, nn

from backends.torch import optim
from backends.torch.distributions import forbid, pick, split
from backends.torch.engine.runtime import Tensors
from backends.torch.layers import MLP, Encoder
from backends.torch.learner import Learner, detached
from backends.torch.losses import huber_error, squared_error, td_target
from zoo.seam import Setup, part
from zoo.settings.algorithm_options import BDQOptions


class Branching(nn.Module):
    def __init__(self, setup: Setup[BDQOptions]) -> None:
        super().__init__()
        options, shapes = setup.options, setup.shapes
        self.branches = shapes.branches
        self.encoder = Encoder(setup)
        width = (self.encoder.features, *options.net_arch)[-1]
        self.trunk = MLP(self.encoder.features, options.net_arch, None, options)
        self.state_value = MLP(width, options.value_arch, 1, options) if options.dueling else None
        self.advantages = nn.ModuleList(
            MLP(width, options.advantage_widths(d), size, options)
            for d, size in enumerate(shapes.branches)
        )

    def q_values(self, obs: Tensors) -> list[Tensor]:
        """One unmasked [B, size] per branch."""
        trunk = self.trunk(self.encoder(obs))
        advantages = [stream(trunk) for stream in self.advantages]
        if self.state_value is None:
            return advantages
        v = self.state_value(trunk)
        return [v + a - a.mean(dim=1, keepdim=True) for a in advantages]

    def forward(self, obs: Tensors) -> Tensors:
        return {"q": forbid(torch.cat(self.q_values(obs), dim=1), obs)}

    def value(self, obs: Tensors) -> Tensor:
        branches = split(self(obs)["q"], self.branches)
        return torch.stack([q_d.amax(dim=1) for q_d in branches]).mean(dim=0)


class BDQ(Learner[BDQOptions]):
    network = Branching
    has_target = True
    compiled_steps = ("q_step",)

    def make_optimizers(self) -> list[optim.Adam]:
        return [optim.Adam("q", self.trained, self.options.adam_eps)]

    @torch.no_grad()
    def targets(self, batch: Tensors) -> Tensor:
        """y = r + discount mean_d Q'_d(s', argmax Q_d(s'))."""
        next_obs = part(batch, "next")
        values = self.target.q_values(next_obs)
        ranking = self.model.q_values(next_obs) if self.options.double_q else values
        allowed = forbid(torch.cat(ranking, dim=1), next_obs)
        pairs = zip(values, split(allowed, self.shapes.branches), strict=True)
        next_q = torch.stack([pick(target, q_d.argmax(dim=1)) for target, q_d in pairs])
        return td_target(batch["reward"], batch["discount"], next_q.mean(dim=0))

    def losses(self, batch: Tensors, y: Tensor) -> Tensors:
        branches = self.model.q_values(part(batch, "obs"))
        q = [pick(q_d, batch["discrete"][:, d]) for d, q_d in enumerate(branches)]
        error = huber_error if self.options.huber else squared_error
        return {
            "loss": torch.stack([error(q_d, y, batch["weight"]) for q_d in q]).mean(),
            "q": torch.stack(q).mean(),
            "td_error": (torch.stack(q) - y).abs().sum(dim=0),
        }

    def loss_gradients(self, batch: Tensors, rates: Tensors) -> tuple[Tensors, Tensors]:
        metrics = self.losses(batch, self.targets(batch))
        gradients = optim.differentiate(metrics["loss"], self.trained)
        if self.options.scale_trunk_gradient:
            streams = len(self.shapes.branches) + self.options.dueling
            for name in self.trained:
                if name.startswith(("encoder.", "trunk.")):
                    gradients[name] = gradients[name] / streams
        return detached(metrics), gradients

    def move_target(self) -> None:
        if self.options.tau == 1:
            optim.copy(self.target_variables, self.variables)
        else:
            optim.polyak(self.target_variables, self.variables, self.options.target_step)

    def q_step(self, batch: Tensors, rates: Tensors) -> Tensors:
        metrics, gradients = self.loss_gradients(batch, rates)
        adam = self.optimizers["q"]
        norm = optim.descend(self.options, [adam], metrics["loss"], gradients, rates)
        return metrics | {"grad_norm": norm}

    def train_step(self, batch: Tensors, rates: Tensors) -> Tensors:
        if batch["copy_target"]:
            self.move_target()
        return self.q_step(batch, rates)
