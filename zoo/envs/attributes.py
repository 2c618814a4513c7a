"""Snapshots and restores plain attributes, such as counters, of the user's objects."""

import copy
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

from zoo.envs import anatomy

Snapshot = list[tuple[Any, dict[str, Any]]]  # each object, with copies of its attributes
SCALARS = (bool, int, float, str, np.generic, type(None))
CONTAINERS = (list, dict, set, deque, np.ndarray)
MOST_ITEMS = 10_000  # a larger container is assumed to be data or a log, and is skipped


def is_plain(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.size <= MOST_ITEMS and value.flags.writeable
    return isinstance(value, SCALARS) or (
        isinstance(value, CONTAINERS) and len(value) <= MOST_ITEMS
    )


def snapshot(env: Any) -> Snapshot:
    return [
        (owner, {name: copy.copy(x) for name, x in vars(owner).items() if is_plain(x)})
        for owner in anatomy.user_objects(env)
    ]


def put_back(saved: Snapshot) -> None:
    for owner, values in saved:
        held: Any = vars(owner)
        for name, value in values.items():
            if name in held and is_plain(now := held[name]) and not _equal(now, value):
                held[name] = _refilled(now, value)


def except_changed(before: Snapshot, after: Snapshot) -> Snapshot:
    """`before`, without the attributes that have changed since the snapshot `after`."""
    left = {id(owner): values for owner, values in after}

    def untouched(owner: Any, name: str) -> bool:
        values = left.get(id(owner), {})
        return name in values and _equal(values[name], vars(owner).get(name))

    return [(x, {k: v for k, v in values.items() if untouched(x, k)}) for x, values in before]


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
        return type(a) is type(b) and bool(np.array_equal(a, b) if hasattr(a, "shape") else a == b)
    return False
