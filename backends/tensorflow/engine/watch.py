"""Detects a user's changes to the networks. In Keras, new weight values need no handling."""

from collections.abc import Iterator
from typing import Any

import keras

from backends.common.process import generators_kept
from backends.common.watch import ABSENT, Holder, Watch
from zoo.seam import Array, Setup

PARTS = keras.Layer, keras.Variable, keras.DTypePolicy


class LayerWatch(Watch):
    def __init__(self, networks: dict[str, keras.Model], setup: Setup[Any]) -> None:
        super().__init__(networks)
        self.variables = {
            f"{name}/{index}/{variable.path}": variable
            for name, network in networks.items()
            for index, variable in enumerate(network.variables)
        }
        for network in networks.values():  # Keras's own copying needs a JSON-serialisable config
            vars(network)["__reduce_ex__"] = _Copier(network, setup)

    def holders(self) -> Iterator[tuple[str, Any, Holder]]:
        seen: set[int] = set()

        def walk(path: str, x: Any) -> Iterator[tuple[str, Any, Holder]]:
            if id(x) in seen or not isinstance(x, keras.Layer | list | dict):
                return
            seen.add(id(x))
            layer, holder = (x, vars(x)) if isinstance(x, keras.Layer) else (None, x)
            yield path, layer, holder
            for key, child in holder.items() if isinstance(holder, dict) else enumerate(holder):
                if not str(key).startswith("_") or key == "_layers":
                    yield from walk(f"{path}.{key}", child)

        for name, network in self.networks.items():
            yield from walk(name, network)

    def matters(self, layer: Any, key: Any, old: Any, new: Any) -> bool:
        if layer is None or isinstance(old, PARTS) or isinstance(new, PARTS):
            return True
        if key.startswith("_") or key == "built":
            return False
        if old is ABSENT or new is ABSENT:
            return callable(getattr(type(layer), key, None))  # it shadows a method
        # Keras's compile, fit and predict set harmless attributes on the model.
        return not isinstance(layer, keras.Model) or isinstance(old, list | tuple | Setup)

    def trainable(self) -> dict[str, bool]:
        return {name: variable.trainable for name, variable in self.variables.items()}

    def layers(self) -> list[keras.Layer]:
        return [layer for _, layer, _ in self.holders() if layer is not None]

    def has_convolutions(self) -> bool:
        kinds = [type(layer).__name__ for layer in self.layers()]
        kernels = [variable for variable in self.variables.values() if variable.ndim >= 4]
        return bool(kernels) or any("Conv" in kind for kind in kinds)


class _Copier:
    """Lets copy.deepcopy and pickle make an independent network."""

    def __init__(self, network: keras.Model, setup: Setup[Any]) -> None:
        self.network, self.setup = network, setup

    def __call__(self, protocol: int) -> tuple[Any, ...]:
        return _rebuild, (type(self.network), self.setup, self.network.get_weights())


def _rebuild(kind: type[keras.Model], setup: Setup[Any], weights: list[Array]) -> keras.Model:
    with generators_kept():
        network = kind(setup)
    network.set_weights(weights)
    vars(network)["__reduce_ex__"] = _Copier(network, setup)
    return network
