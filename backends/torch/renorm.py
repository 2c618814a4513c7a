"""Batch renormalisation. `training` is passed per call, as a step uses both modes."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from backends.torch.layers import MLP
from zoo.settings.algorithm_options import CrossQOptions

EPS, MOMENTUM = 1e-3, 0.01  # momentum: the new value's weight
R_MAX, D_MAX = 3.0, 5.0


class BatchRenorm(nn.Module):
    running_mean: Tensor
    running_var: Tensor
    running_steps: Tensor

    def __init__(self, size: int, warmup_steps: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(size)), nn.Parameter(torch.zeros(size))
        self.register_buffer("running_mean", torch.zeros(size))
        self.register_buffer("running_var", torch.ones(size))
        self.register_buffer("running_steps", torch.zeros(1))
        self.warmup_steps = warmup_steps

    def forward(self, x: Tensor, training: bool = False) -> Tensor:
        running_std = (self.running_var + EPS).sqrt()
        if not training:
            return (x - self.running_mean) / running_std * self.weight + self.bias
        mean, variance = x.mean(dim=0), x.var(dim=0)
        std, warm = (variance + EPS).sqrt(), self.running_steps > self.warmup_steps
        r = (std.detach() / running_std).clamp(1 / R_MAX, R_MAX)
        d = ((mean.detach() - self.running_mean) / running_std).clamp(-D_MAX, D_MAX)
        x = (x - mean) / std * torch.where(warm, r, 1.0) + torch.where(warm, d, 0.0)
        self.running_mean.lerp_(mean.detach(), MOMENTUM)
        self.running_var.lerp_(variance.detach(), MOMENTUM)
        self.running_steps.add_(1.0)
        return x * self.weight + self.bias


class RenormMLP(MLP):
    """An MLP with a renormalisation before each dense layer, the head included."""

    head: nn.Linear

    def __init__(
        self, inputs: int, widths: Sequence[int], outputs: int, options: CrossQOptions
    ) -> None:
        super().__init__(inputs, widths, outputs, options)
        warmup = options.renorm_warmup_steps
        self.renorms = nn.ModuleList(BatchRenorm(size, warmup) for size in [inputs, *widths])

    def forward(self, x: Tensor, training: bool = False) -> Tensor:
        for index, layer in enumerate(self.hidden):
            x = layer(self.renorms[index](x, training))
            x = self.activation(self.norms[index](x) if self.norms else x)
        return self.head(self.renorms[-1](x, training))
