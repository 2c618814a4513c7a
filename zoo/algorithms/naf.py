"""NAF: its options and weights."""

from typing import Self

from pydantic import model_validator

from zoo.algorithms import layout
from zoo.algorithms.base import Deterministic, shipped
from zoo.settings.options import Count, DeterministicOptions, Real, Widths, changed, option
from zoo.specs import naf


class NAFOptions(DeterministicOptions):
    batch_norm: bool = option(True, "batch-normalise the vector part of the observation")

    net_arch: Widths = changed(DeterministicOptions, "net_arch", (128, 128))
    head_scale: Real = changed(DeterministicOptions, "head_scale", 0.1)
    max_grad_norm: Real | None = changed(DeterministicOptions, "max_grad_norm", 1.0)
    batch_size: Count = changed(DeterministicOptions, "batch_size", 128)
    noise_std: Real = changed(DeterministicOptions, "noise_std", 0.2)

    @model_validator(mode="after")
    def _batch_has_a_variance(self) -> Self:
        if self.batch_norm and self.batch_size < 2:
            raise ValueError(
                "batch_norm needs a batch_size of 2 or more: raise it, or turn that off"
            )
        return self


class NAF(Deterministic[NAFOptions]):
    title = "Normalised advantage functions"
    options_type = NAFOptions
    spec = naf
    learners = shipped("naf:NAF")
    search = Deterministic.search | {"gradient_steps": [1, 2, 5]}

    def layout(self) -> layout.Layout:
        options, shapes = self.options, self.shapes
        outputs = 1 + shapes.continuous + shapes.continuous**2
        encoder = layout.encoder("encoder", shapes, options.batch_norm)
        return encoder | layout.mlp(
            "mlp", shapes.features, options.net_arch, outputs, options.head_scale
        )
