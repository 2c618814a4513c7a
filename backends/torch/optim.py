"""Clipping, Adam and Polyak averaging."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from backends.torch.engine.runtime import Tensors
from backends.torch.engine.state import flatten, unflatten
from zoo.settings.options import Options

BETA1, BETA2 = 0.9, 0.999


def differentiate(loss: Tensor, weights: Tensors) -> Tensors:
    return dict(zip(weights, torch.autograd.grad(loss, list(weights.values())), strict=True))


def norm(gradients: Iterable[Tensor]) -> Tensor:
    squares = [gradient.square().sum() for gradient in gradients]
    return sum(squares[1:], squares[0]).sqrt()


def clip(gradient: Tensor, length: Tensor, max_norm: float) -> Tensor:
    """Scale by min(1, c / (norm + 1e-6))."""
    return gradient * (max_norm / (length + 1e-6)).clamp(max=1.0)


class Adam:
    """w -= rate m_hat / (sqrt(v_hat) + eps), over all the weights as one vector.

    This is the formula of torch.optim.Adam, written out so that it joins the loss in one graph.
    """

    def __init__(self, name: str, weights: Tensors, eps: float) -> None:
        self.name, self.weights, self.eps = name, weights, eps
        self.w = flatten(list(weights.values())).detach()
        for key, view in unflatten(self.w, weights).items():
            weights[key].data = view  # the layers now read the vector's memory
        self.m, self.v = torch.zeros_like(self.w), torch.zeros_like(self.w)
        self.count = self.w.new_zeros((), dtype=torch.int64)

    def step(self, g: Tensor, rate: Tensor, go: Tensor) -> None:
        """Where `go` is false nothing changes: a gate, since a graph cannot branch cheaply."""
        g, gate = torch.where(go, g, 0.0), go.to(g.dtype)
        t = (self.count + 1).double()
        self.m.lerp_(g, gate * (1.0 - BETA1))
        self.v.lerp_(g * g, gate * (1.0 - BETA2))
        step_size = gate * rate / (1.0 - BETA1**t).to(g.dtype)
        v_hat = self.v / (1.0 - BETA2**t).to(g.dtype)
        self.w -= step_size * self.m / (v_hat.sqrt() + self.eps)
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
    groups = [flatten([gradients[key] for key in adam.weights]) for adam in optimizers]
    total, c = norm(groups), options.max_grad_norm
    go = (loss + total).isfinite() & allowed
    for adam, g in zip(optimizers, groups, strict=True):
        if c is not None and options.grad_clip == "tensor":
            g = flatten([clip(gradients[key], norm([gradients[key]]), c) for key in adam.weights])
        elif c is not None:
            g = clip(g, total if options.grad_clip == "global" else norm([g]), c)
        adam.step(g, rates[adam.name], go)
    return total


@torch.no_grad()
def polyak(target: Tensors, online: Tensors, tau: float) -> None:
    """target += tau (online - target), for weights and batch-norm statistics alike."""
    for key, old in target.items():
        old.lerp_(online[key], tau)


@torch.no_grad()
def copy(target: Tensors, online: Tensors) -> None:
    for key, old in target.items():
        old.copy_(online[key])
