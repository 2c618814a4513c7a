"""Clipping and Adam, and what ports use in their place."""

import math
from types import SimpleNamespace

import numpy as np

from zoo.check.port_side.design import Shape
from zoo.check.port_side.layouts import unflatten
from zoo.seam import Array, Arrays


class Optimizer:
    def __init__(self, options: SimpleNamespace, shapes: dict[str, list[Shape]]) -> None:
        self.options, self.shapes = options, shapes
        self.state: dict[str, SimpleNamespace] = {}
        self.leftover: Arrays = {}  # gradients that nothing has zeroed

    def step(self, weights: Arrays, gradients: Arrays) -> Arrays:
        """The new weights of the networks that one loss trains."""
        o = self.options
        gradients = self._clip({x: g + self.leftover.pop(x, 0.0) for x, g in gradients.items()})
        if o.gradients_accumulate:
            self.leftover |= gradients
        moved = {}
        for name, gradient in gradients.items():
            rate, weight = o.learning_rate, weights[name]
            if name.startswith("critic") and o.critic_learning_rate:
                rate = o.critic_learning_rate
            if o.l2_penalty:
                gradient = gradient + o.l2_penalty * weight
            if o.weight_decay:
                weight = weight * (1 - rate * o.weight_decay)
            moved[name] = weight - rate * self._direction(name, gradient)
        return moved

    def _clip(self, gradients: Arrays) -> Arrays:
        o = self.options

        def factor(*together: Array) -> float:
            norm = math.sqrt(sum(np.vdot(g, g) for g in together))
            return min(1.0, o.max_grad_norm / (norm + 1e-6))

        if o.no_gradient_clipping or (o.unclipped_alpha and "log_alpha" in gradients):
            return gradients
        if o.clip_by_value:
            return {x: g.clip(-o.max_grad_norm, o.max_grad_norm) for x, g in gradients.items()}
        if o.clip_per_tensor:
            return {
                name: np.concatenate(
                    [x.ravel() * factor(x) for x in unflatten(g, self.shapes[name])]
                )
                for name, g in gradients.items()
            }
        if o.clip_per_network:
            actor = [name for name in ("actor", "log_std") if name in gradients]
            return {
                name: g * factor(*(gradients[x] for x in (actor if name in actor else [name])))
                for name, g in gradients.items()
            }
        scale = factor(*gradients.values())
        return {name: g * scale for name, g in gradients.items()}

    def _direction(self, name: str, g: Array) -> Array:
        o, eps = self.options, self.options.adam_eps
        if o.sgd:
            return g
        s = self.state.setdefault(name, SimpleNamespace(t=0, m=0.0, v=0.0, peak=0.0))
        if decay := o.rmsprop or o.keras_rmsprop:
            s.v = decay * s.v + (1 - decay) * g * g
            return g / (np.sqrt(s.v) + eps if o.rmsprop else np.sqrt(s.v + eps))
        s.t += 1
        s.m = o.adam_beta1 * s.m + (1 - o.adam_beta1) * g
        v = s.v = o.adam_beta2 * s.v + (1 - o.adam_beta2) * g * g
        if o.amsgrad:
            v = s.peak = np.maximum(s.peak, v)
        first, second = 1 - o.adam_beta1**s.t, 1 - o.adam_beta2**s.t
        if o.no_bias_correction:
            first = second = 1.0
        if o.epsilon_inside_root:
            return s.m / first / np.sqrt(v / second + eps)
        if o.keras_adam_epsilon:
            eps = eps / np.sqrt(second)
        return s.m / first / (np.sqrt(v / second) + eps)
