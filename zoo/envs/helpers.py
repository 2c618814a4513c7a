"""Worker processes that take over some copies of an expensive environment from this one."""

import pickle
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from zoo.envs import anatomy, sharing
from zoo.envs.checking import StepChecker
from zoo.envs.pools import LocalPool, Maker
from zoo.envs.spread import Rows, Share
from zoo.system import pickling
from zoo.system.remote import Remote

# One thread, as NumPy has here during training: their number changes the rounding.
VARIABLES = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "PYGAME_HIDE_SUPPORT_PROMPT": "1"}


class Event(NamedTuple):
    """A call of a `LocalPool` method."""

    row: int | None  # the environment that it was for; None if it was for all
    method: str
    arguments: tuple[Any, ...]

    def for_rows(self, rows: Rows) -> tuple[Rows, str, tuple[Any, ...]]:
        """The part that concerns those neighbouring environments."""
        if self.row is not None:
            return (self.row,), self.method, self.arguments
        (whole,), part = self.arguments, slice(rows[0], rows[-1] + 1)
        if self.method == "step":
            return rows, self.method, ({key: x[part] for key, x in whole.items()},)
        return rows, self.method, (whole if self.method == "reach" else whole[part],)


class Follower(Share):
    """In the worker: new copies, which become the parent's by repeating all that those did."""

    def __init__(self, recipe: bytes, rows: Rows, checker: StepChecker) -> None:
        with warnings.catch_warnings(action="ignore"):  # the parent has shown them
            makers, code, values, float_errors = pickle.loads(recipe)
            np.seterr(**float_errors)
            self.variables: list[sharing.Variable] = code.variables
            self._assign(dict(enumerate(values)))
            super().__init__(LocalPool(makers, checker.numbered(rows)), rows)
        layers = anatomy.layers(self.pool.envs[0].env)
        assert all(type(layer) in code.classes for layer in layers), "it has imported its own"

    def follow(self, events: bytes) -> Any:
        """Returns the result of the last."""
        result = None
        with warnings.catch_warnings(action="ignore"):
            for rows, method, arguments in pickle.loads(events):
                result = self.run(rows, method, *arguments)
        return result if isinstance(result, tuple) else None

    def assign(self, values: bytes) -> None:
        self._assign(pickle.loads(values))

    def _assign(self, values: dict[int, Any]) -> None:
        for index, value in values.items():
            if sharing.read(*self.variables[index]) is not value:
                sharing.write(*self.variables[index], value)


class Helper:
    """The parent's end. It never waits for a worker that is still starting or far behind."""

    def __init__(
        self, makers: Sequence[Maker], rows: Rows, checker: StepChecker, code: sharing.Code
    ) -> None:
        self.rows, self.modules = rows, code.modules()
        own = [makers[row] for row in rows]
        recipe = pickling.for_child((own, code, code.values(), np.geterr()), self.modules)
        name = f"The process of environments {rows[0]} to {rows[-1]}"
        self.process = Remote(
            name, Follower, recipe, rows, checker, variables=VARIABLES, stand_in=True
        )
        self.sent, self.busy = 0, False  # how many of the events it has been given
        self._send([])

    def _send(self, events: Sequence[Event]) -> None:
        own = [x.for_rows(self.rows) for x in events if x.row is None or x.row in self.rows]
        self.process.send("follow", pickling.for_child(own, self.modules))
        self.sent, self.busy = self.sent + len(events), True

    def is_near(self, events: Sequence[Event], margin: int) -> bool:
        """Whether it is idle with at most that many left to repeat. If not, it is given them."""
        if self.busy:
            if not self.process.has_answered():
                return False
            self.busy = False
            self.process.receive()
        if len(events) - self.sent > margin:
            self._send(events[self.sent :])
        return not self.busy

    def finish(self, events: Sequence[Event]) -> Any:
        """Repeat the rest, and return the last one's result."""
        self._send(events[self.sent :])
        self.busy = False
        return self.process.receive()

    def close(self) -> None:
        if self.busy:  # nothing that it holds is needed
            self.process.kill()
        self.process.close()
