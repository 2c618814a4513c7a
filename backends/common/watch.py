"""Detects changes that a user makes to a learner's networks between calls to the learner.

Acting, saving and compiled steps all assume the architecture that the options describe. So new
weight values are accepted, and any other change raises an error until it is undone.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import chain
from typing import Any

from zoo.errors import BackendError

Holder = dict[Any, Any] | list[Any]  # a layer's attributes, or a container among them
ABSENT = object()


class Watch(ABC):
    """A context around each learner call. It checks nothing until the user accesses a network."""

    def __init__(self, networks: dict[str, Any]) -> None:
        self.networks = networks
        self.handed_out = False
        # The number of learner calls in progress. Access from inside one does not set `handed_out`.
        self.depth = 0

    @abstractmethod
    def holders(self) -> Iterator[tuple[str, Any, Holder]]:
        """Yield (layer path, layer, holder) for each dict or list in which a change would show."""

    @abstractmethod
    def matters(self, layer: Any, key: Any, old: Any, new: Any) -> bool:
        """Whether a changed attribute alters the network. Either value may be ABSENT."""

    @abstractmethod
    def trainable(self) -> dict[str, bool]:
        """Whether the framework would train each weight."""

    def remember(self) -> None:
        """Record the networks' current structure as the baseline for later checks."""
        self._places = list(self.holders())
        self._copies = [_as_dict(holder) for _, _, holder in self._places]
        self._views = [x.values() if isinstance(x, dict) else x for _, _, x in self._places]
        self._contents = list(chain.from_iterable(self._views))

    def network(self, name: str) -> Any:
        if name not in self.networks:
            raise AttributeError(name)
        if not self.depth and not self.handed_out:
            self.handed_out, self._trainable = True, self.trainable()
            self.remember()
        return self.networks[name]

    def __enter__(self) -> None:
        if self.handed_out and not self.depth:
            self.before_call()
        self.depth += 1

    def __exit__(self, *error: object) -> None:
        self.depth -= 1
        if self.handed_out and not self.depth:
            self.after_call()

    def before_call(self) -> None:
        if self._untouched():
            return
        for (path, layer, holder), before in zip(self._places, self._copies, strict=True):
            now = _as_dict(holder)
            for key in now | before:
                old, new = before.get(key, ABSENT), now.get(key, ABSENT)
                if not _same(old, new) and self.matters(layer, key, old, new):
                    what = f"{path}.{key}" if isinstance(key, str) else f"A layer or hook of {path}"
                    raise refusal(f"{what} was added, replaced or removed")
        self.remember()

    def after_call(self) -> None:
        if not self._untouched():  # a user's layer may set its own attributes as it runs
            self.remember()

    def check_nothing_was_frozen(self) -> None:
        """Checked only in training. Freezing is not saved with a run, so a resume would undo it."""
        if self.handed_out and (now := self.trainable()) != self._trainable:
            name = next(name for name in now if now[name] != self._trainable[name])
            raise refusal(f"{name} was {'unfrozen' if now[name] else 'frozen'}")

    def _untouched(self) -> bool:
        now = list(chain.from_iterable(self._views))
        return len(now) == len(self._contents) and all(map(operator.is_, now, self._contents))


class Watched:
    """A descriptor that gives access to one of a learner's networks through its Watch."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, learner: Any, owner: type | None = None) -> Any:
        return self if learner is None else learner.watch.network(self.name)

    def __set__(self, learner: Any, network: Any) -> None:
        if network is not learner.watch.networks.get(self.name):
            raise BackendError(
                f"learner.{self.name} cannot be replaced. Copy the weights into it, or pass your "
                "own network to zoo.make as `encoder`."
            )


def refusal(change: str) -> BackendError:
    return BackendError(
        f"{change}, which is not supported. Undo that change to continue. "
        "The values of a learner's weights may be changed freely; for other layers, frozen "
        "weights, another precision or another device, pass `encoder`, `dtype` or `device` to "
        "zoo.make."
    )


def refuse_to_copy(learner: Any, protocol: Any = None) -> Any:
    raise BackendError(
        "A learner cannot be copied or pickled, since its compiled steps would go on training the "
        "original. Use agent.save and zoo.load, or export_state and import_state."
    )


def _as_dict(holder: Holder) -> dict[Any, Any]:
    return dict(holder) if isinstance(holder, dict) else dict(enumerate(holder))


def _same(old: Any, new: Any) -> bool:
    return old is new or (
        isinstance(old, int | float | str) and type(new) is type(old) and old == new
    )
