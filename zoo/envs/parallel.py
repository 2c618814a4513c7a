"""The default pool: it steps in turn, and moves copies to spare cores where that is faster.

Training never waits for a worker to start. The pool notes all that it does, a worker repeats that
on copies of its own, and takes over once it has caught up and its step equals the one made here.
So the run is the same whether, and whenever, that happens.
"""

import copy
import os
import statistics
import time
from collections.abc import Sequence
from functools import partial
from operator import is_
from typing import Any

import numpy as np

from zoo.envs import anatomy, sharing
from zoo.envs.changes import Request, own_copy
from zoo.envs.helpers import Event, Helper
from zoo.envs.pools import LocalPool, Maker, Outcome, Replayed, Script
from zoo.envs.spread import Host, Rows, Share, SpreadPool
from zoo.errors import EnvError
from zoo.seam import Arrays, State
from zoo.system import machine, pickling

LEAST_SHARE = 120e-6  # seconds a step for each process; a message there and back takes a third
LEAST_LASTING_SHARE = 400e-6  # the same, for copies that cannot be taken back
TRIAL_SECONDS, TRIAL_STEPS = 0.15, 200  # whichever comes first shows what a step costs
REVIEW_SECONDS = 0.5
MOST_EVENTS = 50_000
NEAR = 4  # events that a worker may be waited for
BYTES_A_PROCESS = 150 * 2**20


def is_possible() -> bool:
    return os.name == "posix" and machine.cores() > 1 and not machine.is_worker()


