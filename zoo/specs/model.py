"""An algorithm's networks, optimisers and targets, which together define its training state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from zoo.errors import OptionError
from zoo.seam import Arrays
from zoo.specs.layers import Layer

Output = Literal["logits", "q", "mean", "std"]


@dataclass(frozen=True)
class Optimizer:
    """An optimiser: the key of the spec's `losses` that it minimises, and the layers to update."""

    loss: str
    layers: Sequence[Layer | None]


class Model(Layer):
    """All of an algorithm's layers. Initial weights are drawn in the order of `layers`.

    optimizers       by name; each trained weight belongs to exactly one
    acting           the layers that `infer` reads
    outputs          the keys that `infer` returns
    targets          the layers that have a target copy, under "target."
    gradient_scales  factors on some layers' gradients
    state_size       columns of obs["memory"], the recurrent state that `infer` reads and updates
    """

    def __init__(
        self,
        *layers: Layer | None,
        optimizers: Mapping[str, Optimizer],
        acting: Sequence[Layer | None],
        outputs: Sequence[Output],
        targets: Sequence[Layer | None] = (),
        gradient_scales: Mapping[Layer, float] | None = None,
        state_size: int = 0,
    ) -> None:
        super().__init__(*layers)
        self.state_size = state_size
        self.optimizers, self.outputs = dict(optimizers), tuple(outputs)
        self.acting, self.targets = self._names(acting), self._names(targets)
        self.trained = [name for name, weight in self.weights.items() if weight.trained]
        groups = {key: self._names(each.layers) for key, each in optimizers.items()}
        self.optimizer_of: dict[str, str] = {}
        for name in self.trained:
            owners = [key for key, names in groups.items() if name in names]
            if len(owners) != 1:
                raise OptionError(f"{name} is in {len(owners)} optimisers. Put it in exactly one.")
            self.optimizer_of[name] = owners[0]
        self._scales = {
            name: scale
            for layer, scale in (gradient_scales or {}).items()
            for name in layer.weights
        }

    def _names(self, layers: Sequence[Layer | None]) -> list[str]:
        chosen = Layer(*layers).weights
        if strays := [name for name in chosen if name not in self.weights]:
            raise OptionError(
                f"{strays[0]} is in no layer that Model was given. Pass its layer too."
            )
        return [name for name in self.weights if name in chosen]

    def objective(self, name: str) -> tuple[str, float]:
        """The loss that trains a weight, and the factor on its gradient."""
        return self.optimizers[self.optimizer_of[name]].loss, self._scales.get(name, 1.0)

    def grouped(self, gradients: Arrays, *optimizers: str) -> dict[str, Arrays]:
        """The gradients of each of these optimisers (by default, all), for `optim.descend`."""
        return {
            key: {name: g for name, g in gradients.items() if self.optimizer_of[name] == key}
            for key in optimizers or self.optimizers
        }

    def state_shapes(self) -> dict[str, tuple[int, ...]]:
        """All that training changes: weights, their targets, and Adam's moments and counts."""
        shapes = {name: weight.shape for name, weight in self.weights.items()}
        copies = {"target": self.targets, "adam.m": self.trained, "adam.v": self.trained}
        for prefix, names in copies.items():
            shapes |= {f"{prefix}.{name}": shapes[name] for name in names}
        return shapes | {f"adam.count.{key}": () for key in sorted(self.optimizers)}

    def initial_state(self, scheme: str, dtype: str, rng: np.random.Generator) -> Arrays:
        """Weights are drawn in float64 and then rounded, so both precisions start alike."""
        state = {name: np.zeros(shape, dtype) for name, shape in self.state_shapes().items()}
        for name, weight in self.weights.items():
            state[name] = state[name].astype(weight.dtype or dtype, copy=False)
            state[name][...] = weight.start(scheme, rng)
        state |= {f"target.{name}": state[name].copy() for name in self.targets}
        return state | {f"adam.count.{key}": np.array(0, np.int64) for key in self.optimizers}
