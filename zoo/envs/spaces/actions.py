"""Actions as networks give them, and as the environment takes them.

A network's action is "discrete" [B, branches], counted from 0, and "continuous" [B, D], in
[-1, 1] where the Box is bounded. With bins, each continuous dimension is one more branch, last.
"""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from zoo.envs.spaces import tree
from zoo.errors import NonFiniteError, SpaceError
from zoo.seam import Array, Arrays

NO_BOUND = 1e30  # a bound near the largest float means unbounded


class BoxPart:
    """With `rescale`, maps [-1, 1] affinely onto each bounded dimension. All are then clipped."""

    def __init__(self, box: spaces.Box, start: int, rescale: bool = True) -> None:
        self.shape, self.dtype = box.shape, np.dtype(box.dtype)
        self.columns = slice(start, start + box.low.size)
        low, high = box.low.astype(np.float64).ravel(), box.high.astype(np.float64).ravel()
        if self.dtype.kind == "f":
            largest = float(np.finfo(self.dtype.name).max)
            limit = min(NO_BOUND, largest)
        else:
            largest = 2.0**53  # past it, a float64 cannot hold every integer
            limit = 2.0**31 - 1  # Gymnasium writes infinity as the type's greatest value
        if (low > largest).any() or (high < -largest).any():
            raise SpaceError(f"The action space {box} lies too far from 0. Shift it in a wrapper.")
        self.bounded = (low > -limit) & (high < limit)
        self.low, self.high = np.maximum(low, -largest), np.minimum(high, largest)
        low, high = np.where(self.bounded, low, -1.0), np.where(self.bounded, high, 1.0)
        # An untrained policy acts near 0. In [5, inf), say, all its actions would be clipped to 5.
        self.centre = np.clip((high + low) / 2, self.low, self.high)
        self.radius = (high - low) / 2
        self.extent = self.centre, self.radius  # of the Box itself
        if not rescale:
            self.centre, self.radius = np.zeros_like(low), np.ones_like(low)
        self.is_unit = bool((self.low == -1).all() and (self.high == 1).all())

    def decode(self, continuous: Array) -> Array:
        x = continuous[:, self.columns]
        if self.is_unit:  # the usual case, and twice as quick
            x = np.minimum(np.maximum(x, -1.0), 1.0)
        else:
            x = np.minimum(np.maximum(self.centre + self.radius * x, self.low), self.high)
        if self.dtype.kind != "f":
            x = np.rint(x)
        return x.astype(self.dtype, copy=False).reshape(-1, *self.shape)


class ChoicePart:
    def __init__(self, leaf: tree.Leaf, start: int) -> None:
        self.shape, self.dtype = tuple(leaf.shape or ()), np.dtype(leaf.dtype)
        self.sizes, self.starts = tree.choices(leaf)
        self.columns = slice(start, start + len(self.sizes))
        self.binary = isinstance(leaf, spaces.MultiBinary)

    def decode(self, discrete: Array) -> Array:
        chosen = discrete[:, self.columns] + self.starts
        return chosen.astype(self.dtype, copy=False).reshape(-1, *self.shape)

    def flat_mask(self, mask: Any) -> Array:
        """One flag per choice. A MultiBinary may use Gymnasium's form: 0, 1, or 2 for either."""
        if mask is None:
            return np.ones(self.sizes.sum(), bool)
        flat = _ravel(mask)
        if self.binary and len(flat) == len(self.sizes) and np.isin(flat, (0, 1, 2)).all():
            return np.stack([flat != 1, flat != 0], axis=1).ravel()
        return flat


def _ravel(nested: Any) -> Array:
    if isinstance(nested, tuple | list) and not all(map(np.isscalar, nested)):
        return np.concatenate([_ravel(part) for part in nested])
    return np.ravel(nested)