class AutoPool(SpreadPool):
    def __init__(self, local: LocalPool, makers: Sequence[Maker], code: sharing.Code) -> None:
        count = len(makers)
        super().__init__([None] * count, Share(local, tuple(range(count))))
        self.local, self.makers, self.code, self.values = local, makers, code, code.values()
        self.contents = code.contents()
        self.pickled = partial(pickling.for_child, modules=code.modules())
        # A seeded reset decides all of a stock environment, so then either side's copy will do.
        first = local.envs[0]
        self.movable = first.stock and not anatomy.remembers_episodes(first.env)
        self.events: list[Event] | None = []  # all so far, until the workers have caught up
        self.helpers: list[Helper] = []
        self.joined = False  # the workers are ready to step
        self.wanted: list[Host | None] = list(self.homes)  # from each one's next seeded reset
        self.durations: list[float] = []
        self.spent = self.in_turn = 0.0  # since the last review, and what that would have been here
        self.load, self.next_look, self.pause = machine.Load(), 0.0, REVIEW_SECONDS

    def _note(self, row: int | None, method: str, *arguments: Any) -> None:
        if self.events is not None:
            self.events.append(Event(row, method, arguments))

    def start(self, seeds: Sequence[int]) -> Arrays:
        self._note(None, "start", list(seeds))
        return super().start(seeds)

    def reset(self, index: int, seed: int | None) -> Arrays:
        self._note(index, "reset", 0, seed)
        if seed is not None and self.movable and self.wanted[index] is not self.homes[index]:
            state = self.call(index, "state")
            self.settle([*self.homes[:index], self.wanted[index], *self.homes[index + 1 :]])
            self.call(index, "go_back_to", state)
        return super().reset(index, seed)

    def replay(self, scripts: Sequence[Script]) -> list[Replayed]:
        self._note(None, "replay", copy.deepcopy(scripts))
        return super().replay(scripts)

    def call(self, index: int, method: str, *arguments: Any) -> Any:
        if method == "restore":  # the others only read
            self._note(index, "call", 0, method, *arguments)
        return super().call(index, method, *arguments)

    def reach(self, request: Request) -> list[tuple[Any, State]]:
        self._pass_on_assignments()
        given = (*request.arguments, *request.keywords.values())
        if not all(sharing.only_computes(x) for x in given if callable(x)):
            if any(self.homes):
                raise EnvError(
                    f"{request.name} was given a function that shares state with your program, but "
                    "some copies now run in another process. Set vec_env to sync."
                )
            self._stay_here()
        if request.verb != "get":
            self.movable = False  # the copy on the other side misses this
            self._note(None, "reach", own_copy(request))
        return super().reach(request)

    def step(self, action: Arrays) -> Outcome:
        self._pass_on_assignments()
        began = time.perf_counter()
        outcome = super().step(action)
        took = time.perf_counter() - began
        if self.joined:
            self._review(took)
        else:
            self._note(None, "step", action)
            self._prepare(took, outcome)
        return outcome

    def step_here(self, rows: Rows, action: Arrays) -> Outcome:
        began = time.perf_counter()
        outcome = super().step_here(rows, action)
        self.in_turn += (time.perf_counter() - began) * len(self.homes) / len(rows)
        return outcome

    def _pass_on_assignments(self) -> None:
        """A callback may change a class attribute or a global that the environment reads."""
        if not self.values:
            return
        now, contents = self.code.values(), self.code.contents()
        if contents == self.contents and all(map(is_, now, self.values)):
            return
        changed = {
            i: x for i, x in enumerate(now) if x is not self.values[i] or i in self.code.tables
        }
        self.values, self.contents = now, contents
        if not self.joined:
            self._stay_here()
        for helper in self.helpers:
            helper.process.call("assign", self._sendable(changed))

    def _prepare(self, took: float, outcome: Outcome) -> None:
        if self.events is not None and len(self.events) > MOST_EVENTS:
            self.events = None
        if self.events is None and not self.movable:
            self._stay_here()
            return
        try:
            if self.helpers:
                self._hand_over(outcome)
            else:
                self._start_helpers(took)
        except Exception:  # workers are only ever faster, so the run goes on without them
            self._stay_here()

    def _start_helpers(self, took: float) -> None:
        if len(self.durations) < TRIAL_STEPS:
            self.durations.append(took)
        self.spent += took
        is_known = self.spent >= TRIAL_SECONDS or len(self.durations) == TRIAL_STEPS
        if not is_known or time.monotonic() < self.next_look:
            return
        share = LEAST_SHARE if self.movable else LEAST_LASTING_SHARE
        useful = min(int(statistics.median(self.durations) / share), len(self.homes)) - 1
        if useful < 1:
            self._stay_here()
            return
        each = BYTES_A_PROCESS + self.local.bytes_each * len(self.homes)
        count = min(useful, self.load.spare_cores(), machine.free_memory() // (2 * each))
        self.next_look = time.monotonic() + REVIEW_SECONDS
        for rows in np.array_split(np.arange(len(self.homes)), count + 1)[1:]:
            own = tuple(rows.tolist())
            self.helpers.append(Helper(self.makers, own, self.local.checker, self.code))

    def _hand_over(self, outcome: Outcome) -> None:
        events = self.events or []
        near = [helper.is_near(events, NEAR) for helper in self.helpers]  # each is given its work
        if not all(near):
            return
        if events and not all(_agree(x.finish(events), outcome, x.rows) for x in self.helpers):
            self._stay_here()
            return
        self._want_helpers()
        if events:
            self.settle(self.wanted)
        self.joined, self.events, self.spent, self.in_turn = True, None, 0.0, 0.0

    def _want_helpers(self) -> None:
        for helper in self.helpers:
            for row in helper.rows:
                self.wanted[row] = helper.process

    def _review(self, took: float) -> None:
        """Take the copies back while the machine is too busy for workers to be faster."""
        self.spent += took
        if self.spent < REVIEW_SECONDS:
            return
        spare = self.load.spare_cores(ours=[x.process.process.pid for x in self.helpers])
        if any(self.wanted):
            if self.spent > self.in_turn and any(self.homes):
                self.wanted, self.pause = [None] * len(self.homes), 2 * self.pause
                self.next_look = time.monotonic() + self.pause
        elif time.monotonic() >= self.next_look and spare >= len(self.helpers):
            self._want_helpers()
        self.spent = self.in_turn = 0.0

    def _stay_here(self) -> None:
        """For good. The local pool then answers directly, so a cheap step costs nothing more."""
        self._close_helpers()
        self.events, self.values, self.joined = None, [], False
        self.wanted = list(self.homes)
        assert self.here is not None
        whole = self.here.only(self.groups[0].rows)  # it has the latest infos
        vars(self).update({name: getattr(whole, name) for name in ("step", "reset", "call")})

    def _close_helpers(self) -> None:
        while self.helpers:
            self.helpers.pop().close()

    def close(self) -> None:
        try:
            self._close_helpers()
        finally:
            self.local.close()


def _agree(theirs: Outcome, ours: Outcome, rows: Rows) -> bool:
    pairs = [(x, ours.obs[key]) for key, x in theirs.obs.items()] + [(theirs.reward, ours.reward)]
    return all(np.array_equal(part, whole[list(rows)]) for part, whole in pairs)
