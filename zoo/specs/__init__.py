"""Each algorithm's mathematics as pure NumPy functions: the reference for both backends.

Every algorithm's module has the functions of `Spec`. None of them differentiates: `step` is
handed a function that does, which may be finite differences of `losses`, or a backend.
"""

from collections.abc import Callable
from typing import Any, Protocol

from zoo.seam import Array, Arrays, Rates, Setup

Differentiate = Callable[[Arrays], Arrays]  # state -> unclipped gradient of every trained weight


class Spec(Protocol):
    def infer(self, setup: Setup[Any], weights: Arrays, obs: Arrays) -> Arrays:
        """What acting needs."""

    def value(self, setup: Setup[Any], weights: Arrays, obs: Arrays) -> Array:
        """State values [B]."""

    def targets(self, setup: Setup[Any], state: Arrays, batch: Arrays) -> Arrays:
        """The quantities that carry no gradient."""

    def losses(
        self, setup: Setup[Any], weights: Arrays, batch: Arrays, targets: Arrays, rates: Rates
    ) -> Arrays:
        """Scalar losses and metrics and, off-policy, td_error [B]."""

    def objective(self, setup: Setup[Any], name: str) -> tuple[str, float]:
        """The loss that trains a weight, and the factor on its gradient."""

    def optimizer(self, name: str) -> str:
        """The optimiser that moves a weight."""

    def step(
        self,
        setup: Setup[Any],
        state: Arrays,
        batch: Arrays,
        rates: Rates,
        differentiate: Differentiate,
    ) -> Arrays:
        """The whole state after one gradient step."""
