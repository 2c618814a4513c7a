"""An optimiser's weights and moments as three flat vectors, so that a step is a few operations."""

from abc import ABC, abstractmethod
from contextvars import ContextVar

import torch
from torch import Tensor

from backends.torch.engine.runtime import Tensors
from backends.torch.engine.state import flatten, unflatten

RECORDING = ContextVar("recording", default=False)  # whether a step is being made into a graph


class FlatOptimizer(ABC):
    def __init__(self, name: str, weights: Tensors) -> None:
        self.name, self.weights = name, weights
        self.w = self.as_vector(weights).detach()
        for key, view in unflatten(self.w, weights).items():
            weights[key].data = view  # each weight is now a view of the flat vector
        self.m, self.v = torch.zeros_like(self.w), torch.zeros_like(self.w)
        self.count = self.w.new_zeros((), dtype=torch.int64)

    @abstractmethod
    def step(self, g: Tensor, rate: Tensor, decay: float) -> None:
        """Change w, m, v and count in place."""

    def as_vector(self, tensors: Tensors) -> Tensor:
        """Flatten one tensor per weight into a vector with the layout of w."""
        return flatten([tensors[key] for key in self.weights])

    def step_if(self, go: Tensor, g: Tensor, rate: Tensor, decay: float) -> None:
        """Step if `go`. A recorded graph cannot branch: it always steps, then selects by `go`."""
        if not RECORDING.get():
            if go:
                self.step(g, rate, decay)
            return
        state = self.w, self.m, self.v, self.count
        self.w, self.m, self.v, self.count = stepped = [x.clone() for x in state]
        try:
            self.step(g, rate, decay)
        finally:
            self.w, self.m, self.v, self.count = state
        for old, new in zip(state, stepped, strict=True):
            old.copy_(torch.where(go, new, old))
