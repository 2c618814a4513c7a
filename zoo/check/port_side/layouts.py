"""Carries weights between our flat vectors and a port's own layout, without naming a framework."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .design import Shape


class Unfit(Exception):
    """The adapter breaks its contract. The text says how, and what to do."""


def tensors(network: Any) -> list[Any]:
    """The tensors of a module, a Keras model or layer, or any nest of lists and dicts of them."""
    if hasattr(network, "trainable_weights"):
        return list(network.weights)
    if hasattr(network, "parameters"):
        return list(network.parameters())
    if hasattr(network, "shape") or np.isscalar(network) or network is None:
        return [network]
    parts = network.values() if isinstance(network, Mapping) else network
    return [tensor for part in parts for tensor in tensors(part)]


def to_numpy(tensor: Any) -> np.ndarray:
    if hasattr(tensor, "detach"):
        tensor = tensor.detach().cpu().double()
    return np.array(tensor.numpy() if hasattr(tensor, "numpy") else tensor, float)


def unflatten(flat: np.ndarray, shapes: list[Shape]) -> list[np.ndarray]:
    arrays, start = [], 0
    for shape in shapes:
        end = start + shape[0] * (shape[1] if len(shape) == 2 else 1)
        arrays.append(flat[start:end].reshape(shape))
        start = end
    return arrays


class Layout:
    """How one adapter holds its weights: in `networks`, or behind get_weights and set_weights."""

    def __init__(self, adapter: Any, shapes: dict[str, list[Shape]]) -> None:
        self.adapter, self.shapes = adapter, shapes
        self.in_place = hasattr(adapter, "networks")
        if not self.in_place and not all(hasattr(adapter, f"{x}_weights") for x in ("get", "set")):
            raise Unfit("The adapter needs `networks`, or both get_weights and set_weights.")
        self.layout = getattr(adapter, "layout", None)
        if self.layout not in ("torch", "keras") and not (self.in_place and self.layout is None):
            raise Unfit(
                "The adapter's `layout` must be 'torch', for weights [out, in], "
                "or 'keras', for weights [in, out]."
            )

    def _transposed(self, tensor: Any) -> bool:
        return self.layout == "torch" if self.layout else hasattr(tensor, "detach")

    def _networks(self) -> Any:
        networks = self.adapter.networks
        return networks() if callable(networks) else networks

    def read(self) -> dict[str, np.ndarray]:
        found = self._networks() if self.in_place else self.adapter.get_weights()
        source = "`networks`" if self.in_place else "get_weights"
        missing = [x for x in self.shapes if not isinstance(found, Mapping) or x not in found]
        if missing:
            raise Unfit(
                f"{source} has no {missing[0]!r}. It must be a dict of {', '.join(self.shapes)}."
            )
        return {name: self.flatten(name, found[name], source) for name in self.shapes}

    def flatten(self, name: str, network: Any, source: str) -> np.ndarray:
        own, wanted = tensors(network), self.shapes[name]
        arrays = [to_numpy(x).T if self._transposed(x) else to_numpy(x) for x in own]
        if len(wanted[0]) == 1:  # a vector may have any shape: [n], [1, n], or [] for one number
            arrays = [array.ravel() for array in arrays]
        elif len(arrays) > len(wanted):
            arrays = _join_heads(arrays, len(wanted) - 2)
        if [array.shape for array in arrays] != wanted:
            transposed = self._transposed(own[0]) if own else False
            raise Unfit(
                f"{source} has the wrong shapes for {name!r}: {[to_numpy(x).shape for x in own]}, "
                f"where the setup asks for {[x[::-1] if transposed else x for x in wanted]}. "
                "Build it from the setup's sizes, and list each layer's weight and then its bias."
            )
        return np.concatenate([array.ravel() for array in arrays])

    def write(self, weights: dict[str, np.ndarray]) -> None:
        ours = {x: unflatten(weights[x].astype(np.float32), self.shapes[x]) for x in self.shapes}
        if not self.in_place:
            turn = self.layout == "torch"
            self.adapter.set_weights(
                {name: [(x.T if turn else x).copy() for x in ours[name]] for name in ours}
            )
            return
        self.read()  # raises if the shapes are wrong
        networks = self._networks()
        for name, arrays in ours.items():
            own = tensors(networks[name])
            if len(own) > len(arrays):
                arrays = _split_head(arrays, [x.shape[0] for x in own[len(arrays) - 1 :: 2]])
            for index, tensor in enumerate(own):
                array = arrays[index].T if self._transposed(tensor) else arrays[index]
                _assign(tensor, array.reshape(tuple(tensor.shape)))


def _assign(tensor: Any, array: np.ndarray) -> None:
    if hasattr(tensor, "assign"):
        tensor.assign(array)
    elif hasattr(tensor, "detach"):
        tensor.detach().copy_(tensor.new_tensor(array))
    elif isinstance(tensor, np.ndarray):
        tensor[...] = array
    else:
        raise Unfit(
            f"`networks` holds a {type(tensor).__name__}, which cannot be written in place. "
            "Give the adapter get_weights and set_weights instead."
        )


def _join_heads(arrays: list[np.ndarray], start: int) -> list[np.ndarray]:
    """Join parallel output layers, such as a mean's and a deviation's, into one."""
    try:
        head = [np.concatenate(arrays[start + offset :: 2], axis=-1) for offset in (0, 1)]
    except ValueError:
        return arrays
    return arrays[:start] + head


def _split_head(arrays: list[np.ndarray], widths: list[int]) -> list[np.ndarray]:
    weights, biases = (np.split(x, np.cumsum(widths)[:-1], axis=-1) for x in arrays[-2:])
    return arrays[:-2] + [x for i in range(len(widths)) for x in (weights[i], biases[i])]
