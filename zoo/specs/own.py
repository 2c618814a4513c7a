"""Wraps the user's encoder as a layer. There is no NumPy version: its backend computes it."""

from functools import partial

from zoo.seam import Array, Arrays, OwnEncoder, Setup
from zoo.settings.options import Options
from zoo.settings.streams import stream
from zoo.specs.layers import Layer, Role, Weight


class Opaque(Layer):
    def __init__(self, name: str, own: OwnEncoder, setup: Setup[Options]) -> None:
        self.runner = own.runner
        self.names = {key: f"{name}.{key}" for key in own.weights}
        # Seeded by name, so that twin critics get different initial weights.
        seed = int(stream(setup.options.seed, name).integers(2**31))
        first: Arrays = {}

        def start(key: str, *scheme_and_generator: object) -> Array:
            if key not in first:
                first.update(own.runner.first_weights(seed))
            return first.pop(key)

        self.weights = {}
        for key, weight in own.weights.items():
            role: Role = "norm" if weight.in_norm else "hidden"
            self.weights[self.names[key]] = Weight(
                weight.shape, partial(start, key), role, weight.trained, dtype=weight.dtype
            )

    def __call__(self, weights: Arrays, obs: Arrays) -> Array:
        """Run it in evaluation mode. During export, the tracing array records the call instead."""
        own = {key: weights[name] for key, name in self.names.items()}
        inputs = {key: x for key, x in obs.items() if key not in ("mask", "memory")}
        record = getattr(next(iter(inputs.values())), "through_encoder", None)
        return record(self.runner, own, inputs) if record else self.runner.features(own, inputs)
