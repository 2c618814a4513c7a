"""Snapshots and restores the plain state of the user's environment, such as its counters.

A snapshot pairs every container, array and helper object that the environment reaches with a
shallow copy of its contents. Each is restored in place, so shared references and views stay shared.
"""

import datetime
import numbers
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from operator import is_
from types import MemberDescriptorType
from typing import Any, NamedTuple

import numpy as np

from zoo.envs import anatomy

CONTAINERS = (list, dict, set, deque, np.ndarray)
TIMES = (datetime.date, datetime.time, datetime.timedelta)
IMMUTABLE = (numbers.Number, str, bytes, np.generic, type(None), Enum, frozenset, range, *TIMES)
DATA = (*IMMUTABLE, *CONTAINERS, tuple)
MOST_ITEMS = 10_000  # a larger container is too slow to copy in every episode
MOST_ITEMS_EVER = 2**24


class Saved(NamedTuple):
    owner: Any
    contents: Any  # a container's items, or an object's attributes by name


Snapshot = list[Saved]


def is_small(value: Any, most: int = MOST_ITEMS) -> bool:
    """Whether it is a container that can be copied and restored."""
    if isinstance(value, np.ndarray):
        return value.size <= most and value.flags.writeable
    return isinstance(value, CONTAINERS) and len(value) <= most


def snapshot(env: Any, most: int = MOST_ITEMS) -> Snapshot:
    """It covers containers of up to `most` items, and the nearest `most` / 10 objects."""
    layers = anatomy.user_layers(env)
    packages = {_package(layer) for layer in layers}

    def is_helper(value: Any) -> bool:
        return _package(value) in packages and not isinstance(value, IMMUTABLE)

    def can_go_back(value: Any) -> bool:
        """A handle, such as a socket, may have been closed when the attribute was replaced."""
        if isinstance(value, DATA):
            return True
        inside = _attributes(value).values() if is_helper(value) else [value]
        return all(isinstance(x, DATA) or is_helper(x) for x in inside)

    saved, seen, waiting = Snapshot(), set(map(id, layers)), deque(layers)
    while waiting and len(saved) < most // 10:
        owner, held = waiting.popleft(), list[Any]()
        if isinstance(owner, tuple):
            held = list(owner[:most])
        elif not isinstance(owner, CONTAINERS):
            named = _attributes(owner)
            held = list(named.values())
            saved.append(Saved(owner, {name: x for name, x in named.items() if can_go_back(x)}))
        elif is_small(owner, most):
            saved.append(Saved(owner, _contents(owner)))
            held = [] if isinstance(owner, np.ndarray) else _items(owner)
        if all(issubclass(kind, IMMUTABLE) for kind in set(map(type, held))):
            continue  # a quick test, for long lists of numbers
        for x in held:
            if (isinstance(x, (*CONTAINERS, tuple)) or is_helper(x)) and id(x) not in seen:
                seen.add(id(x))
                waiting.append(x)
    return saved


def again(earlier: Snapshot) -> Snapshot:
    """The same objects, as they are now."""
    return [Saved(owner, _contents(owner)) for owner, _ in earlier]


def except_changed(before: Snapshot, after: Snapshot) -> Snapshot:
    """`before`, without what has changed since `after`, which is `again(before)`."""
    kept = Snapshot()
    for (owner, old), (_, left) in zip(before, after, strict=True):
        if not isinstance(owner, CONTAINERS):
            now = _attributes(owner)
            kept.append(Saved(owner, {k: x for k, x in old.items() if now.get(k) is left.get(k)}))
        elif _holds(owner, left):
            kept.append(Saved(owner, old))
    return kept


def put_back(saved: Snapshot) -> None:
    for owner, contents in saved:
        if not isinstance(owner, CONTAINERS):
            now = _attributes(owner)
            for name, value in contents.items():
                # An attribute that was None may since have been given a handle, which must stay.
                if name in now and now[name] is not value and not _is_handle(now[name], owner):
                    object.__setattr__(owner, name, value)
        elif is_small(owner, MOST_ITEMS_EVER) and not _holds(owner, contents):
            _refill(owner, contents)


def _package(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def _is_handle(value: Any, owner: Any) -> bool:
    return not isinstance(value, DATA) and _package(value) != _package(owner)


def _attributes(owner: Any) -> dict[str, Any]:
    found = dict(getattr(owner, "__dict__", {}))
    for kind in type(owner).__mro__:
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            if isinstance(slot, MemberDescriptorType) and hasattr(owner, name):
                found[name] = getattr(owner, name)
    return found


def _contents(owner: Any) -> Any:
    if isinstance(owner, np.ndarray):
        return owner.copy()
    if isinstance(owner, dict):
        return dict(owner)
    return list(owner) if isinstance(owner, CONTAINERS) else _attributes(owner)


def _items(container: Iterable[Any]) -> list[Any]:
    return list(container.values() if isinstance(container, dict) else container)


def _holds(container: Any, contents: Any) -> bool:
    if isinstance(container, np.ndarray):
        with suppress(Exception):  # an array of objects may not be comparable
            return np.array_equal(container, contents, equal_nan=contents.dtype.kind == "f")
        return False
    same_keys = len(container) == len(contents) and all(map(is_, container, contents))
    return same_keys and all(map(is_, _items(container), _items(contents)))


def _refill(container: Any, contents: Any) -> None:
    if isinstance(container, np.ndarray):
        if container.shape == contents.shape:
            container[...] = contents
    else:
        container.clear()
        getattr(container, "extend" if isinstance(container, list | deque) else "update")(contents)
