"""Each algorithm's mathematics as pure NumPy functions: the reference for both backends.

Every algorithm's module implements `Spec`. None of them computes gradients: `step` takes a
function that does, either by finite differences of `losses` or through a backend.
"""

from collections.abc import Callable
from typing import Any, Protocol

from zoo.seam import Array, Arrays, Rates, Setup
from zoo.specs.model import Model

Differentiate = Callable[[Arrays], Arrays]  # state -> unclipped gradient of every trained weight


class Spec(Protocol):
    @property
    def networks(self) -> Callable[[Setup[Any]], Model]:
        """Builds the layers. It is called on every step, so wrap it in `functools.lru_cache`."""

    def infer(self, setup: Setup[Any], weights: Arrays, obs: Arrays) -> Arrays:
        """The network outputs needed to act."""

    def value(self, setup: Setup[Any], weights: Arrays, obs: Arrays) -> Array:
        """State values [B]."""

    def targets(self, setup: Setup[Any], state: Arrays, batch: Arrays) -> Arrays:
        """The quantities that the losses treat as constants (no gradient)."""

    def losses(
        self, setup: Setup[Any], weights: Arrays, batch: Arrays, targets: Arrays, rates: Rates
    ) -> Arrays:
        """Scalar losses and metrics and, off-policy, td_error [B]."""

    def step(
        self,
        setup: Setup[Any],
        state: Arrays,
        batch: Arrays,
        rates: Rates,
        differentiate: Differentiate,
    ) -> Arrays:
        """The whole state after one gradient step."""
