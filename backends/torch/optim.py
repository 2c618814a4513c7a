"""Clipping, Adam, RMSprop and Polyak averaging."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from backends.torch.engine.flat import FlatOptimizer
from backends.torch.engine.runtime import Tensors
from zoo.settings.options import Options

BETA1, BETA2 = 0.9, 0.999
RMS_ALPHA = 0.99


def differentiate(loss: Tensor, weights: Tensors) -> Tensors:
    """A weight that the loss does not depend on has a gradient of zero."""
    gradients = torch.autograd.grad(loss, list(weights.values()), materialize_grads=True)
    return dict(zip(weights, gradients, strict=True))


def norm(gradients: Iterable[Tensor]) -> Tensor:
    squares = [gradient.square().sum() for gradient in gradients]
    return sum(squares[1:], squares[0]).sqrt()


def clip(gradient: Tensor, length: Tensor, max_norm: float) -> Tensor:
    """Scale by min(1, c / (norm + 1e-6))."""
    return gradient * (max_norm / (length + 1e-6)).clamp(max=1.0)


class Adam(FlatOptimizer):
    """The formula of torch.optim.AdamW. Each of w, g, m and v is one vector, over all weights."""

    def __init__(self, name: str, weights: Tensors, eps: float, beta1: float = BETA1) -> None:
        super().__init__(name, weights)
        self.eps, self.beta1 = eps, beta1

    def step(self, g: Tensor, rate: Tensor, decay: float) -> None:
        self.count += 1
        t = self.count.double()
        self.m.lerp_(g, 1.0 - self.beta1)  # m = b1 m + (1 - b1) g
        self.v.lerp_(g * g, 1.0 - BETA2)
        self.shrink(rate, decay)
        step_size = rate / (1.0 - self.beta1**t).to(g.dtype)  # so step_size m = rate m_hat
        v_hat = self.v / (1.0 - BETA2**t).to(g.dtype)
        self.w -= step_size * self.m / (v_hat.sqrt() + self.eps)

    def shrink(self, rate: Tensor, decay: float) -> None:
        if decay:
            self.w *= 1.0 - rate * decay


class RMSprop(Adam):
    """The formula of torch.optim.RMSprop: no momentum, so m is unused, and no bias correction."""

    def step(self, g: Tensor, rate: Tensor, decay: float) -> None:
        self.count += 1
        self.v.lerp_(g.square(), 1.0 - RMS_ALPHA)
        self.shrink(rate, decay)
        self.w -= rate * g / self.divisor()

    def divisor(self) -> Tensor:
        return self.v.sqrt() + self.eps


class RMSpropTF(RMSprop):
    """As in TensorFlow 1: eps is under the root, and v starts at 1 (so add alpha^t)."""

    def divisor(self) -> Tensor:
        start = (RMS_ALPHA ** self.count.to(torch.float64)).to(self.v.dtype)
        return (self.v + start + self.eps).sqrt()


OPTIMIZERS = {"adam": Adam, "rmsprop": RMSprop, "rmsprop_tf": RMSpropTF}


def descend(
    options: Options,
    optimizers: Sequence[Adam],
    loss: Tensor,
    gradients: Tensors,
    rates: Tensors,
    allowed: Tensor | bool = True,
) -> Tensor:
    """Clip and step, unless the loss or gradient is not finite. Returns the unclipped norm."""
    groups = [adam.as_vector(gradients) for adam in optimizers]
    total, c = norm(groups), options.max_grad_norm
    go = (loss + total).isfinite() & allowed
    for adam, g in zip(optimizers, groups, strict=True):
        if c is not None and options.grad_clip == "tensor":
            g = adam.as_vector({key: clip(x, norm([x]), c) for key, x in gradients.items()})
        elif c is not None:
            g = clip(g, total if options.grad_clip == "global" else norm([g]), c)
        adam.step_if(go, g, rates[adam.name], options.weight_decay)
    return total


@torch.no_grad()
def polyak(target: Tensors, online: Tensors, tau: float) -> None:
    """target += tau (online - target), for weights and batch-norm statistics alike.

    The rest, such as a frozen weight or a counter in the user's encoder, is copied.
    """
    for key, old in target.items():
        if online[key].requires_grad or "running_" in key:
            old.lerp_(online[key], tau)
        else:
            old.copy_(online[key])


@torch.no_grad()
def copy(target: Tensors, online: Tensors) -> None:
    for key, old in target.items():
        old.copy_(online[key])
