"""Nested Dict and Tuple spaces as a list of leaves, and spaces as JSON."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from zoo.errors import SpaceError
from zoo.seam import Array

Path = tuple[Any, ...]
Leaf = spaces.Box | spaces.Discrete[Any] | spaces.MultiDiscrete | spaces.MultiBinary
LEAF_TYPES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def leaves(space: Space[Any], role: str, path: Path = ()) -> list[tuple[Path, Leaf]]:
    if isinstance(space, LEAF_TYPES):
        return [(path, space)]
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        raise SpaceError(
            f"No algorithm takes {label(role, path)}, a {type(space).__name__} space. Wrap the "
            "environment so that it uses Box, Discrete, MultiDiscrete, MultiBinary, Dict or Tuple."
        )
    if isinstance(space, spaces.Dict) and not all(isinstance(key, str | int) for key in space):
        raise SpaceError(f"The keys of {label(role, path)} cannot be saved. Make them strings.")
    children = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
    return [leaf for key, child in children for leaf in leaves(child, role, (*path, key))]


def label(role: str, path: Path) -> str:
    """A name for error messages, such as "the observation['arm'][0]"."""
    return f"the {role}" + "".join(f"[{key!r}]" for key in path)


def descend(value: Any, path: Path, role: str) -> Any:
    try:
        for key in path:
            value = value[key]
    except (KeyError, IndexError, TypeError):
        raise SpaceError(
            f"{label(role, path)} is missing, though its space has it. Add it."
        ) from None
    return value


def assemble(space: Space[Any], values: Iterator[Any], as_space: bool = False) -> Any:
    """The reverse of `leaves`, for values or for new leaves."""
    if isinstance(space, spaces.Dict):
        pairs = [(key, assemble(child, values, as_space)) for key, child in space.spaces.items()]
        return spaces.Dict(pairs) if as_space else dict(pairs)
    if isinstance(space, spaces.Tuple):
        parts = [assemble(child, values, as_space) for child in space.spaces]
        return spaces.Tuple(parts) if as_space else tuple(parts)
    return next(values)


def choices(leaf: Leaf) -> tuple[Array, Array]:
    """The size and first value of each dimension of a discrete leaf, flattened."""
    if isinstance(leaf, spaces.Discrete):
        return np.array([leaf.n], np.int64), np.array([leaf.start], np.int64)
    if isinstance(leaf, spaces.MultiDiscrete):
        return leaf.nvec.astype(np.int64).ravel(), leaf.start.astype(np.int64).ravel()
    count = int(np.prod(leaf.shape))
    return np.full(count, 2), np.zeros(count, np.int64)


def _bound_to_json(bound: Array) -> list[str]:
    """Bounds as strings, since JSON has no infinity; one entry if all are equal."""
    values = bound.ravel()[:1] if (bound == bound.ravel()[:1]).all() else bound.ravel()
    return [repr(int(x) if bound.dtype == bool else x) for x in values.tolist()]


def _bound_from_json(texts: list[str], shape: list[int], dtype: str) -> Array:
    number = float if np.dtype(dtype).kind == "f" else int
    return np.resize(np.array([number(text) for text in texts], dtype), shape)


def to_json(space: Space[Any]) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {
            "type": "Dict",
            "parts": [[key, to_json(part)] for key, part in space.spaces.items()],
        }
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "parts": [to_json(part) for part in space.spaces]}
    assert isinstance(space, LEAF_TYPES)
    common = {"shape": [int(n) for n in space.shape or ()], "dtype": str(space.dtype)}
    if isinstance(space, spaces.Box):
        low, high = _bound_to_json(space.low), _bound_to_json(space.high)
        return {"type": "Box", **common, "low": low, "high": high}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", **common}
    sizes, starts = choices(space)
    kind = "Discrete" if isinstance(space, spaces.Discrete) else "MultiDiscrete"
    return {"type": kind, **common, "sizes": sizes.tolist(), "starts": starts.tolist()}


def from_json(data: dict[str, Any]) -> Space[Any]:
    if data["type"] == "Dict":
        return spaces.Dict([(key, from_json(part)) for key, part in data["parts"]])
    if data["type"] == "Tuple":
        return spaces.Tuple([from_json(part) for part in data["parts"]])
    shape, dtype = data["shape"], data["dtype"]
    if data["type"] == "Box":
        low, high = (_bound_from_json(data[key], shape, dtype) for key in ("low", "high"))
        return spaces.Box(low, high, tuple(shape), dtype)
    if data["type"] == "MultiBinary":
        return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
    if data["type"] == "Discrete":
        return spaces.Discrete(data["sizes"][0], start=data["starts"][0], dtype=dtype)
    sizes, starts = np.reshape(data["sizes"], shape), np.reshape(data["starts"], shape)
    return spaces.MultiDiscrete(sizes, dtype=dtype, start=starts)
