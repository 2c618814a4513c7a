"""Clipping, Adam and Polyak averaging."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from backends.torch.runtime import Tensors
from backends.torch.state import variables
from zoo.options import Options

BETA1, BETA2 = 0.9, 0.999


def differentiate(loss: Tensor, weights: Tensors) -> Tensors:
    return dict(zip(weights, torch.autograd.grad(loss, list(weights.values())), strict=True))


def norm(gradients: Iterable[Tensor]) -> Tensor:
    return torch.stack([gradient.square().sum() for gradient in gradients]).sum().sqrt()


def clip(gradients: Tensors, max_norm: float) -> Tensors:
    """Scale all by min(1, c / (norm + 1e-6))."""
    scale = (max_norm / (norm(gradients.values()) + 1e-6)).clamp(max=1.0)
    return {name: gradient * scale for name, gradient in gradients.items()}


class Adam:
    """w -= rate m_hat / (sqrt(v_hat) + eps).

    This is the formula of torch.optim.Adam, written out so that it joins the loss in one graph.
    """

    def __init__(self, name: str, weights: Tensors, eps: float) -> None:
        self.name, self.weights, self.eps = name, weights, eps
        self.m = {key: torch.zeros_like(w) for key, w in weights.items()}
        self.v = {key: torch.zeros_like(w) for key, w in weights.items()}
        self.count = next(iter(weights.values())).new_zeros((), dtype=torch.int64)

    @torch.no_grad()
    def step(self, gradients: Tensors, rate: Tensor, go: Tensor) -> None:
        """Where `go` is false nothing changes: a gate, since a graph cannot branch cheaply."""
        t = (self.count + 1).double()
        gate = go.to(rate.dtype)
        m_gain, v_gain = gate * (1.0 - BETA1), gate * (1.0 - BETA2)
        step_size = gate * rate / (1.0 - BETA1**t).to(rate.dtype)
        v_correction = (1.0 - BETA2**t).to(rate.dtype)
        for key, w in self.weights.items():
            g, m, v = torch.where(go, gradients[key], 0.0), self.m[key], self.v[key]
            m += m_gain * (g - m)
            v += v_gain * (g * g - v)
            w -= step_size * m / ((v / v_correction).sqrt() + self.eps)
        self.count += go


def descend(
    options: Options,
    optimizers: Sequence[Adam],
    loss: Tensor,
    gradients: Tensors,
    rates: Tensors,
    allowed: Tensor | bool = True,
) -> Tensor:
    """Clip and step, unless the loss or gradient is not finite. Returns the unclipped norm."""
    total = norm(gradients.values())
    go = loss.isfinite() & total.isfinite() & allowed
    if options.max_grad_norm is not None:
        together = {
            "global": [gradients],
            "network": [{key: gradients[key] for key in adam.weights} for adam in optimizers],
            "tensor": [{key: gradient} for key, gradient in gradients.items()],
        }[options.grad_clip]
        gradients = {
            k: g for some in together for k, g in clip(some, options.max_grad_norm).items()
        }
    for adam in optimizers:
        adam.step(gradients, rates[adam.name], go)
    return total


@torch.no_grad()
def polyak(target: nn.Module, online: nn.Module, tau: float) -> None:
    """target += tau (online - target), for weights and batch-norm statistics alike."""
    for old, new in zip(variables(target).values(), variables(online).values(), strict=True):
        old.lerp_(new, tau)


@torch.no_grad()
def copy(target: nn.Module, online: nn.Module) -> None:
    for old, new in zip(variables(target).values(), variables(online).values(), strict=True):
        old.copy_(new)
