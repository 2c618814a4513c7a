"""Snapshots and restores plain attributes, such as counters, of the user's objects."""

import copy
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from zoo.envs import anatomy

Snapshot = list[tuple[Any, dict[str, Any]]]  # each object, with copies of its attributes
SCALARS = (bool, int, float, str, np.generic, type(None))
CONTAINERS = (list, dict, set, deque, np.ndarray)
MOST_ITEMS = 10_000  # a larger container is too slow to copy in every episode
MOST_ITEMS_EVER = 2**24


class Inner:
    """Holds a container from inside another, so that it is saved as an attribute is."""

    def __init__(self, container: Any) -> None:
        self.container = container


def is_plain(value: Any, most: int = MOST_ITEMS) -> bool:
    if isinstance(value, np.ndarray):
        return value.size <= most and value.flags.writeable
    return isinstance(value, SCALARS) or (isinstance(value, CONTAINERS) and len(value) <= most)


def snapshot(env: Any, most: int = MOST_ITEMS) -> Snapshot:
    """Containers of over `most` items are left out."""
    owners = anatomy.user_objects(env)
    held = [x for owner in owners for x in vars(owner).values()]
    return copies([*owners, *map(Inner, _inside(held, most // 10))], most)


def copies(owners: Iterable[Any], most: int) -> Snapshot:
    return [
        (owner, {name: copy.copy(x) for name, x in vars(owner).items() if is_plain(x, most)})
        for owner in owners
    ]


def _inside(values: list[Any], budget: int) -> list[Any]:
    """The containers within these, at any depth, as far as looking at `budget` items finds them."""
    found, waiting = {}, deque(values)
    while waiting:
        outer = waiting.popleft()
        if isinstance(outer, dict | list | tuple | deque) and len(outer) <= budget:
            budget -= len(outer)
            for x in outer.values() if isinstance(outer, dict) else outer:
                if isinstance(x, (*CONTAINERS, tuple)) and id(x) not in found:
                    found[id(x)] = x
                    waiting.append(x)
    return list(found.values())


def put_back(saved: Snapshot) -> None:
    for owner, values in saved:
        held: Any = vars(owner)
        for name, value in values.items():
            now = held.get(name, value)
            if not is_plain(now, MOST_ITEMS_EVER) or _equal(now, value):
                continue
            if isinstance(owner, Inner) and isinstance(now, np.ndarray):
                now[...] = value
            else:
                held[name] = _refilled(now, value)


def except_changed(before: Snapshot, after: Snapshot) -> Snapshot:
    """`before`, without the attributes that have changed since `after`, of the same objects."""

    def untouched(owner: Any, left: dict[str, Any], name: str) -> bool:
        return name in left and _equal(left[name], vars(owner).get(name))

    return [
        (owner, {name: x for name, x in values.items() if untouched(owner, left, name)})
        for (owner, values), (_, left) in zip(before, after, strict=True)
    ]


def _refilled(container: Any, value: Any) -> Any:
    """Restore a container in place, since other objects may refer to it.

    An array is replaced instead, because the environment may have returned it to a caller.
    """
    if type(container) is not type(value) or not isinstance(value, list | dict | set | deque):
        return copy.copy(value)
    container.clear()
    getattr(container, "extend" if isinstance(value, list | deque) else "update")(value)
    return container


def _equal(a: Any, b: Any) -> bool:
    with suppress(Exception):  # such as a list of arrays that are not the same objects
        if type(a) is type(b) and isinstance(a, np.ndarray):
            return np.array_equal(a, b, equal_nan=a.dtype.kind == "f")
        return type(a) is type(b) and bool(a == b)
    return False