class ActionCodec:
    def __init__(self, space: Space[Any], bins: int | None = None, rescale: bool = True) -> None:
        self.space, self.bins, self.rescale = space, bins, rescale
        self.parts: dict[tree.Path, BoxPart | ChoicePart] = {}
        self.kinds: set[str] = set()
        sizes: list[int] = []
        self.box_size = 0
        for path, leaf in tree.leaves(space, "action"):
            if isinstance(leaf, spaces.Box):
                box = self.parts[path] = BoxPart(leaf, self.box_size, rescale)
                self.box_size = box.columns.stop
                self.kinds.add("bounded" if box.bounded.all() else "unbounded")
            else:
                choice = self.parts[path] = ChoicePart(leaf, len(sizes))
                sizes += choice.sizes.tolist()
                self.kinds.add("discrete")
        if not self.parts or any(p.columns.start == p.columns.stop for p in self.parts.values()):
            raise SpaceError(f"The action space {space} has an empty part. Remove it.")
        self.choices = tuple(sizes)
        self.binned = self.box_size if bins else 0
        self.branches = self.choices + (bins or 0,) * self.binned
        self.continuous = self.box_size - self.binned
        self._choosing = {at: p for at, p in self.parts.items() if isinstance(p, ChoicePart)}
        self._offsets = np.cumsum((0, *self.choices[:-1]))
        # Fast path: a plain Discrete takes the network's index unchanged.
        self._is_index = (
            isinstance(space, spaces.Discrete) and not space.start and space.dtype == np.int64
        )

    def decode(self, action: Arrays) -> list[Array]:
        """One new array [B, ...] for each leaf, always inside its space."""
        if self.bins and self.binned:
            index = action["discrete"][:, len(self.choices) :]
            action = action | {"continuous": index / ((self.bins - 1) / 2) - 1.0}
        return [
            part.decode(action["continuous" if isinstance(part, BoxPart) else "discrete"])
            for part in self.parts.values()
        ]

    def affine(self) -> tuple[Array, Array]:
        """The centre and radius of every continuous dimension."""
        boxes = [part for part in self.parts.values() if isinstance(part, BoxPart)]
        return np.concatenate([b.centre for b in boxes]), np.concatenate([b.radius for b in boxes])

    def spread(self, action: Arrays) -> Arrays:
        """Convert an action in which [-1, 1] spans the whole Box to the form `decode` takes."""
        if self.rescale or "continuous" not in action:
            return action
        extents = [part.extent for part in self.parts.values() if isinstance(part, BoxPart)]
        centre, radius = map(np.concatenate, zip(*extents, strict=True))
        return action | {"continuous": centre + radius * action["continuous"]}

    def for_each(self, action: Arrays) -> list[Any]:
        """One action for each environment."""
        if self._is_index:
            chosen = action["discrete"]
            return [chosen[i, 0] for i in range(len(chosen))]
        leaves = self.decode(_finite(action))
        if () in self.parts:
            return _rows(leaves[0], self.parts[()])
        columns = [_rows(x, part) for x, part in zip(leaves, self.parts.values(), strict=True)]
        return [tree.assemble(self.space, iter(row)) for row in zip(*columns, strict=True)]

    def batched(self, action: Arrays) -> Any:
        """All the actions in one structure, as a vector environment takes them."""
        return tree.assemble(self.space, iter(self.decode(_finite(action))))

    def mask(self, given: Any, may_be_empty: bool = False) -> Array:
        """One flag for each choice of each branch, from a flat mask or one shaped like the space.

        After an episode's last step a branch may allow nothing; it is then left open.
        """
        total = sum(self.choices)
        if () in self._choosing:
            flat = self._choosing[()].flat_mask(given)
        elif given is None:
            flat = np.ones(total, bool)
        elif isinstance(given, dict | tuple):
            parts = self._choosing.items()
            flat = np.concatenate(
                [part.flat_mask(tree.descend(given, at, "action_mask")) for at, part in parts]
            )
        else:
            flat = _ravel(given)
        allowed = flat == 1
        if flat.shape != (total,) or not (flat == allowed).all():
            raise SpaceError(
                f"the action_mask must hold {total} flags, 0 or 1, for {self.space}, not {given!r}."
            )
        possible = np.logical_or.reduceat(allowed, self._offsets)
        if not possible.all():
            if not may_be_empty:
                raise SpaceError("the action_mask allows no action. Allow one, or end the episode.")
            allowed |= np.repeat(~possible, self.choices)
        if self.binned:
            return np.concatenate([allowed, np.ones(sum(self.branches) - total, bool)])
        return allowed


def _finite(action: Arrays) -> Arrays:
    """Raise on a non-finite action: clipping cannot fix NaN. A dot product is the cheapest test."""
    if (x := action.get("continuous")) is not None and not math.isfinite(np.vdot(x, x)):
        raise NonFiniteError(
            "The policy's action is not finite: its network has overflowed. "
            "Try a lower learning_rate, or smaller observations."
        )
    return action


def _rows(leaf: Array, part: BoxPart | ChoicePart) -> list[Any]:
    if not part.shape and isinstance(part, BoxPart):
        return [np.array(x) for x in leaf]  # a Box with no axes still holds arrays
    return [leaf[i] for i in range(len(leaf))]  # list(leaf) ends with an IndexError, which is slow
